#include "graph/decompose/window.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "graph/check.hpp"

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
  if (IsSame(spec.auto_pad)) rounding = Rounding::kFloor;
  for (std::size_t i = 0; i < kernel.size(); ++i) {
    const std::int64_t stride = window.strides[i];
    const std::int64_t end = x.dim(i + 2) + window.pads_before[i];
    const std::int64_t room = end + window.pads_after[i] - Span(window, kernel, i) +
                              (rounding == Rounding::kFloor ? 0 : stride - 1);
    Require(room >= 0, "The pooling window {} is larger than the padded input {}", ToString(kernel),
            ToString(x.shape()));
    const std::int64_t last = room / stride;
    const bool drop_last = rounding == Rounding::kCeilInside && last * stride >= end;
    pool.output.push_back(drop_last ? last : last + 1);
  }
  return x.builder().Add(pool, {x});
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
