#pragma once

#include <compare>
#include <map>

#include "graph/model.hpp"

namespace tonnage::graph {

/// What a trace shows of how a model's sizes follow its shapes, once it is compared with traces at
/// other shapes.
struct TraceLog {
  /// A step at which sizes may stop following the shapes smoothly.
  struct Turn {
    enum class Kind : std::uint8_t {
      kTest,       ///< a comparison, whose regime is the sign of the difference
      kBend,       ///< a minimum or maximum, likewise; or a tensor that is empty
      kDivision,   ///< a quotient or remainder, whose regime is the whole quotient
      kTransform,  ///< a Fourier transform, whose regime is its length
    };

    Kind kind = Kind::kTest;
    const SourceNode* node = nullptr;  ///< null for a transform
    std::int64_t iteration = 0;        ///< of all loops together
    int ordinal = 0;
    int element = 0;
    auto operator<=>(const Turn&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  /// Adds the log of another segment.
  void Merge(const TraceLog& other);

  /// Those turns that set a size or choose a branch. Between two changes of regime, they are
  /// smooth.
  std::map<Turn, std::int64_t> regimes;
  /// By tensor, its most elements, or -1 if nothing computed it.
  std::vector<std::int64_t> elements;
  /// By ordinal, the most elements that a transform works on, which may be many more than it gives.
  std::vector<std::int64_t> transformed;
  std::int64_t work = 0;  ///< the nodes that were translated
};

}  // namespace tonnage::graph
