#pragma once

#include "graph/functions.hpp"

/// Convolution and pooling as model files state them.
namespace tonnage::graph {

enum class AutoPad : std::uint8_t { kExplicit, kValid, kSameUpper, kSameLower };

/// Reads ONNX's and IR's spellings, in any case.
AutoPad ParseAutoPad(std::string_view text);

/// An empty list stands for ones, or for no padding.
struct WindowSpec {
  Shape strides, dilations, pads_before, pads_after;
  AutoPad auto_pad = AutoPad::kExplicit;
};

enum class Rounding : std::uint8_t {
  kFloor,
  kCeil,
  kCeilInside,  ///< as kCeil, but no window starts in the trailing padding
};

/// Checks the lists against an input [n, c, spatial...] and works out automatic padding.
ops::Window ResolveWindow(const WindowSpec& spec, const Shape& input, const Shape& kernel);

/// The weights are [out, c / groups, kernel...].
Value Convolve(Value x, Value weights, const WindowSpec& spec, std::int64_t groups);

/// The weights are [c, out / groups, kernel...]. If the spatial extents of the output are given,
/// they decide the padding, of which an odd element goes last under kSameUpper, and else first.
Value ConvolveTransposed(Value x, Value weights, const WindowSpec& spec, std::int64_t groups,
                         const Shape& output_padding = {}, const Shape& output_extents = {});

/// The outputs of ops::Pool.
std::vector<Value> Pool(ops::Pooling pooling, Value x, const Shape& kernel, const WindowSpec& spec,
                        Rounding rounding);

/// first, first + 1, ... stop - 1.
Ints AxisRange(std::int64_t first, std::int64_t stop);

/// x / (bias + alpha * the sum of squares in a window of `size` on each of `axes`) ^ beta. The
/// caller divides alpha by the window's size.
Value LocalResponseNorm(Value x, const Ints& axes, std::int64_t size, double alpha, double beta,
                        double bias);

}  // namespace tonnage::graph
