#include "graph/functions.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/check.hpp"

namespace tonnage::graph {
namespace {

Value Materialize(const Operand& operand, Value like) {
  return operand.is_number ? like.builder().Scalar(like.type(), operand.number) : operand.value;
}

Ints AllAxes(Value x) {
  Ints axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes SortedAxes(Value x, const Ints& axes) {
  Axes sorted;
  for (const auto axis : axes) sorted.push_back(x.Axis(axis));
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  return sorted;
}

bool IsNegative(std::int64_t extent) { return extent < 0; }

Value WithRank(Value x, std::size_t rank) {
  if (x.rank() >= rank) return x;
  Shape shape = x.shape();
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return Reshape(x, std::move(shape));
}

// What -1 stands for where another extent is 0 too. The zeros on both sides cancel, so that an
// empty batch keeps the size of its rows. Any extent would hold no elements, so the default is 0.
std::int64_t OpenExtentOfEmpty(Shape from, Shape to) {
  std::erase(to, -1);
  if (std::erase(from, 0) != std::erase(to, 0)) return 0;
  const std::int64_t count = ElementCount(from);
  return count % ElementCount(to) == 0 ? count / ElementCount(to) : 0;
}

// Rounded down. A float's root is only close, which one step of Newton's method mends.
Value IntegerRoot(Value x) {
  const ElementType wide = BitWidth(x.type()) == 64 ? x.type() : ElementType::i64;
  const Value square = Apply(Function::kMax, Convert(x, wide), 0.0);
  const Value close = Convert(Apply(Function::kSqrt, Convert(square, ElementType::f32)), wide);
  const Value guess = Apply(Function::kMax, close, 1.0);
  const Value root = (guess + square / guess) / 2;
  return Convert(root - Convert(Apply(Function::kLess, square / root, root), wide), x.type());
}

}  // namespace

Value Emit(const Op& op, const std::vector<Value>& inputs) {
  Require(!inputs.empty(), "The op has no inputs");
  return inputs.front().builder().Add(op, inputs).front();
}

Value Apply(Function function, Value x) {
  using enum Function;
  if (!IsFloat(x.type()) && function >= kFloor && function <= kIsInf && function != kRelu) {
    if (function <= kRoundAway) return x;
    if (function == kSqrt) return IntegerRoot(x);
    const Value result = Apply(function, Convert(x, ElementType::f32));
    return function >= kIsNan ? result : Convert(result, x.type());
  }
  return Emit(ops::Elementwise{function}, {x});
}

Value Apply(Function function, Operand a, Operand b) {
  // A formula for floats would otherwise go on with its constants truncated.
  const auto [number, tensor] =
      a.is_number ? std::pair(a.number, b.value) : std::pair(b.number, a.value);
  if (number != std::trunc(number) && !IsFloat(tensor.type())) {
    throw Unsupported(fmt::format("The op does not take {} tensors", ToString(tensor.type())));
  }
  return Emit(ops::Elementwise{function}, {Materialize(a, b.value), Materialize(b, a.value)});
}

Value Select(Value condition, Operand if_true, Operand if_false) {
  if (if_true.is_number && if_false.is_number) {
    if_true = condition.builder().Scalar(ElementType::f32, if_true.number);
  }
  return Emit(ops::Elementwise{Function::kSelect}, {condition, Materialize(if_true, if_false.value),
                                                    Materialize(if_false, if_true.value)});
}

Value Convert(Value x, ElementType type) {
  return x.type() == type ? x : Emit(ops::Elementwise{Function::kConvert, type}, {x});
}

Value Clamp(Value x, Operand low, Operand high) {
  return Apply(Function::kMin, Apply(Function::kMax, x, low), high);
}

Value Reshape(Value x, Shape shape) {
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    std::int64_t rest = -1;
    for (const auto extent : shape) rest = CheckedMul(rest, extent);
    if (rest < 0 || (rest == 0 ? x.count() : x.count() % rest) != 0) {
      Reject("Cannot reshape {} to {}", ToString(x.shape()), ToString(shape));
    }
    *open = rest == 0 ? OpenExtentOfEmpty(x.shape(), shape) : x.count() / rest;
  }
  return Emit(ops::Reshape{std::move(shape)}, {x});
}

Value Transpose(Value x, const Ints& order) {
  Axes axes;
  for (const auto axis : order) axes.push_back(x.Axis(axis));
  return Emit(ops::Transpose{std::move(axes)}, {x});
}

Value SwapAxes(Value x, std::int64_t a, std::int64_t b) {
  Ints order = AllAxes(x);
  std::swap(order[x.Axis(a)], order[x.Axis(b)]);
  return Transpose(x, order);
}

Value MoveAxis(Value x, std::int64_t from, std::int64_t to) {
  Ints order = AllAxes(x);
  order.erase(order.begin() + x.Axis(from));
  order.insert(order.begin() + x.Axis(to), from);
  return Transpose(x, order);
}

Value Squeeze(Value x, const Ints& axes) {
  const Axes sorted = SortedAxes(x, axes);
  Shape shape = x.shape();
  for (auto axis = sorted.rbegin(); axis != sorted.rend(); ++axis) {
    Require(shape[*axis] == 1, "Cannot squeeze axis {}, whose extent is {}", *axis, shape[*axis]);
    shape.erase(shape.begin() + *axis);
  }
  return Reshape(x, std::move(shape));
}

Value Unsqueeze(Value x, const Ints& axes) {
  const std::int64_t rank = x.rank() + std::ssize(axes);
  std::vector<bool> added(rank);
  for (const auto axis : axes) {
    Require(axis >= -rank && axis < rank, "A tensor of rank {} has no axis {}", rank, axis);
    Require(!added[(axis + rank) % rank], "Axis {} is inserted twice", axis);
    added[(axis + rank) % rank] = true;
  }
  Shape shape;
  auto extent = x.shape().begin();
  for (const bool is_new : added) shape.push_back(is_new ? 1 : *extent++);
  return Reshape(x, std::move(shape));
}

Value Expand(Value x, const Shape& shape) {
  const Shape result = BroadcastShapes(x.shape(), shape);
  return Emit(ops::Expand{result}, {WithRank(x, result.size())});
}

Value Slice(Value x, std::int64_t axis, std::int64_t start, std::int64_t stop, std::int64_t step) {
  Require(step != 0, "A slice has a step of zero");
  const int index = x.Axis(axis);
  const std::int64_t extent = x.dim(index);
  // A longer step takes one element all the same.
  step = std::clamp(step, -extent - 1, extent + 1);
  const auto place = [&](std::int64_t position) {
    const std::int64_t lowest = step > 0 ? 0 : -1;
    return std::clamp(position < 0 ? position + extent : position, lowest, lowest + extent);
  };
  const std::int64_t distance = (place(stop) - place(start)) * (step > 0 ? 1 : -1);
  const std::int64_t count = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;

  ops::Slice slice{Shape(x.rank(), 0), Shape(x.rank(), 1), x.shape()};
  slice.starts[index] = count > 0 ? place(start) : 0;
  slice.steps[index] = count > 1 ? step : 1;
  slice.shape[index] = count;
  return Emit(slice, {x});
}

Value Concat(const std::vector<Value>& parts, std::int64_t axis) {
  Require(!parts.empty(), "There is nothing to concatenate");
  return Emit(ops::Concat{parts.front().Axis(axis)}, parts);
}

Value Pad(Value x, const Shape& before, const Shape& after, ops::PadMode mode, Operand fill) {
  Require(before.size() == x.rank() && after.size() == x.rank(),
          "There are {} and {} pads for {} axes", before.size(), after.size(), x.rank());
  ops::Pad pad{before, after, mode};
  ops::Slice crop{Shape(x.rank()), Shape(x.rank(), 1), x.shape()};
  for (int axis = 0; axis < x.rank(); ++axis) {
    pad.before[axis] = std::max<std::int64_t>(before[axis], 0);
    pad.after[axis] = std::max<std::int64_t>(after[axis], 0);
    crop.starts[axis] = CheckedMul(before[axis] - pad.before[axis], -1);
    crop.shape[axis] = CheckedAdd(x.dim(axis) - crop.starts[axis], after[axis] - pad.after[axis]);
  }
  const Value filler = Reshape(Materialize(fill, x), {});
  if (mode == ops::PadMode::kConstant && std::ranges::any_of(crop.shape, IsNegative)) {
    // The crop goes through all of x, and into the padding at the other end.
    Shape shape = crop.shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      shape[axis] = CheckedAdd(shape[axis], CheckedAdd(pad.before[axis], pad.after[axis]));
    }
    Require(std::ranges::none_of(shape, IsNegative), "The pads remove more than all of {}",
            ToString(x.shape()));
    return Expand(filler, shape);
  }
  return Emit(pad, {Emit(crop, {x}), filler});
}

