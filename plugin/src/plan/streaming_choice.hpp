#pragma once

#include "plan/stage_tree.hpp"
#include "plan/weight_layout.hpp"

namespace tonnage::plugin {

/// For each size of window that can, the choice that streams the fewest bytes so that the resident
/// weights and one window fit in `room`. If none can, it gives the one choice that needs the least.
/// The weights with the keys `kept` stay resident.
std::vector<Streaming> ChooseStreaming(const StageTree& tree, std::uint64_t room,
                                       const std::unordered_set<std::uint64_t>& kept);

}  // namespace tonnage::plugin
