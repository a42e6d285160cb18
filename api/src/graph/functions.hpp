#pragma once

#include "graph/builder.hpp"

/// Tensor arithmetic in NumPy's manner, on which decompositions are written. Axes may be negative.
namespace tonnage::graph {

using ops::Function;
using ops::Reduction;
using Ints = std::vector<std::int64_t>;

/// The op's first output. The builder is that of the first input.
Value Emit(const Op& op, const std::vector<Value>& inputs);

/// A value, or a number that takes the type of the other operands.
struct Operand {
  Operand(Value tensor) : value(tensor) {}
  Operand(double scalar) : number(scalar), is_number(true) {}
  Value value;
  double number = 0;
  bool is_number = false;
};

Value Apply(Function function, Value x);
Value Apply(Function function, Operand a, Operand b);
Value Select(Value condition, Operand if_true, Operand if_false);
Value Convert(Value x, ElementType type);
Value Clamp(Value x, Operand low, Operand high);
inline Value operator+(Operand a, Operand b) { return Apply(Function::kAdd, a, b); }
inline Value operator-(Operand a, Operand b) { return Apply(Function::kSub, a, b); }
inline Value operator*(Operand a, Operand b) { return Apply(Function::kMul, a, b); }
inline Value operator/(Operand a, Operand b) { return Apply(Function::kDiv, a, b); }
inline Value operator-(Value x) { return Apply(Function::kNeg, x); }

/// One extent may be -1.
Value Reshape(Value x, Shape shape);
Value Transpose(Value x, const Ints& order);
Value SwapAxes(Value x, std::int64_t a, std::int64_t b);
Value MoveAxis(Value x, std::int64_t from, std::int64_t to);
Value Squeeze(Value x, const Ints& axes);
Value Unsqueeze(Value x, const Ints& axes);
/// Broadcasts x and `shape` against each other.
Value Expand(Value x, const Shape& shape);
/// Python's x[start:stop:step] on one axis, clamping included.
Value Slice(Value x, std::int64_t axis, std::int64_t start, std::int64_t stop,
            std::int64_t step = 1);
Value Concat(const std::vector<Value>& parts, std::int64_t axis);
/// A negative amount crops.
Value Pad(Value x, const Shape& before, const Shape& after, ops::PadMode mode, Operand fill = 0.0);
Value Gather(Value data, Value indices, std::int64_t axis);
Value Iota(Builder& builder, std::int64_t count);
Value Fill(Builder& builder, const TensorType& type, double value);

/// No axes, no reduction.
Value Reduce(Reduction reduction, Value x, const Ints& axes, bool keep_dims);
Value Softmax(Value x, std::int64_t axis, bool log = false);
/// Over any axes: see ops::Normalize.
Value Normalize(Value x, const Ints& axes, double epsilon, bool centre = true);
/// Takes vectors and unequal ranks too.
Value MatMul(Value a, Value b);
/// Reshapes a vector [c] to broadcast along `axis` of a tensor of rank `rank`.
Value AlongAxis(Value vector, int axis, int rank);

/// Throws InvalidModel if the shapes do not broadcast.
Shape BroadcastShapes(const Shape& a, const Shape& b);

}  // namespace tonnage::graph
