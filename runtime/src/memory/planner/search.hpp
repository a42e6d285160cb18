#pragma once

#include "problem.hpp"

namespace tonnage::runtime::planner {

/// Looks for a packing smaller than `best`, until one fits in `goal` or the effort is spent.
Offsets ImproveBySearch(const Problem& problem, Offsets best, std::uint64_t goal, Effort& effort);

}  // namespace tonnage::runtime::planner
