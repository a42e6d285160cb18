#pragma once

#include <string>

#include "graph/graph.hpp"

namespace tonnage::graph {

/// The op's name, with its attributes in braces: "Concat{axis=1}".
std::string Print(const Op& op);

/// A line for each input, constant and node, and one for the outputs. It reads no large constant.
std::string Print(const Graph& graph);

}  // namespace tonnage::graph
