#pragma once

#include "graph/model.hpp"

namespace tonnage::plugin {

/// The model with its logits cut to their last position. They are the output of that name, or else
/// the first. Throws InvalidArgument unless that is [batch, positions, vocabulary].
graph::Model WithLastLogits(graph::Model model);

}  // namespace tonnage::plugin
