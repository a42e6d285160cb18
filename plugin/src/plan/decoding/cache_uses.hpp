#pragma once

#include "graph/ops/attention.hpp"
#include "passes/graph_index.hpp"
#include "plan/decoding/open_model.hpp"

namespace tonnage::plugin {

/// What an attention appends to one of the open model's caches.
struct Appended {
  int cache = 0;
  ValueId entries = -1;  ///< laid out as the model declares the cache
  graph::Axes order;     ///< from that to [batch, heads, tokens, size]
};

/// An attention whose keys and values are the past ones and the new ones.
struct CacheUse {
  const Node* node = nullptr;
  Appended keys, values;
  std::vector<ValueId> mask_terms;  ///< whose sum is its mask
};

/// In the graph's order. Throws Unsupported for a cache that no such attention reads.
std::vector<CacheUse> FindCacheUses(const OpenModel& open, const GraphIndex& index);

/// What stands for an attention's mask, where that is proved to follow from positions.
struct MaskRule {
  std::vector<bool> replaced;  ///< by term
  bool causal = false;
  std::int64_t keys_before = -1;
  bool hides_padding = false;
  /// Whether each row has its own start, which does not count its padding.
  bool skips_padding = false;
  /// Whether no query sees a later key, by this rule or by the terms that stay.
  bool hides_future = false;
};

/// A CacheUse, cut off from the past. Inputs: the queries, the new keys and values, the cosines
/// and sines if it rotates, and then the terms of the mask that stay.
struct DetachedAttention {
  static constexpr std::string_view kName = "DetachedAttention";
  int FirstTerm() const { return attention.rotation.features > 0 ? 5 : 3; }
  std::string Attributes() const;
  graph::TensorTypes Infer(const graph::TensorTypes&) const { return {result}; }

  graph::ops::Attention attention;
  Appended keys, values;
  MaskRule rule;
  graph::TensorType result;
};

/// Makes each use a DetachedAttention, and drops the caches from the outputs with all that served
/// only them or the replaced masks. Throws Unsupported if anything else still reads the past.
void Detach(const OpenModel& open, const std::vector<MaskRule>& rules, graph::Segment& segment);

/// Marks every value that a marked one is computed from.
void MarkAncestors(const graph::Graph& graph, std::vector<bool>& marked);

}  // namespace tonnage::plugin
