#include "stage/tensor.hpp"

#include <algorithm>
#include <numeric>

#include "graph/ops.hpp"

namespace tonnage::plugin {
namespace {

/// A view of a whole constant becomes a recipe, so that it can still be packed while loading.
std::optional<Tensor> AsRecipe(const Tensor& tensor, const graph::Op& op) {
  if (!tensor.constant || tensor.shape != tensor.constant->type().shape || !tensor.IsDense()) {
    return std::nullopt;
  }
  const auto recipe = graph::Constant::Apply(op, {*tensor.constant});
  return recipe ? std::optional(Tensor::Of(*recipe, tensor.varying)) : std::nullopt;
}

/// Gives each run of target axes the strides of the contiguous run of source axes that it covers.
std::optional<Shape> ReshapedStrides(const Tensor& tensor, const Shape& target) {
  Shape strides(target.size(), 1);
  int axis = tensor.Rank();
  std::int64_t left = 1;
  std::int64_t stride = 1;
  for (int i = static_cast<int>(target.size()) - 1; i >= 0; --i) {
    while (left % target[i] != 0) {
      if (--axis < 0) return std::nullopt;
      if (tensor.shape[axis] == 1) continue;
      if (left == 1) stride = tensor.strides[axis];
      if (tensor.strides[axis] != stride * left) return std::nullopt;
      left *= tensor.shape[axis];
    }
    strides[i] = stride;
    stride *= target[i];
    left /= target[i];
  }
  return strides;
}

}  // namespace

Axes IdentityOrder(int rank) {
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Axes Inverse(const Axes& order) {
  Axes inverse(order.size());
  for (int i = 0; i < order.size(); ++i) inverse[order[i]] = i;
  return inverse;
}

Axes OrderWithLast(int rank, int axis) {
  Axes order = IdentityOrder(rank);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return order;
}

Shape Permute(const Shape& values, const Axes& order) {
  Shape permuted;
  permuted.reserve(order.size());
  for (const int axis : order) permuted.push_back(values[axis]);
  return permuted;
}

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (int i = static_cast<int>(shape.size()) - 1; i > 0; --i) {
    strides[i - 1] = strides[i] * shape[i];
  }
  return strides;
}

Tensor Tensor::Of(const graph::Constant& constant, bool varying) {
  const auto& [type, shape] = constant.type();
  return {.type = type,
          .shape = shape,
          .strides = DenseStrides(shape),
          .constant = constant,
          .varying = varying};
}

bool Tensor::IsDense() const {
  std::int64_t expected = 1;
  for (int i = Rank() - 1; i >= 0; --i) {
    if (shape[i] != 1 && strides[i] != expected) return Count() == 0;
    expected *= shape[i];
  }
  return true;
}

bool Tensor::RowsAlignTo(std::int64_t elements) const {
  if (Rank() > 0 && shape.back() != 1 && strides.back() != 1) return false;
  for (int i = 0; i + 1 < Rank(); ++i) {
    if (shape[i] != 1 && strides[i] % elements != 0) return false;
  }
  return offset % elements == 0;
}

Axes Tensor::MemoryOrder() const {
  // Axes that take no room have no place of their own, and keep the one that they have.
  Axes places;
  for (int i = 0; i < Rank(); ++i) {
    if (shape[i] != 1 && strides[i] != 0) places.push_back(i);
  }
  Axes sorted = places;
  std::ranges::stable_sort(sorted, std::greater(), [&](int i) { return std::abs(strides[i]); });
  Axes order = IdentityOrder(Rank());
  for (int i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

Tensor Tensor::Permuted(const Axes& order) const {
  if (std::ranges::is_sorted(order)) return *this;
  if (auto recipe = AsRecipe(*this, graph::ops::Transpose{order})) return *recipe;
  Tensor view = *this;
  view.shape = Permute(shape, order);
  view.strides = Permute(strides, order);
  return view;
}

Tensor Tensor::Narrowed(int axis, std::int64_t start, std::int64_t count) const {
  Tensor view = *this;
  view.shape[axis] = count;
  view.offset += start * strides[axis];
  return view;
}

Tensor Tensor::BroadcastTo(const Shape& target) const {
  Tensor view = *this;
  view.shape = target;
  view.strides.assign(target.size(), 0);
  const auto added = target.size() - shape.size();
  for (int i = 0; i < Rank(); ++i) {
    if (shape[i] == target[added + i]) view.strides[added + i] = strides[i];
  }
  return view;
}

std::optional<Tensor> Tensor::Reshaped(const Shape& target) const {
  if (target == shape) return *this;
  if (auto recipe = AsRecipe(*this, graph::ops::Reshape{target})) return recipe;
  const auto new_strides = IsDense() ? DenseStrides(target) : ReshapedStrides(*this, target);
  if (!new_strides) return std::nullopt;
  Tensor view = *this;
  view.shape = target;
  view.strides = *new_strides;
  return view;
}

}  // namespace tonnage::plugin
