#include "passes/graph_index.hpp"
#include "passes/matrices.hpp"
#include "passes/passes.hpp"
#include "passes/product_ops.hpp"

namespace tonnage::plugin {

graph::Graph TieTables(graph::Graph graph, const CompileOptions& options) {
  const auto fixed = [&](ValueId value) {
    const graph::ValueInfo& info = graph.values[value];
    return info.constant && !info.varying ? &*info.constant : nullptr;
  };
  const auto is_multiplied = [&](const graph::Constant& table) {
    return std::ranges::any_of(graph.nodes, [&](const Node& node) {
      const auto* weights = node.op.As<graph::ops::MatMul>() ? fixed(node.inputs[1]) : nullptr;
      return weights && weights->type().Count() == table.type().Count() &&
             IsMatrix(*weights, options) &&
             RowsOfWeights(*weights, options.precision).Key() ==
                 RowsOfTable(table, options.precision).Key();
    });
  };
  for (Node& node : graph.nodes) {
    const auto* gather = node.op.As<graph::ops::Gather>();
    const auto* table = gather && gather->axis == 0 ? fixed(node.inputs[0]) : nullptr;
    if (table && table->type().Rank() == 2 && is_multiplied(*table)) {
      node.op = Lookup{graph.values[node.outputs[0]].type};
    }
  }
  return graph;
}

}  // namespace tonnage::plugin
