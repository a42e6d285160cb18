#pragma once

#include <cstddef>
#include <functional>

#include "tonnage/export.hpp"

namespace tonnage {

/// Calls `job` for 0 to count - 1, on the caller's thread and up to `max_threads` - 1 others. After
/// a failure it starts no more, and rethrows the first.
TONNAGE_API void ParallelFor(std::size_t count, std::size_t max_threads,
                             const std::function<void(std::size_t)>& job);

}  // namespace tonnage
