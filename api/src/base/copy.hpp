#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "tonnage/export.hpp"

namespace tonnage {

/// memmove, on several threads if there is much to copy: one core moves a fraction of what a GPU's
/// bus can take. The threads start at the first such copy, and sleep between copies.
TONNAGE_API void CopyBytes(void* to, const void* from, std::size_t bytes);

/// Where a box of a larger tensor lies in it: equal runs of bytes, at regular places. Laid end to
/// end, they are the box as a dense tensor.
struct Strided {
  struct Level {
    std::size_t count, stride;
  };

  std::size_t Size() const {
    std::size_t size = run;
    for (const Level& level : levels) size *= level.count;
    return size;
  }

  /// Calls `visit(offset in the tensor, bytes so far, size)` for each piece of a run, among `bytes`
  /// of the dense box from `first` on.
  template <class Visit>
  void ForEach(std::size_t first, std::size_t bytes, const Visit& visit) const {
    for (std::size_t done = 0; done < bytes;) {
      std::size_t index = (first + done) / run;
      const std::size_t within = first + done - index * run;
      std::size_t at = offset + within;
      for (auto level = levels.rbegin(); level != levels.rend(); index /= level++->count)
        at += index % level->count * level->stride;
      const std::size_t size = std::min(run - within, bytes - done);
      visit(at, done, size);
      done += size;
    }
  }

  std::size_t offset = 0;
  std::size_t run = 0;
  std::vector<Level> levels;  ///< outermost first
};

/// These copy `bytes` of a box, from its dense byte `first` on, as CopyBytes does.
TONNAGE_API void GatherBytes(std::byte* to, const std::byte* tensor, const Strided& box,
                             std::size_t first, std::size_t bytes);
TONNAGE_API void ScatterBytes(std::byte* tensor, const Strided& box, std::size_t first,
                              const std::byte* from, std::size_t bytes);

}  // namespace tonnage
