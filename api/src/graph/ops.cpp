#include "graph/ops.hpp"

#include <algorithm>
#include <numeric>

#include "graph/check.hpp"
#include "graph/functions.hpp"
#include "graph/limits.hpp"

namespace tonnage::graph {

void CheckType(const TensorType& type) {
  Require(type.shape.size() <= kMaxRank, "A tensor has {} axes: the limit is {}", type.shape.size(),
          kMaxRank);
  try {
    ElementCount(type.shape);
  } catch (const InvalidArgument& error) {
    throw InvalidModel(error.what());
  }
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  auto extent = result.end() - shorter.size();
  for (const auto other : shorter) {
    if (*extent == 1) *extent = other;
    if (other != *extent++ && other != 1) {
      Reject("The shapes {} and {} do not broadcast", ToString(a), ToString(b));
    }
  }
  return result;
}

namespace ops {
namespace {

void RequireInputs(const TensorTypes& inputs, std::size_t count) {
  Require(inputs.size() == count, "The op takes {} inputs, not {}", count, inputs.size());
}

const TensorType& OnlyInput(const TensorTypes& inputs) {
  RequireInputs(inputs, 1);
  return inputs.front();
}

void RequireSameType(const TensorType& a, const TensorType& b) {
  if (a.type != b.type) {
    Reject("The operands differ in type: {} and {}", ToString(a.type), ToString(b.type));
  }
}

void RequireTypeFits(bool fits, const TensorType& x) {
  if (!fits) Reject("The op does not take {} tensors", ToString(x.type));
}

void RequireAxis(int axis, const TensorType& x) {
  Require(axis >= 0 && axis < x.Rank(), "A tensor of rank {} has no axis {}", x.Rank(), axis);
}

void RequirePerAxis(const Shape& list, std::size_t axes, std::string_view name) {
  Require(list.size() == axes, "There are {} {} for {} axes", list.size(), name, axes);
}

bool Accepts(Function function, ElementType type) {
  using enum Function;
  if (function == kConvert) return true;
  if (BitWidth(type) == 4) return false;
  if (function == kNot || (function >= kAnd && function <= kShiftRight)) return !IsFloat(type);
  return IsFloat(type) || function < kFloor || function > kIsInf || function == kRelu;
}

// Returns the number of spatial axes.
int CheckWindow(const Window& window, const TensorType& x, const Shape& kernel) {
  if (x.Rank() < 3 || x.Rank() > 5) {
    Reject("The input {} should have a batch, channels and 1 to 3 more axes", ToString(x.shape));
  }
  const int axes = x.Rank() - 2;
  RequirePerAxis(kernel, axes, "kernel extents");
  RequirePerAxis(window.strides, axes, "strides");
  RequirePerAxis(window.dilations, axes, "dilations");
  RequirePerAxis(window.pads_before, axes, "leading pads");
  RequirePerAxis(window.pads_after, axes, "trailing pads");
  // Kernels hold these in 32 bits, and the bound keeps sums of them from overflowing here.
  const auto within = [](std::int64_t value, std::int64_t low) {
    return value >= low && value <= INT32_MAX;
  };
  for (int i = 0; i < axes; ++i) {
    Require(within(kernel[i], 1) && within(window.strides[i], 1) && within(window.dilations[i], 1),
            "A kernel extent, stride or dilation is not between 1 and 2^31");
    Require(within(window.pads_before[i], INT32_MIN) && within(window.pads_after[i], INT32_MIN),
            "A pad is beyond 2^31");
  }
  return axes;
}

std::int64_t Reach(const Window& window, const Shape& kernel, int axis) {
  return (kernel[axis] - 1) * window.dilations[axis] + 1;
}

// Returns the kernel's extents.
Shape CheckConvolution(const TensorTypes& inputs, const Window& window, std::int64_t groups) {
  RequireInputs(inputs, 2);
  const TensorType& x = inputs[0];
  const TensorType& weights = inputs[1];
  RequireSameType(x, weights);
  if (weights.Rank() != x.Rank() || x.Rank() < 2) {
    Reject("Weights {} do not fit the input {}", ToString(weights.shape), ToString(x.shape));
  }
  Require(groups > 0 && weights.shape[0] % groups == 0, "{} channels do not divide into {} groups",
          weights.shape[0], groups);
  Shape kernel(weights.shape.begin() + 2, weights.shape.end());
  CheckWindow(window, x, kernel);
  return kernel;
}

void RequireChannels(const TensorType& x, std::int64_t channels) {
  Require(x.shape[1] == channels, "The input has {} channels, and the weights take {}", x.shape[1],
          channels);
}

}  // namespace

TensorTypes Elementwise::Infer(const TensorTypes& inputs) const {
  using enum Function;
  RequireInputs(inputs, function == kSelect ? 3 : function >= kAdd ? 2 : 1);
  TensorType result = inputs.back();
  RequireTypeFits(Accepts(function, result.type), result);
  for (std::size_t i = 0; i + 1 < inputs.size(); ++i) {
    if (function == kSelect && i == 0) {
      Require(inputs[0].type == ElementType::boolean, "The condition is not boolean");
    } else {
      RequireSameType(inputs[i], result);
    }
    result.shape = BroadcastShapes(inputs[i].shape, result.shape);
  }
  if (function == kConvert) result.type = to;
  if (function == kIsNan || function == kIsInf || (function >= kEqual && function <= kLessEqual)) {
    result.type = ElementType::boolean;
  }
  return {std::move(result)};
}

TensorTypes Reshape::Infer(const TensorTypes& inputs) const {
  const TensorType& x = OnlyInput(inputs);
  TensorType result{x.type, shape};
  CheckType(result);
  if (result.Count() != x.Count()) {
    Reject("Cannot reshape {} to {}", ToString(x.shape), ToString(shape));
  }
  return {std::move(result)};
}

TensorTypes Transpose::Infer(const TensorTypes& inputs) const {
  const TensorType& x = OnlyInput(inputs);
  Axes all(x.Rank());
  std::iota(all.begin(), all.end(), 0);
  Require(std::ranges::is_permutation(order, all), "The order is not a permutation of {} axes",
          x.Rank());
  TensorType result = x;
  for (const int axis : all) result.shape[axis] = x.shape[order[axis]];
  return {std::move(result)};
}

TensorTypes Slice::Infer(const TensorTypes& inputs) const {
  const TensorType& x = OnlyInput(inputs);
  RequirePerAxis(starts, x.Rank(), "starts");
  RequirePerAxis(steps, x.Rank(), "steps");
  RequirePerAxis(shape, x.Rank(), "extents");
  for (int axis = 0; axis < x.Rank(); ++axis) {
    Require(shape[axis] >= 0 && steps[axis] != 0, "A slice has a negative extent or a zero step");
    if (shape[axis] == 0) continue;
    const auto last = CheckedAdd(starts[axis], CheckedMul(shape[axis] - 1, steps[axis]));
    Require(std::min(starts[axis], last) >= 0 && std::max(starts[axis], last) < x.shape[axis],
            "A slice from {} to {} leaves an axis of {}", starts[axis], last, x.shape[axis]);
  }
  return {{x.type, shape}};
}

TensorTypes Expand::Infer(const TensorTypes& inputs) const {
  const TensorType& x = OnlyInput(inputs);
  if (shape.size() != x.shape.size() || BroadcastShapes(x.shape, shape) != shape) {
    Reject("Cannot broadcast {} to {}", ToString(x.shape), ToString(shape));
  }
  return {{x.type, shape}};
}

TensorTypes Concat::Infer(const TensorTypes& inputs) const {
  Require(!inputs.empty(), "There is nothing to concatenate");
  TensorType result = inputs.front();
  RequireAxis(axis, result);
  std::int64_t total = 0;
  for (const auto& part : inputs) {
    RequireSameType(result, part);
    if (part.Rank() == result.Rank()) result.shape[axis] = part.shape[axis];
    if (part.shape != result.shape) {
      Reject("Cannot concatenate {} and {} along axis {}", ToString(inputs.front().shape),
             ToString(part.shape), axis);
    }
    total = CheckedAdd(total, part.shape[axis]);
  }
  result.shape[axis] = total;
  return {std::move(result)};
}

TensorTypes Pad::Infer(const TensorTypes& inputs) const {
  RequireInputs(inputs, 2);
  TensorType result = inputs[0];
  RequireSameType(result, inputs[1]);
  Require(inputs[1].Count() == 1, "The value to pad with is not a scalar");
  RequirePerAxis(before, result.Rank(), "leading pads");
  RequirePerAxis(after, result.Rank(), "trailing pads");
  for (int axis = 0; axis < result.Rank(); ++axis) {
    Require(before[axis] >= 0 && after[axis] >= 0, "A pad is negative");
    const std::int64_t added = CheckedAdd(before[axis], after[axis]);
    Require(mode == PadMode::kConstant || added == 0 || result.shape[axis] > 0,
            "An empty axis can only be padded with a constant");
    result.shape[axis] = CheckedAdd(result.shape[axis], added);
  }
  return {std::move(result)};
}

TensorTypes Iota::Infer(const TensorTypes& inputs) const {
  RequireInputs(inputs, 0);
  return {{ElementType::i64, {count}}};
}

TensorTypes Gather::Infer(const TensorTypes& inputs) const {
  RequireInputs(inputs, 2);
  TensorType result = inputs[0];
  const TensorType& indices = inputs[1];
  RequireAxis(axis, result);
  Require(!IsFloat(indices.type) && indices.type != ElementType::boolean,
          "The indices are not integers");
  const auto place = result.shape.erase(result.shape.begin() + axis);
  result.shape.insert(place, indices.shape.begin(), indices.shape.end());
  return {std::move(result)};
}

TensorTypes Reduce::Infer(const TensorTypes& inputs) const {
  TensorType result = OnlyInput(inputs);
  RequireTypeFits(BitWidth(result.type) != 4, result);
  Require(std::ranges::adjacent_find(axes, std::greater_equal<>()) == axes.end(),
          "An axis is repeated or out of order");
  const bool finds_index = reduction >= Reduction::kArgMax;
  Require(!finds_index || axes.size() == 1, "An index is found along one axis only");
  for (const int axis : axes) {
    RequireAxis(axis, result);
    result.shape[axis] = 1;
  }
  Require(!finds_index || inputs[0].Count() > 0 || result.Count() == 0,
          "An empty axis has no extreme");
  if (finds_index) result.type = ElementType::i64;
  return {std::move(result)};
}

TensorTypes Softmax::Infer(const TensorTypes& inputs) const {
  const TensorType& x = OnlyInput(inputs);
  RequireAxis(axis, x);
  RequireTypeFits(IsFloat(x.type), x);
  return inputs;
}

TensorTypes Normalize::Infer(const TensorTypes& inputs) const {
  const TensorType& x = OnlyInput(inputs);
  RequireAxis(first_axis, x);
  RequireTypeFits(IsFloat(x.type), x);
  return inputs;
}

TensorTypes MatMul::Infer(const TensorTypes& inputs) const {
  RequireInputs(inputs, 2);
  RequireSameType(inputs[0], inputs[1]);
  RequireTypeFits(BitWidth(inputs[0].type) != 4, inputs[0]);
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  if (a.size() < 2 || a.size() != b.size() || a.back() != b[b.size() - 2]) {
    Reject("Cannot multiply the matrices {} and {}", ToString(a), ToString(b));
  }
  Shape shape = BroadcastShapes(Shape(a.begin(), a.end() - 2), Shape(b.begin(), b.end() - 2));
  shape.push_back(a[a.size() - 2]);
  shape.push_back(b.back());
  return {{inputs[0].type, std::move(shape)}};
}

TensorTypes Convolution::Infer(const TensorTypes& inputs) const {
  const Shape kernel = CheckConvolution(inputs, window, groups);
  TensorType result = inputs[0];
  RequireChannels(result, CheckedMul(inputs[1].shape[1], groups));
  result.shape[1] = inputs[1].shape[0];
  for (int i = 0; i < kernel.size(); ++i) {
    const std::int64_t padded = result.shape[i + 2] + window.pads_before[i] + window.pads_after[i];
    const std::int64_t reach = Reach(window, kernel, i);
    Require(padded >= reach, "The kernel spans {} and the padded input only {}", reach, padded);
    result.shape[i + 2] = (padded - reach) / window.strides[i] + 1;
  }
  return {std::move(result)};
}

TensorTypes TransposedConvolution::Infer(const TensorTypes& inputs) const {
  const Shape kernel = CheckConvolution(inputs, window, groups);
  TensorType result = inputs[0];
  RequireChannels(result, inputs[1].shape[0]);
  result.shape[1] = CheckedMul(inputs[1].shape[1], groups);
  for (int i = 0; i < kernel.size(); ++i) {
    std::int64_t& extent = result.shape[i + 2];
    extent = CheckedAdd(CheckedMul(extent - 1, window.strides[i]),
                        Reach(window, kernel, i) - window.pads_before[i] - window.pads_after[i]);
    Require(extent >= 0, "The pads are larger than the output");
  }
  return {std::move(result)};
}

TensorTypes Pool::Infer(const TensorTypes& inputs) const {
  TensorType result = OnlyInput(inputs);
  RequireTypeFits(BitWidth(result.type) != 4, result);
  RequirePerAxis(output, CheckWindow(window, result, kernel), "output extents");
  std::ranges::copy(output, result.shape.begin() + 2);
  if (pooling != Pooling::kMaxWithIndices) return {result};
  return {result, {ElementType::i64, result.shape}};
}

}  // namespace ops
}  // namespace tonnage::graph
