#include "graph/decompose/patches.hpp"

#include "graph/check.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/rearrange.hpp"
#include "graph/ops/sampling.hpp"

namespace tonnage::graph {

Value TapPositions(Builder& builder, const ops::Window& window, int axis, std::int64_t kernel,
                   std::int64_t windows) {
  return IotaAlong(builder, kernel, 0, 2) * window.dilations[axis] +
         Iota(builder, windows) * window.strides[axis] - window.pads_before[axis];
}

// Samples every tap of every window, and then multiplies the samples by the weights.
Value ConvolveDeformed(Value x, Value weights, const Deformation& deformation,
                       const WindowSpec& spec, std::int64_t groups) {
  if (x.rank() != 4) throw Unsupported("Deformable convolution supports two spatial axes only");
  const Shape kernel = {weights.dim(2), weights.dim(3)};
  const Shape output = {deformation.offsets.dim(2), deformation.offsets.dim(3)};
  const ops::Window window = ResolveWindow(spec, x.shape(), kernel);
  const std::int64_t images = CheckedMul(x.dim(0), deformation.groups);
  const std::int64_t taps = ElementCount(kernel);
  const std::int64_t windows = ElementCount(output);
  const ElementType wide = x.type() == ElementType::f64 ? x.type() : ElementType::f32;
  const Value offsets = Reshape(Convert(deformation.offsets, wide),
                                {images, kernel[0], kernel[1], 2, output[0], output[1]});

  const auto coordinates = [&](int axis) {
    const std::int64_t extent = x.dim(axis + 2);
    const Value regular = TapPositions(x.builder(), window, axis, kernel[axis], output[axis]);
    const Value spread = Unsqueeze(Convert(regular, wide), {1 - axis, 3 - axis});
    Value pixels = Reshape(Pick(offsets, 3, axis) + spread, {images, taps, windows});
    if (!deformation.blends_at_edges) {
      const Value is_inside = Apply(Function::kAnd, Apply(Function::kLessEqual, 0.0, pixels),
                                    Apply(Function::kLess, pixels, extent));
      pixels = Select(is_inside, Apply(Function::kMin, pixels, extent - 1), -2.0);
    }
    return pixels;
  };
  const Value grid = Stack({coordinates(1), coordinates(0)}, -1);
  Value samples = Emit(ops::GridSample{.in_pixels = true},
                       {Reshape(x, {images, -1, x.dim(2), x.dim(3)}), grid});
  if (deformation.mask) samples = samples * Reshape(deformation.mask, {images, 1, taps, windows});
  return Convolve(Reshape(samples, {x.dim(0), -1, output[0], output[1]}),
                  Reshape(weights, {weights.dim(0), -1, 1, 1}), {}, groups);
}

Value ColumnsToImage(Value columns, const Shape& extents, const Shape& kernel,
                     const WindowSpec& spec) {
  Builder& builder = columns.builder();
  const std::int64_t taps = ElementCount(kernel);
  Require(taps > 0, "The block shape {} is empty", ToString(kernel));
  Shape image = extents;
  image.insert(image.begin(), {columns.dim(0), columns.dim(1) / taps});
  ElementCount(image);
  const ops::Window window = ResolveWindow(spec, image, kernel);

  const int axes = std::ssize(kernel);
  Shape padded = image;
  Shape crop_before = {0, 0};
  Shape crop_after = {0, 0};
  Value pixel = builder.Scalar(ElementType::i64, 0);
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t extent = padded[axis + 2] +=
        window.pads_before[axis] + window.pads_after[axis];
    const std::int64_t span = (kernel[axis] - 1) * window.dilations[axis] + 1;
    Shape view(2 * axes, 1);
    view[axis] = kernel[axis];
    view[axes + axis] = (extent - span) / window.strides[axis] + 1;
    const Value positions = TapPositions(builder, window, axis, view[axis], view[axes + axis]);
    pixel = pixel * extent + Reshape(positions + window.pads_before[axis], view);
    crop_before.push_back(-window.pads_before[axis]);
    crop_after.push_back(-window.pads_after[axis]);
  }
  const std::int64_t planes = image[0] * image[1];
  const Value updates = Reshape(columns, {planes, pixel.count()});
  const Value blank = Fill(builder, {columns.type(), {planes, CountAxes(padded, 2, axes + 2)}}, 0);
  const Value sums = ScatterElements(blank, Expand(Reshape(pixel, {-1}), updates.shape()), updates,
                                     1, ScatterMode::kAdd);
  return Pad(Reshape(sums, padded), crop_before, crop_after, ops::PadMode::kConstant);
}

}  // namespace tonnage::graph
