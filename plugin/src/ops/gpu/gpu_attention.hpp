#pragma once

#include "ops/attention.hpp"
#include "ops/gpu/attention_arguments.h"

namespace tonnage::plugin {

shared::Heads HeadsOf(const AttentionProblem& problem);

}  // namespace tonnage::plugin
