#pragma once

#include "graph/model.hpp"

namespace tonnage::onnx {

/// Puts each node after those that it or its bodies read, and keeps the order if it is so already.
/// The format asks for such an order, but converters to f16 and other tools break it. Throws
/// InvalidModel on a cycle.
void SortNodes(std::vector<graph::SourceNode>& nodes);

}  // namespace tonnage::onnx
