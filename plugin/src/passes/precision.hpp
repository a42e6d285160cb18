#pragma once

#include "graph/graph.hpp"

namespace tonnage::plugin {

/// A product that sums no more terms may be a change of coordinates. If its result is stored in
/// f32, so are its operands.
inline constexpr std::int64_t kMostCoordinates = 4;

/// How one value is stored. A graph's output still reaches its port in the declared type.
struct Holding {
  ElementType type = ElementType::f32;
  /// The type has 16 bits by the precision's choice, and not by the model's.
  bool is_narrowed = false;
  /// It is wide because a product's range is about to change or has just changed, so a product
  /// may store it. Other wide values are cheaper to compute from a narrow product.
  bool is_rescaled = false;
};

/// By value.
using Holdings = std::vector<Holding>;

/// The one analysis of what 16 bits may hold. Products give the inference precision, and what is
/// computed from them keeps it, except where it is both delicate and put to a use that would show.
/// It reads each op's PrecisionRule, and samples of a few constants. The graph must not be fused.
Holdings ChooseHoldings(const graph::Graph& graph, ElementType precision);

}  // namespace tonnage::plugin
