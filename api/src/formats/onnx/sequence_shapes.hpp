#pragma once

#include "graph/model.hpp"

namespace tonnage::onnx {

/// The core has only tensors, so a sequence becomes two: a vector of all its elements, and a list
/// of their shapes. This adds the second wherever the first goes: as the last input and the last
/// output of the sequence ops, and through If and Loop.
void AddSequenceShapes(graph::Body& main, std::vector<graph::SourceTensor>& tensors);

}  // namespace tonnage::onnx
