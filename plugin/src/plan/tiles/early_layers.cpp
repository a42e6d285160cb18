#include "plan/tiles/early_layers.hpp"

#include <numeric>

#include "graph/functions.hpp"
#include "lowering/storage.hpp"
#include "plan/tiles/tile_graph.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin::tiles {
namespace {

using graph::Value;

/// Each part adds its launches to the plan.
constexpr std::int64_t kMostParts = 16;

std::int64_t BatchOf(const graph::Graph& graph) {
  if (graph.inputs.empty()) return 0;
  const Shape& shape = graph.values[graph.inputs[0]].type.shape;
  return shape.empty() ? 0 : shape[0];
}

/// What a node of the traced graph became, once compiled.
struct NodeLoad {
  int steps = 0;
  std::uint64_t live_bytes = 0;  ///< the most in any of them
};

std::vector<NodeLoad> LoadsOf(const WholeGraph& whole, const Stage& compiled) {
  std::unordered_map<const graph::Layer*, int> positions;
  for (int position = 0; position < whole.NodeCount(); ++position) {
    const Node& node = whole.NodeAt(position);
    if (!whole.IsTable(node.outputs[0])) positions.try_emplace(node.layer.get(), position);
  }
  const std::vector<std::uint64_t> live = LiveBytes(compiled);
  std::vector<NodeLoad> loads(whole.NodeCount());
  for (std::size_t step = 0; step < live.size(); ++step) {
    const auto known = positions.find(compiled.steps[step].layer.get());
    if (known == positions.end()) continue;
    NodeLoad& load = loads[known->second];
    load = {load.steps + 1, std::max(load.live_bytes, live[step])};
  }
  return loads;
}

/// By position: the bytes that earlier nodes leave for that node and those after it.
std::vector<double> BytesHandedOn(const WholeGraph& whole, ElementType precision) {
  std::vector<double> bytes(whole.NodeCount() + 1);
  for (int position = 0; position < whole.NodeCount(); ++position) {
    for (const ValueId value : whole.NodeAt(position).outputs) {
      if (whole.IsTable(value) || whole.LastUse(value) < 0) continue;
      const auto& [type, shape] = whole.TypeOf(value);
      const auto size = ByteSize(type == ElementType::f32 ? precision : type, ElementCount(shape));
      bytes[position + 1] += static_cast<double>(size);
      bytes[whole.LastUse(value) + 1] -= static_cast<double>(size);
    }
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  return bytes;
}

/// Where the early layers end, or 0. A share of the peak weighs as much as that share of the steps.
int ChooseBorder(const WholeGraph& whole, const Stage& compiled, double share_of_part,
                 ElementType precision) {
  const std::vector<NodeLoad> loads = LoadsOf(whole, compiled);
  const std::vector<double> handed_on = BytesHandedOn(whole, precision);
  std::vector<double> peak_after(loads.size() + 1);
  for (std::size_t i = loads.size(); i-- > 0;)
    peak_after[i] = std::max(peak_after[i + 1], static_cast<double>(loads[i].live_bytes));

  int border = 0;
  double lowest = 1, peak_before = 0, steps_before = 0;
  for (int position = 1; position < whole.NodeCount(); ++position) {
    peak_before = std::max(peak_before, static_cast<double>(loads[position - 1].live_bytes));
    steps_before += loads[position - 1].steps;
    const double peak =
        std::max(peak_before * share_of_part + handed_on[position], peak_after[position]);
    const double cost =
        peak / peak_after[0] + steps_before / static_cast<double>(compiled.steps.size());
    // The last of equals, so that a product keeps its epilogue.
    if (steps_before == 0 || cost > lowest) continue;
    border = position;
    lowest = cost;
  }
  return border;
}

bool KeepsRowsApart(const Region& region, const Course& rows, std::int64_t batch) {
  const auto mixes = [&](int position) { return MixesPositions(rows.links[position]); };
  const auto leads = [&](ValueId value) {
    const std::optional<Track>& track = rows.tracks[value];
    return track && track->axis == 0 && track->extent == batch &&
           track->inner * batch == region.whole->TypeOf(value).shape[0];
  };
  return region.axes.size() == 1 && std::ranges::none_of(region.nodes, mixes) &&
         std::ranges::all_of(region.sources, leads) && std::ranges::all_of(region.sinks, leads);
}

graph::Graph Spliced(const Region& early, std::int64_t rows) {
  const WholeGraph& whole = *early.whole;
  graph::Builder builder;
  std::unordered_map<ValueId, Value> values;
  for (const ValueId input : whole.graph().inputs)
    values[input] = builder.Input(whole.TypeOf(input));

  const RegionAxis& axis = early.axes[0];
  std::vector<std::vector<Value>> shares(early.sinks.size());
  for (std::int64_t part = 0; part < axis.Count(rows); ++part) {
    builder.SetLayer(early.NodeAt(0).layer);
    std::vector<Value> inputs;
    inputs.reserve(early.sources.size());
    for (const ValueId source : early.sources)
      inputs.push_back(Slice(values.at(source), 0, part * rows, (part + 1) * rows));
    const Stripe stripe = early.StripeAt(axis, rows, part);
    const std::vector<Value> made = builder.Replay(TileGraph(early, {{&axis, &stripe}}), inputs);
    for (std::size_t i = 0; i < made.size(); ++i) shares[i].push_back(made[i]);
  }
  for (std::size_t i = 0; i < shares.size(); ++i) values[early.sinks[i]] = Concat(shares[i], 0);

  const auto values_of = [&](const std::vector<ValueId>& ids) {
    std::vector<Value> found;
    found.reserve(ids.size());
    for (const ValueId id : ids) found.push_back(values.at(id));
    return found;
  };
  const Region rest(whole, {}, early.end, whole.NodeCount());
  const std::vector<Value> made = builder.Replay(TileGraph(rest, {}), values_of(rest.sources));
  for (std::size_t i = 0; i < made.size(); ++i) values[rest.sinks[i]] = made[i];
  return builder.Finish(values_of(whole.graph().outputs));
}

}  // namespace

bool MayHaveLargeBatch(const graph::Graph& graph, const CompileOptions& options) {
  // A peak is rarely more than this many of the largest tensor.
  constexpr std::uint64_t kMostAtOnce = 8;
  return options.batch_part_bytes && BatchOf(graph) > 1 &&
         std::ranges::any_of(graph.values, [&](const graph::ValueInfo& value) {
           return !value.constant && value.type.Bytes() > options.batch_part_bytes / kMostAtOnce;
         });
}

std::int64_t PartsNeeded(const Stage& compiled, const CompileOptions& options) {
  return std::min(CeilDiv(compiled.arena_lower_bound, options.batch_part_bytes), kMostParts);
}

std::optional<graph::Graph> WithEarlyLayersInParts(const graph::Graph& graph, const Stage& compiled,
                                                   ElementType precision, std::int64_t parts) {
  const std::int64_t batch = BatchOf(graph);
  if (batch < 2 || parts < 2) return std::nullopt;
  const std::int64_t rows = CeilDiv(batch, parts);

  const WholeGraph whole(graph, IdentityOrder(static_cast<int>(graph.inputs.size())),
                         IdentityOrder(static_cast<int>(graph.outputs.size())));
  const int border = ChooseBorder(whole, compiled, static_cast<double>(rows) / batch, precision);
  if (border == 0) return std::nullopt;
  std::vector<ValueId> seeds = graph.inputs;
  std::erase_if(seeds, [&](ValueId input) {
    return whole.TypeOf(input).Rank() == 0 || whole.TypeOf(input).shape[0] != batch;
  });
  const Course course = Follow(whole, seeds, 0);
  const Region early(whole, std::span(&course, 1), 0, border);
  if (!KeepsRowsApart(early, course, batch)) return std::nullopt;
  return Spliced(early, rows);
}

}  // namespace tonnage::plugin::tiles
