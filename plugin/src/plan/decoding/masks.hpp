#pragma once

#include "plan/decoding/cache_uses.hpp"
#include "plan/decoding/host_values.hpp"
#include "plan/decoding/input_roles.hpp"

namespace tonnage::plugin {

/// A rule for each CacheUse. Exporters spell one mask in many ways, so none is matched: the host
/// computes it at several lengths up to `most_tokens`, with and without padding, and a rule stands
/// for it only if the two agree everywhere.
std::vector<MaskRule> FindMaskRules(const OpenModel& open, const InputRoles& roles,
                                    std::int64_t most_tokens);

/// The inputs of a graph of the open model where no token is padding.
HostValues WithoutPadding(const InputRoles& roles, const graph::Graph& graph);

}  // namespace tonnage::plugin
