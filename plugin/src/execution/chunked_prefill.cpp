#include "execution/chunked_prefill.hpp"

#include <numeric>
#include <utility>

#include "execution/blob_slices.hpp"
#include "execution/chunks.hpp"
#include "execution/inference.hpp"
#include "plan/decoding/prefill.hpp"
#include "tonnage/interruption.hpp"

namespace tonnage::plugin {
namespace {

Blob::Ptr EachRowFromItself(const Blob& beams) {
  std::vector<std::int64_t> rows(beams.size());
  std::iota(rows.begin(), rows.end(), 0);
  Blob::Ptr blob = Blob::Create(beams.element_type(), beams.shape());
  graph::Constant::FromInts({beams.element_type(), beams.shape()}, rows)
      .Read({0, blob->byteSize()}, blob->data<std::byte>());
  return blob;
}

void Feed(const Prefill& prefill, const std::vector<Blob::Ptr>& whole, std::int64_t tokens,
          std::int64_t first, std::int64_t count, RequestTensors& tensors) {
  for (int input = 0; input < std::ssize(whole); ++input) {
    Blob::Ptr part = whole[input];
    if (const int axis = prefill.roles.AxisOf(input, Role::kTokens); axis >= 0)
      part = PartOf(part, axis, first, count, count);
    if (const int axis = prefill.roles.AxisOf(input, Role::kTotal); axis >= 0) {
      const std::int64_t so_far =
          std::max<std::int64_t>(part->shape()[axis] - (tokens - first - count), 0);
      part = PartOf(part, axis, 0, so_far, so_far);
    }
    tensors.inputs[input].given =
        first > 0 && input == prefill.beam_input ? EachRowFromItself(*part) : part;
  }
  for (std::size_t output = 0; output < tensors.outputs.size(); ++output) {
    const Blob::Ptr present = std::exchange(tensors.outputs[output], {}).own;
    if (const int past = prefill.next_inputs[output]; past >= 0 && first > 0)
      tensors.inputs[past].given = present;
  }
}

}  // namespace

std::vector<ProfileInfo> RunInChunks(Network& network, RequestTensors& tensors,
                                     const std::atomic<bool>& cancelled,
                                     const InferenceProgress& progress) {
  const Prefill& prefill = *network.plan().compiler.prefill();
  const std::vector<Blob::Ptr> whole = InputsOf(tensors);
  const std::int64_t tokens = CommonExtent(prefill.roles, tensors, Role::kTokens, 0);
  if (tokens <= prefill.chunk) return RunInference(network, tensors, cancelled, progress);

  const auto inputs = tensors.inputs, outputs = tensors.outputs;
  auto variables = tensors.variables;
  for (RequestTensors::Variable& variable : variables) variable.next.reset();
  const auto restore_ports = [&] {
    std::tie(tensors.inputs, tensors.outputs) = std::tie(inputs, outputs);
  };
  JoinedOutputs joined(prefill.token_axes, tokens);
  std::vector<ProfileInfo> profile;
  try {
    for (std::int64_t first = 0; first < tokens; first += prefill.chunk) {
      InterruptionScope::Poll();
      const std::int64_t count = std::min(prefill.chunk, tokens - first);
      Feed(prefill, whole, tokens, first, count, tensors);
      Append(RunInference(network, tensors, cancelled, {}), profile);
      joined.Collect(tensors, first, count);
      // The value from before the first chunk must not become room for a later one.
      for (std::size_t i = 0; i < variables.size(); ++i) {
        if (tensors.variables[i].next == variables[i].current) tensors.variables[i].next.reset();
      }
      if (progress) progress(first + count, tokens);
    }
    restore_ports();
    joined.Publish(tensors);
  } catch (...) {
    restore_ports();
    tensors.variables = std::move(variables);
    throw;
  }
  return profile;
}

}  // namespace tonnage::plugin
