#pragma once

#include "plan/decoding/input_roles.hpp"

namespace tonnage::plugin {

/// PREFILL_CHUNK without MAX_CONTEXT: the model stays as it is, and an inference runs it once for
/// each chunk. Ports have the model's own numbers.
struct Prefill {
  std::int64_t chunk = 0;
  InputRoles roles;
  int beam_input = -1;
  std::vector<int> token_axes;    ///< by output, as Chunking's
  std::vector<int> next_inputs;   ///< by output: the past that it is to the next chunk, or -1
  graph::Model model_of_a_chunk;  ///< with the bounds that one run has
};

/// Throws Unsupported, naming the layer, unless chunks give the results of a whole prompt.
Prefill PlanPrefill(const graph::Model& model, std::int64_t chunk);

}  // namespace tonnage::plugin
