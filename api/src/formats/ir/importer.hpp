#pragma once

#include "formats/ir/reader.hpp"
#include "formats/ir/xml.hpp"

namespace tonnage::ir {

using graph::SourceNode;
using graph::TensorId;
using Nodes = std::vector<SourceNode>;

/// Tensors by the id of a Parameter or a Result.
using TensorsById = std::map<std::int64_t, TensorId>;

/// Turns the layers of a file into nodes. control_flow.cpp has the parts for bodies.
class Importer {
 public:
  explicit Importer(const OpenWeights& open_weights) : open_weights_(open_weights) {}

  graph::Model Import(Xml net);

 private:
  class LoopRewriter;

  /// Appends the nodes of a net, or of a body whose Parameters are `arguments`. Gives the Results.
  TensorsById ReadGraph(Xml graph, const TensorsById* arguments, Nodes& nodes);
  void ReadLayer(const LayerEntry& layer, SourceNode node, Nodes& nodes);
  void ReadConstant(const LayerEntry& layer, SourceNode node, Nodes& nodes);
  graph::Constant CutFromWeights(Xml data, const graph::TensorType& type);
  void DeclareInput(const LayerEntry& layer, TensorId tensor);
  void DeclareOutput(const LayerEntry& result, const LayerEntry& producer, TensorId tensor);
  void BindVariable(const LayerEntry& layer, SourceNode& node);
  void ReadIf(Xml layer, SourceNode& node);
  void ReadLoop(const LayerEntry& layer, SourceNode node, Nodes& nodes);
  TensorId NewTensor(graph::SourceTensor tensor = {});

  const OpenWeights& open_weights_;
  std::optional<MappedFile> weights_;
  graph::Model model_;
  std::vector<graph::SourceTensor> tensors_;
  std::map<std::string, int> variables_;
  int depth_ = 0;
};

/// The attributes of an element, as text.
void CopyAttributes(Xml element, SourceNode& node);

}  // namespace tonnage::ir
