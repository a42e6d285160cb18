#pragma once

#include <unordered_map>

#include "passes/graph_index.hpp"

namespace tonnage::plugin {

/// Query i sees the keys from i + first to i + last.
struct Band {
  std::int64_t first = 0, last = 0;
};

/// Proves that masks which the host can compute only hide the keys outside a band. Where a mask
/// compares positions, it computes one row and one column, so long masks cost little.
class BandFinder {
 public:
  /// For a mask [1 or more, 1 or more, queries, keys]. Each query sees a key of the band.
  std::optional<Band> BandOf(const GraphIndex& index, graph::ValueId mask);

 private:
  /// What is known of a value whose last two axes run along the queries and the keys.
  struct Form {
    bool IsDiagonal() const { return is_diagonal || (is_linear && by_query == -by_key); }

    bool is_diagonal = false;  ///< it depends on key - query alone
    bool is_linear = false;    ///< it is a constant plus these times the query and the key
    double by_query = 0, by_key = 0;
  };

  const std::optional<graph::Constant>& ContentsOf(const GraphIndex& index, ValueId value,
                                                   int depth);
  Form FormOf(const GraphIndex& index, ValueId value);
  Form FormByOperands(const GraphIndex& index, const Node& node);
  static Form FormByReading(const graph::Constant& contents);

  std::unordered_map<ValueId, std::optional<graph::Constant>> contents_;
  std::unordered_map<ValueId, Form> forms_;
};

}  // namespace tonnage::plugin
