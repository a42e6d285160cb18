#include "graph/ops/sampling.hpp"

#include <algorithm>
#include <cmath>

#include "graph/check.hpp"

namespace tonnage::graph::ops {
namespace {

// Kernels hold a coordinate in 64 bits, of which 36 are its fraction.
constexpr double kMaxCoordinate = 1 << 26;
constexpr std::int64_t kMaxRoiSamples = 1024;

void CheckFloat(const TensorType& input) {
  Require(IsFloat(input.type), "Interpolation needs floats, not {}", ToString(input.type));
}

}  // namespace

TensorTypes Resize::Infer(const TensorTypes& inputs) const {
  TensorType result = inputs.at(0);
  if (filter != Filter::kNearest) CheckFloat(result);
  Require(axes.size() == 1 || (axes.size() == 2 && axes[0].axis < axes[1].axis),
          "A resize takes one or two axes, in order");
  for (const ResizedAxis& axis : axes) {
    Require(axis.axis >= 0 && axis.axis < result.Rank(), "There is no axis {}", axis.axis);
    std::int64_t& extent = result.shape[axis.axis];
    const double reach = std::abs(axis.origin) + std::abs(axis.step) * axis.size + axis.stretch;
    Require(axis.size >= 0 && (extent > 0 || axis.size == 0) && axis.stretch >= 1 &&
                reach < kMaxCoordinate && extent < kMaxCoordinate,
            "An axis of {} cannot be resized to {} with these scales", extent, axis.size);
    extent = axis.size;
  }
  return {result};
}

Resize Resize::Permuted(const Axes& order) const {
  Resize permuted = *this;
  for (ResizedAxis& axis : permuted.axes) {
    axis.axis = static_cast<int>(std::ranges::find(order, axis.axis) - order.begin());
  }
  std::ranges::sort(permuted.axes, {}, &ResizedAxis::axis);
  return permuted;
}

TensorTypes GridSample::Infer(const TensorTypes& inputs) const {
  const TensorType& data = inputs.at(0);
  const TensorType& grid = inputs.at(1);
  CheckFloat(data);
  CheckFloat(grid);
  if (data.Rank() != 4 && (data.Rank() != 5 || filter == Filter::kCubic)) {
    throw Unsupported("GridSample supports two spatial axes, or three if it is not cubic");
  }
  Require(grid.Rank() == data.Rank() && grid.shape[0] == data.shape[0] &&
              grid.shape.back() == data.Rank() - 2,
          "The grid {} does not suit the input {}", ToString(grid.shape), ToString(data.shape));
  Shape shape = {data.shape[0], data.shape[1]};
  shape.insert(shape.end(), grid.shape.begin() + 1, grid.shape.end() - 1);
  Require(data.Count() > 0 || ElementCount(shape) == 0, "An empty image cannot be sampled");
  return {{data.type, shape}};
}

TensorTypes RoiAlign::Infer(const TensorTypes& inputs) const {
  const TensorType& data = inputs.at(0);
  const Shape& regions = inputs.at(1).shape;
  CheckFloat(data);
  CheckFloat(inputs[1]);
  Require(data.Rank() == 4 && regions.size() == 2 && regions[1] == 4 &&
              inputs.at(2).shape == Shape{regions[0]} && !IsFloat(inputs[2].type),
          "The input {}, the regions {} and their images {} do not suit each other",
          ToString(data.shape), ToString(regions), ToString(inputs.at(2).shape));
  Require(height > 0 && width > 0 && samples >= 0 && samples <= kMaxRoiSamples,
          "An output of {} by {} with a sampling ratio of {} is not valid", height, width, samples);
  const TensorType result{data.type, {regions[0], data.shape[1], height, width}};
  Require(data.Count() > 0 || result.Count() == 0, "An empty image cannot be sampled");
  return {result};
}

}  // namespace tonnage::graph::ops
