#include "plan/partitioner.hpp"

#include <fmt/core.h>

#include "tonnage/error.hpp"

namespace tonnage::plugin {

Partitioner::Partitioner(const StageCompiler& compiler) : compiler_(compiler) {
  obstacle_ = FindObstacle();
  if (!obstacle_.empty()) batch_ = 0;
}

std::string Partitioner::FindObstacle() {
  const graph::Model& model = compiler_.model();
  if (!model.variables.empty()) return "the model has state";
  graph::TraceInputs inputs;
  for (const graph::Port& port : model.inputs) {
    if (!IsStatic(port)) return fmt::format("the input '{}' has a dynamic shape", port.name);
    inputs.inputs.push_back(ToShape(port.shape.value()));
  }
  if (!inputs.inputs.empty() && !inputs.inputs.front().empty()) batch_ = inputs.inputs[0][0];
  if (batch_ <= 1) return "it has only one row";
  whole_ = graph::Trace(model, inputs);
  if (whole_.next) return "the model has control flow, or sizes that come from data";
  return ObstacleToRebatch(whole_.graph);
}

StageNodePtr Partitioner::Compile(std::int64_t rows) const try {
  auto node = compiler_.Partition(whole_, rows);
  return node ? std::make_shared<const StageNode>(std::move(*node)) : nullptr;
} catch (const Unsupported&) {
  return nullptr;
}

std::optional<StageTree> Partitioner::TreeFor(std::int64_t rows) {
  std::vector<StageNodePtr> nodes;
  for (const std::int64_t count : {rows, batch_ % rows}) {
    if (!count) continue;
    const auto [entry, is_new] = compiled_.try_emplace(count);
    if (is_new) entry->second = Compile(count);
    if (!entry->second) return std::nullopt;
    nodes.push_back(entry->second);
  }
  return TreeOf(std::move(nodes));
}

}  // namespace tonnage::plugin
