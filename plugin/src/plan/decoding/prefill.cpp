#include "plan/decoding/prefill.hpp"

#include "plan/decoding/chunking.hpp"
#include "plan/decoding/masks.hpp"

namespace tonnage::plugin {
namespace {

/// Only causality matters here, which shows at any length.
constexpr std::int64_t kTracedTokens = 16;

int Find(const std::vector<graph::Port>& ports, const graph::Port& port) {
  const auto found = std::ranges::find(ports, port.tensor, &graph::Port::tensor);
  return found == ports.end() ? -1 : static_cast<int>(found - ports.begin());
}

/// Each run has at most a chunk of tokens, and the chunks before it lengthen its past.
void BoundToAChunk(const OpenModel& open, Prefill& prefill) {
  std::vector<graph::Port>& inputs = prefill.model_of_a_chunk.inputs;
  const Dimension& tokens = prefill.roles.tokens;
  if (tokens.max <= prefill.chunk) return;
  for (int input = 0; input < std::ssize(inputs); ++input) {
    const int axis = prefill.roles.AxisOf(input, Role::kTokens);
    if (auto& bounds = inputs[input].shape; bounds && axis >= 0)
      (*bounds)[axis] = {1, prefill.chunk};
  }
  for (const GrowingTensor& cache : open.caches) {
    const int input = Find(inputs, cache.past);
    if (input < 0) continue;
    auto& bounds = inputs[input].shape;
    if (!bounds || !(*bounds)[cache.axis].IsBounded()) continue;
    Dimension& past = (*bounds)[cache.axis];
    past.max = tokens.IsBounded() ? past.max + (tokens.max - 1) / prefill.chunk * prefill.chunk
                                  : Dimension::kUnbounded;
  }
}

}  // namespace

Prefill PlanPrefill(const graph::Model& model, std::int64_t chunk) {
  const OpenModel open = OpenCaches(model);
  const InputRoles roles = FindRoles(open);
  if (roles.tokens.IsStatic()) RefuseChunks(std::nullopt);
  const Chunking chunking = FindChunking(open, roles, FindMaskRules(open, roles, kTracedTokens));
  if (chunking.obstacle) RefuseChunks(chunking.obstacle);

  Prefill prefill{.chunk = chunk, .roles = roles, .model_of_a_chunk = model};
  prefill.roles.axes.assign(model.inputs.size(), {});
  for (int input = 0; input < open.InputCount(); ++input) {
    const int own = Find(model.inputs, open.model.inputs[input]);
    prefill.roles.axes[own] = roles.axes[input];
    if (input == open.beam_input) prefill.beam_input = own;
  }
  for (const graph::Port& port : model.outputs) {
    const int output = Find(open.model.outputs, port);
    const int cache = output - open.OutputCount();
    prefill.token_axes.push_back(cache < 0 ? chunking.token_axes[output] : -1);
    prefill.next_inputs.push_back(cache < 0 ? -1 : Find(model.inputs, open.caches[cache].past));
  }
  BoundToAChunk(open, prefill);
  return prefill;
}

}  // namespace tonnage::plugin
