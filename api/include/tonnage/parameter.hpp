#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "tonnage/export.hpp"
#include "tonnage/memory.hpp"

namespace tonnage {

class CNNNetwork;

/// The value of a metric, a config key or a metric's option. It converts implicitly, or with
/// as<T>(); a number converts to any arithmetic type that holds it. A wrong type throws
/// InvalidArgument.
class TONNAGE_API Parameter {
 public:
  using Value =
      std::variant<std::monostate, bool, std::uint64_t, std::string, std::vector<std::string>,
                   Statistics, std::map<std::string, Statistics>, DeviceMemoryUsage,
                   std::shared_ptr<const CNNNetwork>>;

  template <class T>
  static constexpr bool kHolds =
      std::is_same_v<T, std::string> || std::is_same_v<T, std::vector<std::string>> ||
      std::is_same_v<T, Statistics> || std::is_same_v<T, std::map<std::string, Statistics>> ||
      std::is_same_v<T, DeviceMemoryUsage> || std::is_same_v<T, std::shared_ptr<const CNNNetwork>>;

  Parameter() = default;
  template <class T>
  requires kHolds<T> Parameter(T value) : value_(std::move(value)) {}
  template <class T>
  requires std::is_integral_v<T> Parameter(T number) {
    if constexpr (std::is_same_v<T, bool>) {
      value_ = number;
    } else if (std::cmp_greater_equal(+number, 0)) {
      value_ = static_cast<std::uint64_t>(number);
    } else {
      value_ = std::to_string(number);
    }
  }
  Parameter(const char* text) : value_(std::string(text)) {}
  Parameter(const CNNNetwork& network);
  Parameter(const CNNNetwork* network);

  template <class T>
  T as() const {
    if constexpr (std::is_same_v<T, bool>) {
      return AsBool();
    } else if constexpr (std::is_arithmetic_v<T>) {
      const std::uint64_t number = AsNumber();
      const T converted = static_cast<T>(number);
      if (std::is_integral_v<T> && static_cast<std::uint64_t>(converted) != number) WrongType();
      return converted;
    } else {
      if (const T* held = std::get_if<T>(&value_)) return *held;
      if constexpr (std::is_same_v<T, Statistics>) {
        if (const auto* usage = std::get_if<DeviceMemoryUsage>(&value_)) return usage->bytes;
      }
      WrongType();
    }
  }

  template <class T>
  requires(kHolds<T> || (std::is_arithmetic_v<T> && !std::is_same_v<T, char>)) operator T() const {
    return as<T>();
  }

  template <class T>
  bool is() const {
    if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
      return std::holds_alternative<std::uint64_t>(value_);
    } else {
      return std::holds_alternative<T>(value_);
    }
  }

  bool empty() const { return value_.index() == 0; }
  const Value& value() const { return value_; }

 private:
  bool AsBool() const;
  std::uint64_t AsNumber() const;
  [[noreturn]] void WrongType() const;

  Value value_;
};

using ParamMap = std::map<std::string, Parameter>;

}  // namespace tonnage
