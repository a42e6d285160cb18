#include "graph/decompose/window.hpp"

#include <algorithm>
#include <cctype>
#include <cfloat>
#include <numeric>

#include "graph/check.hpp"
#include "graph/decompose/patches.hpp"

namespace tonnage::graph {
namespace {

// Far above any real window, and low enough for the arithmetic below to stay in 64 bits.
constexpr std::int64_t kMaxWindowNumber = std::int64_t{1} << 24;

Shape PerAxis(const Shape& list, std::size_t axes, std::int64_t fallback, std::int64_t least,
              std::string_view name) {
  if (list.empty()) return Shape(axes, fallback);
  const auto valid = [&](std::int64_t number) {
    return number >= least && number <= kMaxWindowNumber;
  };
  if (list.size() != axes || !std::ranges::all_of(list, valid)) {
    Reject("The {} {} do not suit an input with {} spatial axes", name, ToString(list), axes);
  }
  return list;
}

ops::Window StatedWindow(const WindowSpec& spec, const Shape& input, const Shape& kernel) {
  Require(input.size() >= 3 && input.size() <= 5 && kernel.size() + 2 == input.size(),
          "An input of rank {} does not suit a kernel with {} axes: one to three are supported",
          input.size(), kernel.size());
  const std::size_t axes = kernel.size();
  PerAxis(kernel, axes, 1, 1, "kernel extents");
  const bool stated = spec.auto_pad == AutoPad::kExplicit;
  return {PerAxis(spec.strides, axes, 1, 1, "strides"),
          PerAxis(spec.dilations, axes, 1, 1, "dilations"),
          PerAxis(stated ? spec.pads_before : Shape(), axes, 0, -kMaxWindowNumber, "pads"),
          PerAxis(stated ? spec.pads_after : Shape(), axes, 0, -kMaxWindowNumber, "pads")};
}

bool IsSame(AutoPad pad) { return pad == AutoPad::kSameUpper || pad == AutoPad::kSameLower; }

std::int64_t Span(const ops::Window& window, const Shape& kernel, std::size_t axis) {
  return (kernel[axis] - 1) * window.dilations[axis] + 1;
}

void SharePadding(ops::Window& window, std::size_t axis, std::int64_t total, AutoPad pad) {
  const std::int64_t both = std::max<std::int64_t>(total, 0);
  window.pads_before[axis] = pad == AutoPad::kSameUpper ? both / 2 : both - both / 2;
  window.pads_after[axis] = both - window.pads_before[axis];
}

std::int64_t CountWindows(const ops::Window& window, const Shape& kernel, std::size_t axis,
                          std::int64_t extent, Rounding rounding) {
  const std::int64_t stride = window.strides[axis];
  const std::int64_t end = extent + window.pads_before[axis];
  const std::int64_t padded = end + window.pads_after[axis];
  const std::int64_t room = padded - Span(window, kernel, axis);
  if (room < 0) {
    Require(room > -2 * stride, "The pooling window spans {} and the padded input only {}",
            Span(window, kernel, axis), padded);
    // A lone window may pass the edge by less than a stride, whatever the rounding.
    return room > -stride && extent > 0 ? 1 : 0;
  }
  const std::int64_t last = (room + (rounding == Rounding::kFloor ? 0 : stride - 1)) / stride;
  return rounding == Rounding::kCeilInside && last * stride >= end ? last : last + 1;
}

double LowestOf(ElementType type) {
  if (type == ElementType::f16) return -65504;
  if (type == ElementType::bf16) return -0x1.fep127;
  return type == ElementType::f64 ? -DBL_MAX : -FLT_MAX;  // It saturates as an integer.
}

// A window may lie wholly in the padding, or step over the input. Few do, so kernels give them 0.
Value WithLowestInEmptyWindows(Value maxima, const ops::Pool& pool, const Shape& input) {
  const ops::Window& window = pool.window;
  for (int i = 0; i < pool.kernel.size() && maxima.count() > 0; ++i) {
    const std::int64_t extent = input[i + 2];
    const std::int64_t last_start =
        (pool.output[i] - 1) * window.strides[i] - window.pads_before[i];
    if (window.pads_before[i] < Span(window, pool.kernel, i) && last_start < extent &&
        window.dilations[i] <= extent) {
      continue;
    }
    const Value taps = TapPositions(maxima.builder(), window, i, pool.kernel[i], pool.output[i]);
    const Value is_inside = Apply(Function::kAnd, Apply(Function::kLessEqual, 0.0, taps),
                                  Apply(Function::kLess, taps, extent));
    const Value has_taps = Reduce(Reduction::kMax, is_inside, {0}, false);
    maxima = Select(AlongAxis(has_taps, i + 2, maxima.rank()), maxima, LowestOf(maxima.type()));
  }
  return maxima;
}

Shape KernelOf(Value weights) {
  Require(weights.rank() >= 3, "The weights have rank {}, and need at least 3", weights.rank());
  return {weights.shape().begin() + 2, weights.shape().end()};
}

}  // namespace

AutoPad ParseAutoPad(std::string_view text) {
  std::string name(text);
  for (char& letter : name) letter = std::tolower(static_cast<unsigned char>(letter));
  if (name.empty() || name == "notset" || name == "explicit") return AutoPad::kExplicit;
  if (name == "valid") return AutoPad::kValid;
  if (name == "same_upper") return AutoPad::kSameUpper;
  if (name == "same_lower") return AutoPad::kSameLower;
  Reject("'{}' is not a value of auto_pad", text);
}

ops::Window ResolveWindow(const WindowSpec& spec, const Shape& input, const Shape& kernel) {
  ops::Window window = StatedWindow(spec, input, kernel);
  for (std::size_t i = 0; IsSame(spec.auto_pad) && i < kernel.size(); ++i) {
    const std::int64_t extent = input[i + 2];
    if (extent == 0) continue;
    const std::int64_t last_start = (extent - 1) / window.strides[i] * window.strides[i];
    SharePadding(window, i, last_start + Span(window, kernel, i) - extent, spec.auto_pad);
  }
  return window;
}

Value Convolve(Value x, Value weights, const WindowSpec& spec, std::int64_t groups) {
  const ops::Window window = ResolveWindow(spec, x.shape(), KernelOf(weights));
  return Emit(ops::Convolution{window, groups}, {x, weights});
}

Value ConvolveTransposed(Value x, Value weights, const WindowSpec& spec, std::int64_t groups,
                         const Shape& output_padding, const Shape& output_extents) {
  const Shape kernel = KernelOf(weights);
  ops::Window window = StatedWindow(spec, x.shape(), kernel);
  const Shape extra = PerAxis(output_padding, kernel.size(), 0, 0, "output pads");
  const Shape extents = PerAxis(output_extents, kernel.size(), 0, 0, "output extents");
  for (std::size_t i = 0; i < kernel.size(); ++i) {
    if (output_extents.empty() && !IsSame(spec.auto_pad)) {
      window.pads_after[i] -= extra[i];
      continue;
    }
    const std::int64_t strided = CheckedMul(x.dim(i + 2), window.strides[i]);
    const std::int64_t whole = CheckedAdd(strided, Span(window, kernel, i) - window.strides[i]);
    const std::int64_t cut = whole - (output_extents.empty() ? strided : extents[i]);
    SharePadding(window, i, cut + extra[i], spec.auto_pad);
    window.pads_after[i] = cut - window.pads_before[i];
  }
  return Emit(ops::TransposedConvolution{window, groups}, {x, weights});
}

std::vector<Value> Pool(ops::Pooling pooling, Value x, const Shape& kernel, const WindowSpec& spec,
                        Rounding rounding) {
  ops::Pool pool{pooling, kernel, ResolveWindow(spec, x.shape(), kernel)};
  const ops::Window& window = pool.window;
  for (std::size_t i = 0; i < kernel.size(); ++i) {
    pool.output.push_back(CountWindows(window, kernel, i, x.dim(i + 2), rounding));
  }
  std::vector<Value> results = x.builder().Add(pool, {x});
  if (pooling == ops::Pooling::kMax || pooling == ops::Pooling::kMaxWithIndices) {
    results[0] = WithLowestInEmptyWindows(results[0], pool, x.shape());
  }
  return results;
}

Ints AxisRange(std::int64_t first, std::int64_t stop) {
  Ints axes(std::max<std::int64_t>(stop - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value LocalResponseNorm(Value x, const Ints& axes, std::int64_t size, double alpha, double beta,
                        double bias) {
  Require(size > 0 && size <= kMaxWindowNumber, "{} is not a valid window size", size);
  const WindowSpec padding{.pads_before = {(size - 1) / 2, 0}, .pads_after = {size / 2, 0}};
  Value sum = x * x;
  for (const std::int64_t axis : axes) {
    const Shape& shape = x.shape();
    const auto split = shape.begin() + x.Axis(axis);
    const Shape view = {ElementCount({shape.begin(), split}), 1, *split,
                        ElementCount({split + 1, shape.end()})};
    sum = Pool(ops::Pooling::kAverageWithPads, Reshape(sum, view), {size, 1}, padding,
               Rounding::kFloor)[0];
    alpha *= size;
  }
  return x * Apply(Function::kPow, Reshape(sum, x.shape()) * alpha + bias, -beta);
}

}  // namespace tonnage::graph
