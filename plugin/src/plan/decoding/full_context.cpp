#include "plan/decoding/full_context.hpp"

#include <fmt/core.h>

#include <set>

#include "plan/envelope.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

using Variables = std::vector<std::optional<Shape>>;

/// The variables after one inference. Empty if it is not one segment, or invalid.
Variables After(const graph::Model& model, const graph::TraceInputs& inputs) try {
  const graph::Segment segment = graph::Trace(model, inputs);
  Variables variables;
  for (std::size_t i = model.outputs.size(); !segment.next && i < segment.outputs.size(); ++i)
    variables.emplace_back(segment.graph.values[segment.graph.outputs[i]].type.shape);
  return variables;
} catch (const InvalidModel&) {
  return {};
}

/// `second`, with `length` on each axis on which it has grown since `first`.
Variables AtLength(const Variables& first, Variables second, std::int64_t length) {
  for (std::size_t i = 0; i < second.size(); ++i) {
    const Shape before = first[i].value_or(Shape());
    Shape after = second[i].value_or(Shape());
    for (std::size_t axis = 0; axis < std::min(before.size(), after.size()); ++axis) {
      if (after[axis] > before[axis]) after[axis] = length;
    }
    second[i] = std::move(after);
  }
  return second;
}

/// The inputs of the inference that fills the longest bound, which goes to `context`.
std::optional<graph::TraceInputs> LastInference(const graph::Model& model, std::int64_t& context) {
  graph::TraceInputs inputs;
  std::set<std::int64_t, std::greater<>> bounds;
  for (const graph::Port& port : model.inputs) {
    Shape& shape = inputs.inputs.emplace_back();
    for (const Dimension& extent : port.shape.value_or(PartialShape())) {
      shape.push_back(extent.max);
      if (!extent.IsStatic()) bounds.insert(extent.max);
    }
  }
  if (bounds.empty()) return std::nullopt;
  context = *bounds.begin();
  bounds.erase(context);
  bounds.insert(1);
  inputs.variables.resize(model.variables.size());
  const Variables first = After(model, inputs);
  const Variables second = first.empty() ? first : After(model, {inputs.inputs, first});
  if (second.empty() || second == first) return std::nullopt;
  for (const std::int64_t tokens : bounds) {
    inputs.variables = AtLength(first, second, context - tokens);
    if (After(model, inputs) == AtLength(first, second, context)) return inputs;
  }
  return std::nullopt;
}

}  // namespace

std::optional<NetworkPlan> AtFullContext(const NetworkPlan& plan) {
  const graph::Model& model = plan.compiler.model();
  if (model.variables.empty() || plan.compiler.decoder() || plan.tree.unbounded.empty() ||
      !std::ranges::all_of(model.inputs, IsBounded))
    return std::nullopt;
  std::int64_t context = 0;
  const auto inputs = LastInference(model, context);
  if (!inputs) return std::nullopt;

  StageTree tree = plan.tree;
  const Envelope loaded(tree.nodes);
  tree.probes.push_back(std::make_shared<const StageNode>(
      loaded.AfterLoading(plan.compiler).WithoutDump().Root(*inputs)));
  tree.notes.push_back(fmt::format(
      "Its state grows with each inference, and is counted at {} tokens, the longest bound of an "
      "input. With MAX_CONTEXT, a key-value cache is held once and the estimate is exact",
      context));
  NetworkPlan full(plan.compiler, plan.settings, std::move(tree), plan.arrangement);
  full.adaptations = plan.adaptations;
  // A request has two buffers for a state, and a third while that grows.
  for (runtime::Block& state : full.states) state = StateBlock(full.device(), state.size() * 3 / 2);
  return full;
}

}  // namespace tonnage::plugin
