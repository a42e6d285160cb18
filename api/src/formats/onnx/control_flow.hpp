#pragma once

#include "graph/model.hpp"

namespace tonnage::onnx {

/// Appends an If, a Loop or a Scan to `nodes`, said in the core's control flow. Tensors that the
/// rewriting needs are added to `tensors`.
void AppendControlFlow(graph::SourceNode node, std::vector<graph::SourceNode>& nodes,
                       std::vector<graph::SourceTensor>& tensors);

}  // namespace tonnage::onnx
