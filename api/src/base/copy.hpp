#pragma once

#include <cstddef>

#include "tonnage/export.hpp"

namespace tonnage {

/// memmove, on several threads if there is much to copy: one core moves a fraction of what a GPU's
/// bus can take. The threads start at the first such copy, and sleep between copies.
TONNAGE_API void CopyBytes(void* to, const void* from, std::size_t bytes);

}  // namespace tonnage
