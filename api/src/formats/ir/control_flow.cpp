// Rewrites If, Loop and TensorIterator to the core dialect. What the port maps of a loop do besides
// is left to small nodes of their own, whose translators are in translators/loops.cpp.

#include <algorithm>

#include "formats/ir/importer.hpp"
#include "graph/check.hpp"

namespace tonnage::ir {
namespace {

using namespace graph;

TensorId Find(const TensorsById& tensors, std::int64_t layer) {
  const auto found = tensors.find(layer);
  Require(found != tensors.end(), "A port map names layer {}, which is not one that it may", layer);
  return found->second;
}

std::int64_t InternalLayer(Xml entry) { return IntAttribute(entry, "internal_layer_id"); }

std::int64_t ExternalPort(Xml entry) { return IntAttribute(entry, "external_port_id"); }

TensorId ExternalInput(const SourceNode& node, Xml entry) {
  const std::int64_t index = ExternalPort(entry);
  Require(index >= 0 && index < node.inputs.size(), "'{}' has no input {}", node.name, index);
  return node.inputs[index];
}

// Writers disagree on whether these ids count from 0 or follow the inputs', but not on their order.
std::vector<Xml> OutputEntries(Xml port_map, const SourceNode& node) {
  std::vector<Xml> entries;
  for (const Xml entry : port_map.children("output")) {
    if (ExternalPort(entry) >= 0) entries.push_back(entry);
  }
  std::ranges::stable_sort(entries, {}, ExternalPort);
  Require(entries.size() == node.outputs.size(), "The port map of '{}' has {} outputs, not {}",
          node.name, entries.size(), node.outputs.size());
  return entries;
}

}  // namespace

void Importer::ReadIf(Xml layer, SourceNode& node) {
  for (const std::string branch : {"then", "else"}) {
    const Xml port_map = layer.child((branch + "_port_map").c_str());
    TensorsById arguments;
    for (const Xml entry : port_map.children("input")) {
      arguments[InternalLayer(entry)] = ExternalInput(node, entry);
    }
    Body body;
    const auto results = ReadGraph(layer.child((branch + "_body").c_str()), &arguments, body.nodes);
    for (const Xml entry : OutputEntries(port_map, node)) {
      body.outputs.push_back(Find(results, InternalLayer(entry)));
    }
    node.bodies.push_back(std::move(body));
  }
  node.dialect = Dialect::kCore;
  node.type = "If";
  node.inputs.resize(1, kNoTensor);
}

class Importer::LoopRewriter {
 public:
  LoopRewriter(Importer& importer, const LayerEntry& layer, SourceNode source, Nodes& nodes)
      : importer_(importer),
        layer_(layer),
        port_map_(layer.xml.child("port_map")),
        source_(std::move(source)),
        nodes_(nodes) {}

  void Rewrite() {
    loop_.inputs = {kNoTensor, kNoTensor};
    body_.inputs = {importer_.NewTensor(), importer_.NewTensor()};
    body_.outputs = {body_.inputs[1]};
    if (layer_.kind == "loop") {
      Require(source_.inputs.size() >= 2, "'{}' lacks a trip count or a condition", source_.name);
      loop_.inputs = {AddHelper(nodes_, "Loop.TripCount", {source_.inputs[0]}), source_.inputs[1]};
    }
    for (const Xml entry : port_map_.children("input")) BindInput(entry);
    Require(loop_.inputs[0] != kNoTensor, "'{}' has no input to iterate over", source_.name);
    const std::vector<Xml> back_edges = BindBackEdges();

    results_ = importer_.ReadGraph(layer_.xml.child("body"), &arguments_, body_.nodes);
    for (const Xml edge : back_edges) {
      body_.outputs.push_back(Find(results_, IntAttribute(edge, "from-layer")));
    }
    const Xml condition = port_map_.find_child_by_attribute("purpose", "execution_condition");
    if (condition) body_.outputs[0] = Find(results_, InternalLayer(condition));
    BindOutputs();
  }

