#pragma once

#include <cmath>
#include <istream>
#include <nlohmann/json.hpp>

namespace tonnage::plugin {

/// Parses a user's file whose numbers are all read as integers. The library would cast a float
/// unchecked, and recurse through any nesting, so a float that is no integer becomes null here, and
/// whatever lies too deep is dropped.
inline nlohmann::json ParseIntegerJson(std::istream& in) {
  using nlohmann::json;
  constexpr int kMaxDepth = 16;
  return json::parse(in, [](int depth, json::parse_event_t, json& value) {
    if (value.is_number_float()) {
      const double number = value;
      const bool is_whole = std::abs(number) < 0x1p63 && number == std::trunc(number);
      value = is_whole ? json(static_cast<std::int64_t>(number)) : json();
    }
    return depth <= kMaxDepth;
  });
}

}  // namespace tonnage::plugin
