#pragma once

#include "plan/stage_tree.hpp"
#include "plan/weight_layout.hpp"

namespace tonnage::plugin {

/// Streams as few bytes as it can, so that the resident weights and one window fit in `room`. If
/// nothing does, it gives the choice that needs the least.
Streaming ChooseStreaming(const StageTree& tree, std::uint64_t room);

}  // namespace tonnage::plugin
