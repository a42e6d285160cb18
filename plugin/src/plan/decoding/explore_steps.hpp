#pragma once

#include "plan/stage_tree.hpp"

namespace tonnage::plugin {

/// Explore for a compiler with a decoder: the stages of each size of chunk.
StageTree ExploreSteps(const StageCompiler& compiler, const Settings& settings);

}  // namespace tonnage::plugin
