#include "plan/decoding/full_context.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "plan/decoding/open_model.hpp"
#include "plan/decoding/prefill.hpp"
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

/// Gives each cache this many tokens, and as many rows as the inputs may have.
Variables AtLength(const graph::Model& model, const OpenModel& open, Variables variables,
                   std::int64_t rows, std::int64_t length) {
  for (const GrowingTensor& cache : open.caches) {
    const auto port = std::ranges::find(model.variables, cache.past.name, &graph::Port::name);
    if (port == model.variables.end()) continue;
    Shape shape = cache.shape;
    const Dimension declared_rows = cache.past.shape.value_or(PartialShape(1))[0];
    shape[0] = std::clamp(rows, declared_rows.min, declared_rows.max);
    shape[cache.axis] = length;
    variables[port - model.variables.begin()] = std::move(shape);
  }
  return variables;
}

/// The inputs of the inference that fills the longest bound, which goes to `context`.
std::optional<graph::TraceInputs> LastInference(const graph::Model& model,
                                                std::int64_t& context) try {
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
  const OpenModel open = OpenCaches(model);
  const auto guess = graph::GuessInputs(model);
  const Variables first = guess ? After(model, *guess) : Variables();
  if (first.empty() || inputs.inputs[0].empty()) return std::nullopt;
  const std::int64_t rows = inputs.inputs[0][0];
  for (const std::int64_t tokens : bounds) {
    inputs.variables = AtLength(model, open, first, rows, context - tokens);
    if (After(model, inputs) == AtLength(model, open, first, rows, context)) return inputs;
  }
  return std::nullopt;
} catch (const Unsupported&) {
  return std::nullopt;
}

}  // namespace

std::optional<NetworkPlan> AtFullContext(const NetworkPlan& plan) {
  const Prefill* prefill = plan.compiler.prefill();
  const graph::Model& model = prefill ? prefill->model_of_a_chunk : plan.compiler.model();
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
