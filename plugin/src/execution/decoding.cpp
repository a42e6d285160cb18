#include "execution/decoding.hpp"

#include "execution/chunks.hpp"
#include "execution/inference.hpp"
#include "execution/prompt.hpp"
#include "graph/ports.hpp"
#include "tonnage/error.hpp"
#include "tonnage/interruption.hpp"

namespace tonnage::plugin {
namespace {

/// Leaves the step holding none of the caller's tensors. Unless it is told that all went well, it
/// also takes back the first values that the steps gave to variables.
class StepGuard {
 public:
  explicit StepGuard(RequestTensors& step) : step_(step) {
    for (RequestTensors::Variable& variable : step.variables) {
      if (!variable.shape) unset_.push_back(&variable);
    }
  }
  StepGuard(const StepGuard&) = delete;
  StepGuard& operator=(const StepGuard&) = delete;

  ~StepGuard() {
    for (RequestTensors::Variable* variable : unset_) variable->Reset();
    for (RequestTensors::Port& port : step_.inputs) port.given.reset();
    for (RequestTensors::Port& port : step_.outputs) port.given.reset();
  }

  void KeepVariables() { unset_.clear(); }

 private:
  RequestTensors& step_;
  std::vector<RequestTensors::Variable*> unset_;
};

std::vector<std::int64_t> ChunksOf(const Decoder& decoder, std::int64_t tokens, bool is_reordered) {
  if (is_reordered && tokens > 1 && decoder.chunks.empty()) {
    throw InvalidArgument(
        "Once its rows have been reordered, this model's cache takes one token at a time");
  }
  std::vector<std::int64_t> chunks;
  for (; tokens > 0; tokens -= chunks.back())
    chunks.push_back(is_reordered ? 1 : decoder.ChunkOf(tokens));
  return chunks;
}

}  // namespace

Decoding::Decoding(Network& network, RequestTensors& step)
    : network_(network),
      decoder_(*network.plan().compiler.decoder()),
      step_(step),
      ports_(RequestTensors::WithoutMemory(network)),
      cache_(decoder_, step) {}

std::vector<ProfileInfo> Decoding::Infer(const std::atomic<bool>& cancelled,
                                         const InferenceProgress& progress) {
  Prompt prompt(decoder_, ports_, cache_.Length());
  const Lengths& lengths = prompt.lengths();
  const KvCache::SourceRows source_rows = cache_.Reordered(lengths.batch, prompt.beams());
  const std::vector<std::int64_t> chunks =
      ChunksOf(decoder_, lengths.tokens, source_rows != nullptr);

  StepGuard guard(step_);
  step_.inputs[decoder_.SourceRowsInput()].given =
      source_rows ? source_rows : Blob::Create(ElementType::i32, {0, decoder_.capacity});
  JoinedOutputs outputs(decoder_.token_axes, lengths.tokens);
  std::vector<ProfileInfo> profile;
  std::int64_t first = 0;
  for (std::size_t i = 0; i < chunks.size(); first += chunks[i++]) {
    InterruptionScope::Poll();
    prompt.Feed(step_, first, chunks[i]);
    Append(RunInference(network_, step_, cancelled, {}), profile);
    outputs.Collect(step_, first, chunks[i]);
    if (progress && chunks.size() > 1) progress(first + chunks[i], lengths.tokens);
  }
  outputs.Publish(ports_);
  guard.KeepVariables();
  cache_.Commit(lengths.batch, lengths.Total(), source_rows);
  return profile;
}

std::vector<std::string> Decoding::StateNames() const {
  std::vector<std::string> names;
  for (const graph::Port& variable : network_.SourceModel().variables)
    names.push_back(variable.name);
  for (const GrowingTensor& cache : decoder_.open.caches) {
    if (!std::ranges::count(names, cache.past.name)) names.push_back(cache.past.name);
  }
  return names;
}

std::optional<std::size_t> Decoding::FindCache(const std::string& name) const {
  const std::vector<GrowingTensor>& caches = decoder_.open.caches;
  const auto has_name = [&](const GrowingTensor& cache) { return cache.past.name == name; };
  const auto found = std::ranges::find_if(caches, has_name);
  return found == caches.end() ? std::nullopt : std::optional<std::size_t>(found - caches.begin());
}

Blob::Ptr Decoding::GetState(const std::string& name) const {
  const auto cache = FindCache(name);
  return cache ? cache_.Get(*cache) : step_.GetState(name);
}

void Decoding::SetState(const std::string& name, const Blob::CPtr& value) {
  const auto cache = FindCache(name);
  if (!cache) return step_.SetState(name, value);
  value ? cache_.Set(*cache, *value) : cache_.Reset(*cache);
}

void Decoding::Trim(std::int64_t tokens) {
  const auto changing = std::ranges::find(decoder_.changes, true);
  if (changing != decoder_.changes.end()) {
    throw InvalidArgument(
        "The state '" + decoder_.open.model.variables[changing - decoder_.changes.begin()].name +
        "' changes with each token and keeps no history, so it cannot be trimmed: reset it");
  }
  cache_.Trim(tokens);
}

}  // namespace tonnage::plugin
