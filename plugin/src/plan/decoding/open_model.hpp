#pragma once

#include "graph/tracer.hpp"

namespace tonnage::plugin {

/// A tensor that each inference extends, as the model declares it.
struct GrowingTensor {
  graph::Port past;
  int axis = 0;  ///< of the tokens
  Shape shape;   ///< for one row, with no tokens
  graph::Layer grower;
};

/// A decoder in one form for all spellings: its caches are its last inputs and its last outputs,
/// and nothing reorders their rows.
struct OpenModel {
  int InputCount() const { return static_cast<int>(model.inputs.size() - caches.size()); }
  int OutputCount() const { return static_cast<int>(model.outputs.size() - caches.size()); }

  graph::Model model;
  std::vector<GrowingTensor> caches;
  int beam_input = -1;  ///< says from which row of the caches each row of the batch continues
};

/// Throws Unsupported if the model has no cache.
OpenModel OpenCaches(const graph::Model& source);

/// Throws Unsupported. `why` continues a sentence that starts with the layer.
[[noreturn]] void RefuseCache(const graph::Layer& layer, std::string_view why);

}  // namespace tonnage::plugin
