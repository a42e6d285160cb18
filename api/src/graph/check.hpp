#pragma once

#include <fmt/core.h>

#include <cstdint>

#include "tonnage/error.hpp"

namespace tonnage::graph {

template <class... Args>
[[noreturn]] void Reject(fmt::format_string<Args...> format, Args&&... args) {
  throw InvalidModel(fmt::format(format, std::forward<Args>(args)...));
}

/// Throws InvalidModel unless the condition holds. The arguments are evaluated either way.
template <class... Args>
void Require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) Reject(format, std::forward<Args>(args)...);
}

/// Arithmetic on numbers from a model file. These throw InvalidModel on overflow.
inline std::int64_t CheckedAdd(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  Require(!__builtin_add_overflow(a, b, &sum), "The sum of {} and {} is too large", a, b);
  return sum;
}

inline std::int64_t CheckedMul(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  Require(!__builtin_mul_overflow(a, b, &product), "The product of {} and {} is too large", a, b);
  return product;
}

}  // namespace tonnage::graph