Value Gather(Value data, Value indices, std::int64_t axis) {
  return Emit(ops::Gather{data.Axis(axis)}, {data, indices});
}

Value Iota(Builder& builder, std::int64_t count) {
  return builder.Add(ops::Iota{count}, {}).front();
}

Value Fill(Builder& builder, const TensorType& type, double value) {
  return Expand(builder.Scalar(type.type, value), type.shape);
}

Value Reduce(Reduction reduction, Value x, const Ints& axes, bool keep_dims) {
  if (axes.empty()) return x;
  if (reduction == Reduction::kMean && !IsFloat(x.type()) && BitWidth(x.type()) < 64) {
    // A mean fits the type where its sum does not.
    return Convert(Reduce(reduction, Convert(x, ElementType::i64), axes, keep_dims), x.type());
  }
  const Value result = Emit(ops::Reduce{reduction, SortedAxes(x, axes)}, {x});
  return keep_dims ? result : Squeeze(result, axes);
}

Value Softmax(Value x, std::int64_t axis, bool log) {
  if (x.type() != ElementType::f64) return Emit(ops::Softmax{x.Axis(axis), log}, {x});
  // The kernels of this and of Normalize work in f32.
  const Value shifted = x - Reduce(Reduction::kMax, x, {axis}, true);
  const Value powers = Apply(Function::kExp, shifted);
  const Value total = Reduce(Reduction::kSum, powers, {axis}, true);
  return log ? shifted - Apply(Function::kLog, total) : powers / total;
}

