#include "plan/decoding/decoder.hpp"

#include <fmt/core.h>

#include <bit>

#include "plan/decoding/masks.hpp"
#include "plan/decoding/step_model.hpp"
#include "plan/stage_tree.hpp"
#include "stage/tensor.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

constexpr std::int64_t kDefaultChunk = 256;

graph::Layer LayerThatSets(const graph::Graph& graph, ValueId value, const OpenModel& open) {
  const Node* maker = GraphIndex(graph).Producer(value);
  return maker ? *maker->layer : open.caches[0].grower;
}

class DecoderPlanner {
 public:
  DecoderPlanner(const graph::Model& model, const Settings& settings) : settings_(settings) {
    decoder_.open = OpenCaches(model);
    decoder_.roles = FindRoles(decoder_.open);
    decoder_.capacity = settings.max_context.value_or(0);
  }

  Decoder Run() && try {
    decoder_.masks = FindMaskRules(open(), roles(), decoder_.capacity);
    const Lengths lengths{roles().batch.min, roles().tokens.min, kLeastTracedPast};
    graph::TraceInputs inputs = InputsAt(open(), roles(), lengths);
    const graph::Graph first = TraceAttention(open(), inputs).graph;
    PlaceCaches(first);
    ChooseChunks(FindChanges(first, inputs));
    FindReadInputs();
    return std::move(decoder_);
  } catch (InvalidModel& error) {
    error.Reword(fmt::format("The model cannot take MAX_CONTEXT={} tokens. {}",
                             settings_.max_context.value_or(0), error.what()));
    throw;
  }

 private:
  const OpenModel& open() const { return decoder_.open; }
  const InputRoles& roles() const { return decoder_.roles; }

  void PlaceCaches(const graph::Graph& graph) {
    decoder_.caches.resize(open().caches.size());
    for (const CacheUse& use : FindCacheUses(open(), GraphIndex(graph))) {
      for (const Appended& appended : {use.keys, use.values})
        decoder_.caches[appended.cache].order = appended.order;
    }
    std::vector<std::uint64_t>& blocks = decoder_.cache_blocks;
    for (std::size_t i = 0; i < decoder_.caches.size(); ++i) {
      CachePlace& place = decoder_.caches[i];
      place.type = {settings_.compile.precision, Permute(open().caches[i].shape, place.order)};
      place.type.shape[0] = roles().batch.max;
      place.type.shape[2] = decoder_.capacity;
      const std::uint64_t bytes = Aligned(place.type.Bytes());
      if (blocks.empty() || blocks.back() + bytes > settings_.max_allocation) blocks.push_back(0);
      place.block = static_cast<int>(blocks.size()) - 1;
      place.offset = blocks.back();
      blocks.back() += bytes;
    }
  }

  /// Gives a layer that changes a variable, if there is one.
  std::optional<graph::Layer> FindChanges(const graph::Graph& first, graph::TraceInputs inputs) {
    if (inputs.variables.empty()) return std::nullopt;
    const std::size_t outputs = open().model.outputs.size();
    for (std::size_t i = 0; i < inputs.variables.size(); ++i)
      inputs.variables[i] = first.values[first.outputs[outputs + i]].type.shape;
    const graph::Graph second = TraceAttention(open(), inputs).graph;
    std::optional<graph::Layer> changer;
    for (std::size_t i = 0; i < inputs.variables.size(); ++i) {
      const ValueId value = second.outputs[outputs + i];
      decoder_.changes.push_back(value != second.inputs[inputs.inputs.size() + i]);
      if (decoder_.changes.back()) changer = LayerThatSets(second, value, open());
    }
    return changer;
  }

  void ChooseChunks(std::optional<graph::Layer> obstacle) {
    const Dimension& tokens = roles().tokens;
    if (tokens.min > decoder_.capacity) {
      throw InvalidArgument(
          fmt::format("MAX_CONTEXT={} is less than the {} tokens of one inference",
                      decoder_.capacity, tokens.min));
    }
    if (!obstacle && !tokens.IsStatic()) {
      Chunking chunking = FindChunking(open(), roles(), decoder_.masks);
      obstacle = std::move(chunking.obstacle);
      decoder_.token_axes = std::move(chunking.token_axes);
    }
    std::int64_t most = std::min(tokens.max, decoder_.capacity);
    if (!obstacle && !tokens.IsStatic()) {
      // With at most half, the longest trace is still within the model's own tables.
      most = std::min({most, settings_.prefill_chunk.value_or(kDefaultChunk),
                       std::max<std::int64_t>(decoder_.capacity / 2, 1)});
      for (std::uint64_t chunk = most; chunk > 0; chunk = std::bit_floor(chunk - 1))
        decoder_.chunks.push_back(static_cast<std::int64_t>(chunk));
    } else if (settings_.prefill_chunk.value_or(most) < most) {
      RefuseChunks(obstacle);
    }
    decoder_.width = std::max(decoder_.capacity, most + kLeastTracedPast);
  }

  /// A model that cannot be planned once fails here, where nothing takes it for an invalid shape.
  void FindReadInputs() {
    decoder_.is_read.resize(open().InputCount());
    const Lengths lengths{roles().batch.max, decoder_.chunks.empty() ? roles().tokens.min : 1};
    graph::TraceInputs inputs = InputsAt(open(), roles(), lengths);
    inputs.inputs.resize(open().InputCount());
    inputs.inputs.push_back({decoder_.LengthCount()});
    inputs.inputs.push_back({0, 0});
    for (const graph::Binding& input : TraceStep(decoder_, inputs, nullptr).inputs) {
      if (input.kind == graph::Binding::Kind::kPort && input.index < open().InputCount())
        decoder_.is_read[input.index] = true;
    }
  }

  const Settings& settings_;
  Decoder decoder_;
};

}  // namespace

bool Decoder::SkipsPadding() const { return std::ranges::any_of(masks, &MaskRule::skips_padding); }

std::int64_t Decoder::ChunkOf(std::int64_t tokens) const {
  const auto chunk = std::ranges::lower_bound(chunks, tokens, std::greater());
  return chunk == chunks.end() ? tokens : *chunk;
}

Decoder PlanDecoder(const graph::Model& model, const Settings& settings) {
  return DecoderPlanner(model, settings).Run();
}

}  // namespace tonnage::plugin
