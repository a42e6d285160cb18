#include "graph/printer.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace tonnage::graph {
namespace {

std::string Declared(const Graph& graph, ValueId value) {
  const TensorType& type = graph.values[value].type;
  return fmt::format("%{}: {}{}", value, ToString(type.type), ToString(type.shape));
}

std::string Named(const std::vector<ValueId>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const ValueId value : values) names.push_back(fmt::format("%{}", value));
  return Join(names);
}

}  // namespace

std::string Print(const Op& op) {
  const std::string attributes = op.Attributes();
  return std::string(op.Name()) + (attributes.empty() ? "" : "{" + attributes + "}");
}

std::string Print(const Graph& graph) {
  std::string text;
  for (const ValueId input : graph.inputs) text += Declared(graph, input) + " = input\n";
  std::vector<bool> is_printed(graph.values.size());
  const auto print_constants = [&](const std::vector<ValueId>& values) {
    for (const ValueId value : values) {
      const std::optional<Constant>& constant = graph.values[value].constant;
      if (!constant || is_printed[value]) continue;
      is_printed[value] = true;
      text += Declared(graph, value) + " = constant";
      if (constant->type().Count() == 1) text += fmt::format(" {:g}", constant->Floats().front());
      text += '\n';
    }
  };
  for (const Node& node : graph.nodes) {
    print_constants(node.inputs);
    std::vector<std::string> results;
    results.reserve(node.outputs.size());
    for (const ValueId output : node.outputs) results.push_back(Declared(graph, output));
    text +=
        fmt::format("{} = {}({})  # {} '{}'\n", Join(results), Print(node.op), Named(node.inputs),
                    Printable(node.layer->type), Printable(node.layer->name));
  }
  print_constants(graph.outputs);
  return text + "return " + Named(graph.outputs) + "\n";
}

}  // namespace tonnage::graph
