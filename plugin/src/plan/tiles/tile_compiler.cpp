#include "plan/tiles/tile_compiler.hpp"

#include <fmt/core.h>

#include "base/disk_cache.hpp"
#include "plan/tiles/early_layers.hpp"
#include "plan/tiles/statistics.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin::tiles {
namespace {

template <class Number>
std::string AsKey(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

std::int64_t TotalHeld(const Stripe& stripe) {
  std::int64_t total = 0;
  for (const auto& [value, held] : stripe.held) total += held.size();
  return total;
}

}  // namespace

graph::Graph TileCompiler::InEarlyParts(graph::Graph graph) const {
  if (early_parts_ == 1) return graph;
  const Stage whole = compiler_.WithoutDump().Tile(graph).stage;
  return WithEarlyLayersInParts(graph, whole, compiler_.options().precision, early_parts_)
      .value_or(graph);
}

StageNodePtr TileCompiler::Compiled(const std::string& identity, const WholeGraph& whole,
                                    const std::vector<ValueId>& outputs, int buffers,
                                    const std::function<graph::Graph()>& make_graph) {
  const std::string fingerprint = Fingerprint(fmt::format("{}{}{}", early_parts_, key_, identity));
  std::map<int, StageNodePtr>& known = stages_[fingerprint];
  if (known.contains(buffers)) return known.at(buffers);
  StageNode node = known.empty() ? compiler_.Tile(make_graph()) : *known.begin()->second;
  node.key = fmt::format("t{}{}", buffers, fingerprint);
  node.tile_buffers = buffers;
  node.outputs.clear();
  for (const ValueId output : outputs) {
    const std::optional<int> port = whole.OutputPort(output);
    node.outputs.push_back(
        {port ? graph::Binding::Kind::kPort : graph::Binding::Kind::kCarried, port.value_or(0)});
  }
  return known[buffers] = std::make_shared<const StageNode>(std::move(node));
}

StageNodePtr TileCompiler::Tile(const Region& region, const std::vector<Position>& positions,
                                int buffers) {
  Shape identity = {region.begin, region.end};
  for (const auto& [axis, stripe] : positions) {
    identity.push_back(axis - region.axes.data());
    identity.insert(identity.end(), stripe->signature.begin(), stripe->signature.end());
  }
  return Compiled("tile" + AsKey(identity), *region.whole, region.sinks, buffers,
                  [&] { return InEarlyParts(TileGraph(region, positions)); });
}

std::vector<StageNodePtr> TileCompiler::All(const Region& region,
                                            const std::vector<Division>& divisions, int buffers) {
  std::size_t count = 1;
  for (const Division& division : divisions) count *= division.variants.size();
  std::vector<StageNodePtr> stages;
  stages.reserve(count);
  std::vector<Position> positions(divisions.size());
  for (std::size_t stage = 0; stage < count; ++stage) {
    for (std::size_t i = divisions.size(), rest = stage; i-- > 0;) {
      const std::vector<Stripe>& variants = divisions[i].variants;
      positions[i] = {divisions[i].axis, &variants[rest % variants.size()]};
      rest /= variants.size();
    }
    stages.push_back(Tile(region, positions, buffers));
  }
  return stages;
}

StageNodePtr TileCompiler::Largest(const Region& region, const std::vector<Division>& divisions,
                                   int buffers) {
  std::vector<Position> positions;
  positions.reserve(divisions.size());
  for (const Division& division : divisions)
    positions.push_back(
        {division.axis, &*std::ranges::max_element(division.variants, {}, TotalHeld)});
  return Tile(region, positions, buffers);
}

StageNodePtr TileCompiler::Merge(const WholeGraph& whole, const Node& node,
                                 const std::vector<double>& shares, int buffers) {
  const auto make_graph = [&] {
    graph::Builder builder;
    builder.SetLayer(node.layer);
    const auto& [type, shape] = whole.TypeOf(node.outputs[0]);
    std::vector<graph::Value> parts(node.outputs.size());
    for (graph::Value& part : parts)
      part = builder.Input({PartType(type), {std::ssize(shares), ElementCount(shape)}});
    std::vector<graph::Value> merged = MergeStatistics(node.op, parts, shares);
    for (graph::Value& value : merged) value = Reshape(Convert(value, type), shape);
    return builder.Finish(merged);
  };
  const std::string identity =
      fmt::format("merge {} {}", whole.index().PositionOf(&node), AsKey(shares));
  return Compiled(identity, whole, node.outputs, buffers, make_graph);
}

}  // namespace tonnage::plugin::tiles
