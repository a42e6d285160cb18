#pragma once

#include "graph/ops/attention.hpp"

namespace tonnage::plugin {

/// Rotary embedding. Inputs: heads of rank 4, and cosines and sines of one shape and rank 4, which
/// broadcast to the heads on all axes but the last.
struct Rotary {
  static constexpr std::string_view kName = "Rotary";
  std::string Attributes() const {
    return std::to_string(rotation.features) + (rotation.interleaved ? " interleaved" : "");
  }
  graph::TensorTypes Infer(const graph::TensorTypes& inputs) const { return {inputs[0]}; }

  graph::ops::Rotation rotation;
};

}  // namespace tonnage::plugin
