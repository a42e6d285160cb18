#include "plan/partitioner.hpp"

#include <fmt/core.h>

#include "plan/explore.hpp"
#include "plan/tiles/statistics.hpp"
#include "plan/tiles/tiling_builder.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

std::vector<int> IndicesOf(const std::vector<graph::Binding>& bindings) {
  std::vector<int> indices;
  indices.reserve(bindings.size());
  for (const graph::Binding& binding : bindings) indices.push_back(binding.index);
  return indices;
}

/// Empty if a model of its kind can be cut.
std::string ObstacleIn(const StageCompiler& compiler) {
  if (compiler.decoder()) return "it has a cache for MAX_CONTEXT";
  return compiler.model().variables.empty() ? "" : "the model has state";
}

}  // namespace

Partitioner::Partitioner(const StageCompiler& compiler, const Settings& settings)
    : compiler_(compiler) {
  Refuse(ObstacleIn(compiler));
  if (!obstacle_.empty()) return;
  const graph::Model& model = compiler.model();
  const auto is_static = [](const graph::Port& port) { return IsStatic(port); };
  const auto unbounded = std::ranges::find_if_not(model.inputs, IsBounded);
  if (std::ranges::all_of(model.inputs, is_static) || !settings.data_shapes.empty()) {
    Trace(GivenInputs(model, settings.data_shapes));
  } else if (unbounded != model.inputs.end()) {
    Refuse(
        fmt::format("the input '{}' has a dynamic shape with no bound, which is split only once "
                    "an inference gives it",
                    unbounded->name));
  } else if (const std::optional<graph::TraceInputs> largest = graph::GuessInputs(model)) {
    Trace(*largest);
  } else {
    Refuse("no shape was found that the model can take");
  }
}

Partitioner::Partitioner(const StageCompiler& compiler, const graph::TraceInputs& inputs)
    : compiler_(compiler) {
  Refuse(ObstacleIn(compiler));
  if (obstacle_.empty()) Trace(inputs);
}

void Partitioner::Trace(const graph::TraceInputs& inputs) {
  shapes_ = inputs.inputs;
  key_ = StageCompiler::RootKey(inputs);
  graph::Segment segment = graph::Trace(compiler_.model(), inputs);
  if (segment.next) return Refuse("the model has control flow, or sizes that come from data");
  whole_.emplace(std::move(segment.graph), IndicesOf(segment.inputs), IndicesOf(segment.outputs));
  obstacle_ = FindObstacle();
  if (!obstacle_.empty()) rows_.reset();
  batch_ = rows_ ? shapes_.front().front() : 0;
  region_.emplace(*whole_, std::span(rows_ ? &*rows_ : nullptr, rows_ ? 1 : 0), 0,
                  whole_->NodeCount());
}

std::string Partitioner::FindObstacle() {
  const graph::Graph& graph = whole_->graph();
  const std::int64_t batch = shapes_.empty() || shapes_[0].empty() ? 0 : shapes_[0][0];
  if (batch <= 1 || graph.inputs.empty()) return "it has only one row";
  const auto leads = [&](const Shape& shape) { return !shape.empty() && shape[0] == batch; };
  if (!std::ranges::all_of(shapes_, leads)) return "its inputs differ in their first extents";

  const tiles::Course& rows = rows_.emplace(tiles::Follow(*whole_, graph.inputs, 0));
  for (int position = 0; position < whole_->NodeCount(); ++position) {
    if (MixesPositions(rows.links[position]))
      return tiles::NameOf(whole_->NodeAt(position)) + " may mix its rows";
  }
  const auto is_rows = [&](ValueId value) {
    return leads(whole_->TypeOf(value).shape) && rows.tracks[value] == tiles::Track{0, 1, batch};
  };
  return !graph.outputs.empty() && std::ranges::all_of(graph.outputs, is_rows)
             ? ""
             : "an output does not have the batch as its first axis";
}

TilingPtr Partitioner::TilingFor(std::int64_t rows, int buffers, int early_parts) try {
  if (!region_) return nullptr;
  tiles::TilingBuilder builder(
      tiles_.try_emplace(early_parts, compiler_, key_, early_parts).first->second,
      {.input_shapes = shapes_, .batch = rows ? batch_ : 0, .rows = rows, .buffers = buffers});
  builder.Add(*region_, Divide(*region_, rows ? tiles::Grid{rows} : tiles::Grid()));
  return std::move(builder).Finish();
} catch (const Unsupported&) {
  return nullptr;
}

std::unique_ptr<tiles::WholeGraph> Partitioner::ImageGraph() const {
  if (!region_) return nullptr;
  graph::Graph graph = whole_->graph();
  std::vector<ValueId> inputs = graph.inputs, outputs = graph.outputs;
  if (batch_) {
    const tiles::Stripe row = region_->StripeAt(region_->axes[0], 1, 0);
    graph = tiles::TileGraph(*region_, {{region_->axes.data(), &row}});
    inputs = region_->sources;
    outputs = region_->sinks;
  }
  for (ValueId& input : inputs) input = whole_->InputPort(input).value();
  for (ValueId& output : outputs) output = whole_->OutputPort(output).value();
  return std::make_unique<tiles::WholeGraph>(tiles::ExposeStatistics(std::move(graph)), inputs,
                                             outputs);
}

Tiling Partitioner::ImageTiling(int buffers) const {
  return {.input_shapes = shapes_,
          .batch = batch_,
          .rows = batch_ ? 1 : 0,
          .repeats = std::max<std::int64_t>(batch_, 1),
          .buffers = buffers};
}

}  // namespace tonnage::plugin
