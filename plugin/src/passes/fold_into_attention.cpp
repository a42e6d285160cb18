#include "passes/causal_masks.hpp"
#include "passes/passes.hpp"
#include "passes/rewriter.hpp"
#include "passes/rotary.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using ops::Attention;

/// Heads that a Rotary has made, which some models transpose only afterwards.
struct Rotated {
  const Node* rotary = nullptr;
  graph::Axes order = {0, 1, 2, 3};
};

Rotated MatchRotated(const GraphIndex& index, ValueId heads) {
  Rotated rotated;
  if (const Node* transpose = index.MadeBy<ops::Transpose>(heads)) {
    rotated.order = transpose->op.As<ops::Transpose>()->order;
    heads = transpose->inputs[0];
  }
  if (rotated.order.back() == 3) rotated.rotary = index.MadeBy<Rotary>(heads);
  return rotated;
}

Value FoldRotary(Rewriter& rewriter, const Node& node, Attention op) {
  const Rotated queries = MatchRotated(rewriter, node.inputs[Attention::kQueries]);
  const Rotated keys = MatchRotated(rewriter, node.inputs[Attention::kKeys]);
  if (op.rotation.features > 0 || !queries.rotary || !keys.rotary) return {};
  const std::vector<ValueId>&q = queries.rotary->inputs, &k = keys.rotary->inputs;
  const ops::Rotation& rotation = queries.rotary->op.As<Rotary>()->rotation;
  if (keys.order != queries.order || keys.rotary->op.As<Rotary>()->rotation != rotation ||
      q[1] != k[1] || q[2] != k[2] || rewriter.ShapeOf(q[1])[queries.order[1]] != 1) {
    return {};
  }
  const auto transposed = [&](ValueId value) {
    return Emit(ops::Transpose{queries.order}, {rewriter[value]});
  };
  std::vector<Value> inputs = rewriter.Rewritten(node.inputs);
  inputs[Attention::kQueries] = transposed(q[0]);
  inputs[Attention::kKeys] = transposed(k[0]);
  const std::int64_t tokens = inputs[Attention::kQueries].dim(2);
  for (const ValueId angles : {q[1], q[2]})
    inputs.push_back(Expand(transposed(angles), {tokens, 1}));
  op.rotation = rotation;
  return Emit(op, inputs);
}

Value FoldMask(Rewriter& rewriter, const Node& node, Attention op, BandFinder& finder) {
  if (!op.has_mask || op.causal || op.keys_before >= 0) return {};
  const ValueId mask = node.inputs[Attention::kMask];
  const std::int64_t queries = rewriter.ShapeOf(node.inputs[Attention::kQueries])[2];
  const std::int64_t keys = rewriter.ShapeOf(node.inputs[Attention::kKeys])[2];
  const Shape& shape = rewriter.ShapeOf(mask);
  if (shape.size() != 4 || shape[2] != queries || shape[3] != keys) return {};
  const std::optional<Band> band = finder.BandOf(rewriter, mask);
  if (!band) return {};
  if (band->first > 1 - queries) op.keys_before = band->last - band->first;
  op.causal = band->last < keys - 1 || op.keys_before >= 0;
  op.offset = op.causal ? band->last : 0;
  op.has_mask = false;
  return Emit(op, rewriter.Rewritten({node.inputs.begin(), node.inputs.end() - 1}));
}

}  // namespace

graph::Graph FoldIntoAttention(graph::Graph graph) {
  if (!HasAny<Attention>(graph)) return graph;
  BandFinder finder;
  return Rewriter::Run(std::move(graph), [&](Rewriter& rewriter, const Node& node) {
    const auto* op = node.op.As<Attention>();
    if (!op) return Value();
    return op->cache == Attention::Cache::kNone ? FoldMask(rewriter, node, *op, finder)
                                                : FoldRotary(rewriter, node, *op);
  });
}

}  // namespace tonnage::plugin
