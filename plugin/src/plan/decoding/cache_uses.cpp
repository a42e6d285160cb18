#include "plan/decoding/cache_uses.hpp"

#include <fmt/core.h>

#include "stage/tensor.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using enum ops::Attention::Operand;

constexpr int kMostMaskTerms = 4;

class UseFinder {
 public:
  UseFinder(const OpenModel& open, const GraphIndex& index) : open_(open), index_(index) {}

  std::vector<CacheUse> Run() const {
    std::vector<CacheUse> uses;
    std::vector<bool> is_used(open_.caches.size());
    for (const Node& node : index_.graph().nodes) {
      const auto* attention = node.op.As<ops::Attention>();
      if (!attention) continue;
      const auto keys = Match(node, kKeys, kKeyCache);
      const auto values = Match(node, kValues, kValueCache);
      if (!keys || !values) continue;
      CacheUse& use = uses.emplace_back(CacheUse{&node, *keys, *values});
      if (attention->has_mask) AddTerms(node.inputs[attention->PositionOf(kMask)], use.mask_terms);
      is_used[keys->cache] = is_used[values->cache] = true;
    }
    for (int cache = 0; cache < std::ssize(is_used); ++cache) {
      if (!is_used[cache]) RefuseUnused(cache);
    }
    return uses;
  }

 private:
  ValueId Unconverted(ValueId value) const {
    while (const Node* node = index_.MadeBy(Function::kConvert, value)) {
      if (!IsFloat(index_.Info(node->inputs[0]).type.type)) break;
      value = node->inputs[0];
    }
    return value;
  }

  ValueId Present(int cache) const { return index_.graph().outputs[open_.OutputCount() + cache]; }

  std::optional<int> CacheBetween(ValueId past, ValueId present) const {
    for (int cache = 0; cache < std::ssize(open_.caches); ++cache) {
      if (index_.graph().inputs[open_.InputCount() + cache] == Unconverted(past) &&
          Unconverted(Present(cache)) == present)
        return cache;
    }
    return std::nullopt;
  }

  std::optional<Appended> Match(const Node& node, ops::Attention::Operand entries,
                                ops::Attention::Operand past) const {
    const auto& attention = *node.op.As<ops::Attention>();
    graph::Axes order = IdentityOrder(4);
    if (attention.cache == ops::Attention::Cache::kCopied) {
      const auto cache =
          CacheBetween(node.inputs[attention.PositionOf(past)], node.outputs[entries]);
      return cache ? std::optional(Appended{*cache, node.inputs[entries], order}) : std::nullopt;
    }
    ValueId all = Unconverted(node.inputs[entries]);
    while (const Node* transpose = index_.MadeBy<ops::Transpose>(all)) {
      for (int& axis : order) axis = transpose->op.As<ops::Transpose>()->order[axis];
      all = Unconverted(transpose->inputs[0]);
    }
    const Node* concat = index_.MadeBy<ops::Concat>(all);
    if (!concat || concat->inputs.size() != 2 || order[0] != 0 ||
        concat->op.As<ops::Concat>()->axis != order[2])
      return std::nullopt;
    const auto cache = CacheBetween(concat->inputs[0], all);
    return cache ? std::optional(Appended{*cache, concat->inputs[1], order}) : std::nullopt;
  }

  void AddTerms(ValueId mask, std::vector<ValueId>& terms, int most = kMostMaskTerms) const {
    const Node* sum = most > 1 ? index_.MadeBy(Function::kAdd, mask) : nullptr;
    if (!sum) return terms.push_back(mask);
    for (const ValueId term : sum->inputs) AddTerms(term, terms, most / 2);
  }

  [[noreturn]] void RefuseUnused(int cache) const {
    const GrowingTensor& growing = open_.caches[cache];
    const Node* reader = nullptr;
    for (ValueId value = Unconverted(Present(cache)); !index_.Readers(value).empty();) {
      reader = index_.Readers(value)[0];
      const graph::Op& op = reader->op;
      if (!op.As<ops::Reshape>() && !op.As<ops::Expand>() && !op.As<ops::Transpose>()) break;
      value = reader->outputs[0];
    }
    if (!reader) {
      RefuseCache(growing.grower,
                  fmt::format("extends '{}', which no attention reads", growing.past.name));
    }
    RefuseCache(*reader->layer,
                fmt::format("reads '{}', which '{}' extends, in another way than as the keys or "
                            "the values of attention",
                            growing.past.name, growing.grower.name));
  }

