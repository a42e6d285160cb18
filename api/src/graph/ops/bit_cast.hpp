#pragma once

#include "graph/check.hpp"
#include "graph/op.hpp"

namespace tonnage::graph::ops {

/// The same bits as another type of the same width.
struct BitCast {
  static constexpr std::string_view kName = "BitCast";
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;

  TensorTypes Infer(const TensorTypes& inputs) const {
    const ElementType from = inputs.at(0).type;
    Require(BitWidth(from) == BitWidth(to) && BitWidth(to) >= 8, "{} cannot be read as {}",
            ToString(from), ToString(to));
    return {{to, inputs[0].shape}};
  }

  ElementType to = ElementType::f32;
};

}  // namespace tonnage::graph::ops
