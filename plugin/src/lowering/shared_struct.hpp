#pragma once

#include <cstdint>

/// A .h file under plugin/src is compiled twice: as C++, within this namespace, and as OpenCL C,
/// after common.cl. So the host and a kernel lay out one struct, whose size both check.
namespace tonnage::plugin::shared {

using uchar = std::uint8_t;
using ushort = std::uint16_t;
using uint = std::uint32_t;
using ulong = std::uint64_t;
using Long = std::int64_t;

/// A kernel's int.
class Int {
 public:
  Int() = default;
  /// Throws Unsupported if the value does not fit.
  Int(std::int64_t value);

 private:
  std::int32_t value_ = 0;
};

}  // namespace tonnage::plugin::shared

#define HAS_SIZE(type, bytes) static_assert(sizeof(type) == (bytes))