Value Normalize(Value x, const Ints& axes, double epsilon, bool centre) {
  const Axes sorted = SortedAxes(x, axes);
  Require(!sorted.empty(), "There is no axis to normalise over");
  if (x.type() == ElementType::f64) {
    if (centre) x = x - Reduce(Reduction::kMean, x, axes, true);
    return x / Apply(Function::kSqrt, Reduce(Reduction::kMean, x * x, axes, true) + epsilon);
  }
  Ints order = AllAxes(x);
  std::stable_partition(order.begin(), order.end(), [&](std::int64_t axis) {
    return !std::ranges::binary_search(sorted, axis);
  });
  Ints back(order.size());
  for (int axis = 0; axis < x.rank(); ++axis) back[order[axis]] = axis;
  const int first_axis = x.rank() - static_cast<int>(sorted.size());
  const ops::Normalize normalize{first_axis, static_cast<float>(epsilon), centre};
  return Transpose(Emit(normalize, {Transpose(x, order)}), back);
}

Value MatMul(Value a, Value b) {
  Require(a.rank() > 0 && b.rank() > 0, "A scalar has no matrix product");
  if (b.rank() == 1) return Squeeze(MatMul(a, Unsqueeze(b, {1})), {-1});
  if (a.rank() == 1) return Squeeze(MatMul(Unsqueeze(a, {0}), b), {-2});
  return Emit(ops::MatMul{}, {WithRank(a, b.rank()), WithRank(b, a.rank())});
}

Value AlongAxis(Value vector, int axis, int rank) {
  Require(axis >= -rank && axis < rank, "A tensor of rank {} has no axis {}", rank, axis);
  Shape shape(rank, 1);
  shape[(axis + rank) % rank] = vector.count();
  return Reshape(vector, std::move(shape));
}

}  // namespace tonnage::graph
