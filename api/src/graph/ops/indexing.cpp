#include "graph/ops/indexing.hpp"

#include "graph/check.hpp"

namespace tonnage::graph::ops {
namespace {

void CheckAxis(const TensorType& input, int axis) {
  Require(axis >= 0 && axis < input.Rank(), "The shape {} has no axis {}", ToString(input.shape),
          axis);
}

void CheckIndices(const TensorType& indices) {
  Require(!IsFloat(indices.type) && indices.type != ElementType::boolean,
          "The indices are {}, and must be integers", ToString(indices.type));
}

}  // namespace

TensorTypes GatherElements::Infer(const TensorTypes& inputs) const {
  const TensorType& data = inputs.at(0);
  const TensorType& indices = inputs.at(1);
  CheckAxis(data, axis);
  CheckAxis(indices, axis);
  CheckIndices(indices);
  Shape shape = data.shape;
  shape[axis] = indices.shape[axis];
  Require(shape == indices.shape, "The indices {} do not suit the data {}", ToString(indices.shape),
          ToString(data.shape));
  return {{data.type, shape}};
}

TensorTypes Scatter::Infer(const TensorTypes& inputs) const {
  const Shape& data = inputs.at(0).shape;
  const Shape& indices = inputs.at(1).shape;
  const Shape& updates = inputs.at(2).shape;
  CheckIndices(inputs[1]);
  Require(inputs[2].type == inputs[0].type, "The updates are {}, but the data is {}",
          ToString(inputs[2].type), ToString(inputs[0].type));
  Require(data.size() == 3 && indices.size() == 3 &&
              updates == Shape{data[0], indices[1], data[2]} && indices[0] == data[0] &&
              (indices[2] == data[2] || indices[2] == 1),
          "The data {}, the indices {} and the updates {} do not suit each other", ToString(data),
          ToString(indices), ToString(updates));
  return {inputs[0]};
}

TensorTypes TopK::Infer(const TensorTypes& inputs) const {
  TensorType values = inputs.at(0);
  CheckAxis(values, batched ? 1 : 0);
  Require(k >= 0 && k <= values.shape.back(), "k is {}, but there are {} elements to choose from",
          k, values.shape.back());
  values.shape.back() = k;
  if (!indices) return {values};
  return {values, {ElementType::i64, values.shape}};
}

TensorTypes Accumulate::Infer(const TensorTypes& inputs) const {
  CheckAxis(inputs.at(0), axis);
  return {inputs[0]};
}

}  // namespace tonnage::graph::ops