  const OpenModel& open_;
  const GraphIndex& index_;
};

Node Detached(const GraphIndex& index, const CacheUse& use, const MaskRule& rule) {
  const Node& node = *use.node;
  ops::Attention attention = *node.op.As<ops::Attention>();
  const std::int64_t past =
      index.ShapeOf(node.inputs[kKeys])[2] - index.ShapeOf(node.inputs[kQueries])[2];
  if (attention.cache == ops::Attention::Cache::kNone && attention.offset != past &&
      (attention.causal || attention.keys_before >= 0))
    RefuseCache(*node.layer, "counts its queries' positions from the start of the cache");
  if (use.mask_terms.size() != rule.replaced.size())
    RefuseCache(*node.layer, "has another kind of mask at some lengths");
  std::vector<ValueId> inputs = {node.inputs[kQueries], use.keys.entries, use.values.entries};
  if (attention.rotation.features > 0) {
    for (const auto table : {kCos, kSin})
      inputs.push_back(node.inputs[attention.PositionOf(table)]);
  }
  for (std::size_t i = 0; i < use.mask_terms.size(); ++i) {
    if (!rule.replaced[i]) inputs.push_back(use.mask_terms[i]);
  }
  attention.offset = attention.capacity = 0;
  const ValueId result = node.outputs[0];
  return {DetachedAttention{attention, use.keys, use.values, rule, index.Info(result).type},
          std::move(inputs),
          {result},
          node.layer};
}

}  // namespace

std::string DetachedAttention::Attributes() const {
  return fmt::format("{} caches={},{}", attention.Attributes(), keys.cache, values.cache);
}

std::vector<CacheUse> FindCacheUses(const OpenModel& open, const GraphIndex& index) {
  return UseFinder(open, index).Run();
}

void Detach(const OpenModel& open, const std::vector<MaskRule>& rules, graph::Segment& segment) {
  graph::Graph& graph = segment.graph;
  std::vector<bool> is_past(graph.values.size());
  {
    const GraphIndex index(graph);
    const std::vector<CacheUse> uses = FindCacheUses(open, index);
    if (uses.size() != rules.size())
      RefuseCache(*uses.back().node->layer, "does not read the cache at every length");
    for (std::size_t i = 0; i < uses.size(); ++i) {
      for (const ValueId present : std::span(uses[i].node->outputs).subspan(1))
        is_past[present] = true;
      graph.nodes[index.PositionOf(uses[i].node)] = Detached(index, uses[i], rules[i]);
    }
  }
  const auto drop_caches = [&](auto& outputs) {
    const auto first = outputs.begin() + open.OutputCount();
    outputs.erase(first, first + std::ssize(open.caches));
  };
  drop_caches(graph.outputs);
  drop_caches(segment.outputs);

  std::vector<bool> needed(graph.values.size());
  for (const ValueId output : graph.outputs) needed[output] = true;
  MarkAncestors(graph, needed);
  std::erase_if(graph.nodes, [&](const Node& node) {
    return std::ranges::none_of(node.outputs, [&](ValueId value) -> bool { return needed[value]; });
  });
  for (std::size_t i = 0; i < open.caches.size(); ++i)
    is_past[graph.inputs[open.InputCount() + i]] = true;
  const auto reads_past = [&](ValueId value) -> bool { return is_past[value]; };
  for (const Node& node : graph.nodes) {
    if (std::ranges::any_of(node.inputs, reads_past))
      RefuseCache(*node.layer, "gives the cache to something other than its attention");
  }
  if (std::ranges::any_of(graph.outputs, reads_past))
    RefuseCache(open.caches[0].grower, "extends a cache that another output shows");
}

void MarkAncestors(const graph::Graph& graph, std::vector<bool>& marked) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId value) -> bool { return marked[value]; }))
      continue;
    for (const ValueId input : node->inputs) marked[input] = true;
  }
}

}  // namespace tonnage::plugin