 private:
  TensorId AddHelper(Nodes& nodes, const char* type, std::vector<TensorId> inputs,
                     Xml attributes = {}) {
    SourceNode& node = nodes.emplace_back(SourceNode{source_.name, Dialect::kIr, type, 1});
    CopyAttributes(attributes, node);
    node.inputs = std::move(inputs);
    node.outputs = {importer_.NewTensor()};
    return node.outputs[0];
  }

  void BindInput(Xml entry) {
    TensorId& argument = arguments_[InternalLayer(entry)];
    if (entry.attribute("purpose").value() == std::string_view("current_iteration")) {
      const Xml parameter = layer_.xml.child("body").child("layers").find_child_by_attribute(
          "id", entry.attribute("internal_layer_id").value());
      argument =
          AddHelper(body_.nodes, "Loop.Iteration", {body_.inputs[0]}, parameter.child("data"));
      return;
    }
    argument = ExternalInput(source_, entry);
    if (!entry.attribute("axis")) return;
    loop_.inputs[0] = AddHelper(nodes_, "Loop.PartCount", {argument, loop_.inputs[0]}, entry);
    argument = AddHelper(body_.nodes, "Loop.Part", {argument, body_.inputs[0]}, entry);
  }

  std::vector<Xml> BindBackEdges() {
    std::vector<Xml> edges;
    for (const Xml edge : layer_.xml.child("back_edges").children("edge")) {
      const std::int64_t parameter = IntAttribute(edge, "to-layer");
      const TensorId first = Find(arguments_, parameter);
      first_values_[IntAttribute(edge, "from-layer")] = first;
      arguments_[parameter] = importer_.NewTensor();
      Carry(first, arguments_[parameter], kNoTensor);
      edges.push_back(edge);
    }
    return edges;
  }

  void Carry(TensorId first, TensorId inside, TensorId last) {
    loop_.inputs.push_back(first);
    body_.inputs.push_back(inside);
    loop_.outputs.push_back(last);
  }

  // What an output is if the loop never runs.
  TensorId FirstValue(std::int64_t result, Xml port) {
    if (first_values_.contains(result)) return first_values_[result];
    const auto type = FindType(port.attribute("precision").value()).value_or(ElementType::f32);
    return importer_.NewTensor({{}, Constant::FromBytes({type, {0}}, {})});
  }

  void BindOutputs() {
    const std::vector<Xml> entries = OutputEntries(port_map_, source_);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (entries[i].attribute("axis")) continue;
      const std::int64_t result = InternalLayer(entries[i]);
      Carry(FirstValue(result, layer_.outputs[i]), kNoTensor, source_.outputs[i]);
      body_.outputs.push_back(Find(results_, result));
    }
    Nodes joins;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (!entries[i].attribute("axis")) continue;
      body_.outputs.push_back(Find(results_, InternalLayer(entries[i])));
      loop_.outputs.push_back(importer_.NewTensor());
      AddHelper(joins, "Loop.Join", {loop_.outputs.back()}, entries[i]);
      joins.back().outputs = {source_.outputs[i]};
    }
    loop_.bodies.push_back(std::move(body_));
    nodes_.push_back(std::move(loop_));
    nodes_.insert(nodes_.end(), joins.begin(), joins.end());
  }

  Importer& importer_;
  const LayerEntry& layer_;
  Xml port_map_;
  SourceNode source_;
  Nodes& nodes_;

  SourceNode loop_{source_.name, Dialect::kCore, "Loop"};
  Body body_;
  TensorsById arguments_, results_, first_values_;
};

void Importer::ReadLoop(const LayerEntry& layer, SourceNode node, Nodes& nodes) {
  LoopRewriter(*this, layer, std::move(node), nodes).Rewrite();
}

}  // namespace tonnage::ir
