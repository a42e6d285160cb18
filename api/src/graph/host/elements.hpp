#pragma once

#include <cstddef>

#include "graph/ops.hpp"

/// Arithmetic on dense, aligned arrays in host memory, where a 4-bit element takes a whole byte.
namespace tonnage::graph::host {

inline std::int64_t ElementSize(ElementType type) { return (BitWidth(type) + 7) / 8; }

/// Floats saturate as they become integers, and integers wrap.
void ConvertElements(ElementType from, const void* in, ElementType to, void* out,
                     std::int64_t count);

/// Any function but kConvert. `type` is that of the last operand.
void ApplyFunction(ops::Function function, ElementType type,
                   std::span<const std::byte* const> operands, ElementType result_type,
                   std::byte* out, std::int64_t count);

/// Reduces each of `rows` rows, of `length` elements, to one. No row is empty.
void ReduceRows(ops::Reduction reduction, ElementType type, const std::byte* in, std::int64_t rows,
                std::int64_t length, std::byte* out);

}  // namespace tonnage::graph::host
