#pragma once

#include <string>

#include "graph/constant.hpp"
#include "graph/op.hpp"

namespace tonnage::graph {

using ValueId = int;

/// The node of the model file that an op came from, for reports and errors.
struct Layer {
  std::string name;
  std::string type;
};

struct ValueInfo {
  TensorType type;
  std::optional<Constant> constant;  ///< set if neither a node nor the caller provides the value
  bool varying = false;  ///< a small constant that follows from dynamic shapes or read-back values
};

struct Node {
  Op op;
  std::vector<ValueId> inputs, outputs;
  std::shared_ptr<const Layer> layer;  ///< never null
};

/// Core ops at concrete shapes, each after those that it reads. An output may be any value: an
/// input, a constant, or another output again.
struct Graph {
  std::vector<ValueInfo> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs, outputs;
};

}  // namespace tonnage::graph
