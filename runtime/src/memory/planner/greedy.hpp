#pragma once

#include <optional>

#include "problem.hpp"

namespace tonnage::runtime::planner {

/// Allocates in order of birth from a best-fit free list. O(n log n) however many buffers are live
/// at once.
Offsets PackInTimeOrder(const Problem& problem);

/// Gives each buffer the lowest gap that holds it, largest first. While the result is above `goal`
/// and effort is left, it moves the buffers that stick out ahead in the order and packs again.
/// Returns nothing if so many buffers are live together that this would take quadratic time.
std::optional<Offsets> PackLargestFirst(const Problem& problem, std::uint64_t goal, Effort& effort);

}  // namespace tonnage::runtime::planner
