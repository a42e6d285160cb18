// A residual block that widens its channels has a pointwise convolution on its shortcut too. As two
// launches, the first writes the wide image and the second reads it again.

#include "passes/expression.hpp"
#include "passes/magnitudes.hpp"
#include "passes/passes.hpp"
#include "passes/rewriter.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;

struct Branch {
  const Node* convolution = nullptr;
  std::optional<ValueId> bias;
};

/// A pointwise convolution, and its bias, that only a sum reads.
std::optional<Branch> BranchOf(const GraphIndex& index, ValueId value) {
  Branch branch;
  if (const Node* sum = index.MadeBy(Function::kAdd, value); sum && index.IsReadOnce(value)) {
    if (!index.IsPerColumn(sum->inputs[1], index.ShapeOf(value), 1)) return std::nullopt;
    branch.bias = sum->inputs[1];
    value = sum->inputs[0];
  }
  const Node* node = branch.convolution = index.MadeBy<ops::Convolution>(value);
  if (!node || !index.IsReadOnce(value) || !index.IsFixed(node->inputs[1])) return std::nullopt;
  const graph::Constant& weights = index.Info(node->inputs[1]).constant.value();
  // Weights that need a scale of their own cannot share one.
  const bool can_join = IsPointwise(*node->op.As<ops::Convolution>(), weights.type().shape) &&
                        IsF32OrF16(weights.type().type) && ShiftIntoF16(weights) == 0;
  return can_join ? std::optional(branch) : std::nullopt;
}

/// It changes the weights, which all shapes and tiles share, so it goes by the channels alone.
Value ConvolveTogether(Rewriter& rewriter, const Node& node) {
  constexpr std::int64_t kWholeVectors = 16;
  if (FunctionOf(node) != Function::kAdd) return {};
  const auto first = BranchOf(rewriter, node.inputs[0]),
             second = BranchOf(rewriter, node.inputs[1]);
  if (!first || !second) return {};
  const std::vector<ValueId>&a = first->convolution->inputs, &b = second->convolution->inputs;
  const Shape& shape = rewriter.ShapeOf(node.outputs[0]);
  const std::int64_t of_a = rewriter.ShapeOf(a[0])[1], of_b = rewriter.ShapeOf(b[0])[1];
  // Copying both inputs must cost less than the wide image did.
  if (rewriter.ShapeOf(first->convolution->outputs[0]) != shape ||
      rewriter.ShapeOf(second->convolution->outputs[0]) != shape || 2 * (of_a + of_b) > shape[1] ||
      of_a % kWholeVectors != 0 || of_b % kWholeVectors != 0) {
    return {};
  }
  const Value image = graph::Concat({rewriter[a[0]], rewriter[b[0]]}, 1);
  image.builder().SetLayer(first->convolution->layer);
  const Value sum =
      Emit(first->convolution->op, {image, graph::Concat({rewriter[a[1]], rewriter[b[1]]}, 1)});
  if (first->bias && second->bias) return sum + (rewriter[*first->bias] + rewriter[*second->bias]);
  const std::optional<ValueId> bias = first->bias ? first->bias : second->bias;
  return bias ? sum + rewriter[*bias] : sum;
}

}  // namespace

graph::Graph MergeShortcuts(graph::Graph graph) {
  if (!HasAny<ops::Convolution>(graph)) return graph;
  return Rewriter::Run(std::move(graph), ConvolveTogether);
}

}  // namespace tonnage::plugin
