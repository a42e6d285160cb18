// Rules for models with 8- and 4-bit weights.

#include <algorithm>

#include "passes/patterns.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using enum Function;

/// A difference of bytes times this is exact in f16, and a sum of thousands of products with such
/// differences stays within its range.
constexpr double kShrink = 0x1p-14;
constexpr int kLongestWidening = 4;

/// An i32 tensor of bytes, or of differences of bytes, as f32. Absent if it may hold more.
Value BytesAsFloats(Rewriter& rewriter, ValueId value, bool may_subtract = true) {
  if (const auto& constant = rewriter.Info(value).constant) {
    const auto is_byte = [](std::int64_t number) { return number >= -255 && number <= 255; };
    const bool fits =
        constant->type().Count() <= 1 << 14 && std::ranges::all_of(constant->Ints(), is_byte);
    return fits ? Convert(rewriter[value], ElementType::f32) : Value();
  }
  if (const Node* reshape = rewriter.MadeBy<ops::Reshape>(value)) {
    const Node* source = rewriter.Producer(reshape->inputs[0]);
    if (!source || !FunctionOf(*source)) return {};
    const Value x = BytesAsFloats(rewriter, reshape->inputs[0], may_subtract);
    return x ? Emit(reshape->op, {x}) : Value();
  }
  if (const Node* widen = rewriter.MadeBy(kConvert, value)) {
    const Value narrow = rewriter[widen->inputs[0]];
    return BitWidth(narrow.type()) <= 8 ? Convert(narrow, ElementType::f32) : Value();
  }
  const Node* centre = may_subtract ? rewriter.MadeBy(kSub, value) : nullptr;
  if (!centre) return {};
  const Value x = BytesAsFloats(rewriter, centre->inputs[0], false);
  const Value zero = BytesAsFloats(rewriter, centre->inputs[1], false);
  return x && zero ? x - zero : Value();
}

/// An i32 product of bytes, with or without a bias, as f32 times kShrink.
Value ShrunkSums(Rewriter& rewriter, ValueId sums) {
  const Node* add = rewriter.MadeBy(kAdd, sums);
  const Node* product = rewriter.Producer(add ? add->inputs[0] : sums);
  if (!product || rewriter.Info(sums).type.type != ElementType::i32 ||
      (!product->op.As<ops::MatMul>() && !product->op.As<ops::Convolution>())) {
    return {};
  }
  const Value x = BytesAsFloats(rewriter, product->inputs[0]);
  const Value weights = BytesAsFloats(rewriter, product->inputs[1]);
  if (!x || !weights) return {};
  x.builder().SetLayer(product->layer);
  const Value result = Emit(product->op, {x * kShrink, weights});
  return add ? result + Convert(rewriter[add->inputs[1]], ElementType::f32) * kShrink : result;
}

/// Whether the value is a constant, or is computed from constants element by element.
bool IsWidenedConstant(const GraphIndex& index, ValueId value, int steps_left) {
  if (index.IsFixed(value)) return true;
  const Node* node = index.Producer(value);
  return node && FunctionOf(*node) && steps_left > 0 &&
         std::ranges::all_of(node->inputs, [&](ValueId input) {
           return IsWidenedConstant(index, input, steps_left - 1);
         });
}

/// Rows of such a value, which broadcasts to `table`, computed from the rows of its constants.
Value RowsOf(Rewriter& rewriter, ValueId value, const Shape& table, Value indices) {
  if (const Node* node = rewriter.Producer(value)) {
    std::vector<Value> operands;
    for (const ValueId input : node->inputs) {
      operands.push_back(RowsOf(rewriter, input, table, indices));
    }
    return Emit(node->op, operands);
  }
  const Value x = rewriter[value];
  const bool varies_by_row = x.rank() == std::ssize(table) && x.dim(0) == table[0];
  if (varies_by_row) return Gather(x, indices, 0);
  return x.rank() == std::ssize(table) ? Squeeze(x, {0}) : x;
}

}  // namespace

Value MatchScaledIntegerProduct(Rewriter& rewriter, const Node& node) {
  if (FunctionOf(node) != kMul || rewriter.Info(node.outputs[0]).type.type != ElementType::f32) {
    return {};
  }
  for (const int side : {0, 1}) {
    const Node* convert = rewriter.MadeBy(kConvert, node.inputs[side]);
    if (const Value sums = convert ? ShrunkSums(rewriter, convert->inputs[0]) : Value()) {
      return sums * (rewriter[node.inputs[1 - side]] / kShrink);
    }
  }
  return {};
}

Value MatchQuantizedLookup(Rewriter& rewriter, const Node& node) {
  const auto* gather = node.op.As<ops::Gather>();
  if (!gather || gather->axis != 0 || !rewriter.Producer(node.inputs[0]) ||
      !IsWidenedConstant(rewriter, node.inputs[0], kLongestWidening)) {
    return {};
  }
  const Shape& table = rewriter.ShapeOf(node.inputs[0]);
  if (table.size() < 2) return {};
  return RowsOf(rewriter, node.inputs[0], table, rewriter[node.inputs[1]]);
}

}  // namespace tonnage::plugin
