#pragma once

#include <unordered_set>
#include <vector>

#include "memory/offset_planner.hpp"
#include "stage/stage.hpp"

namespace tonnage::plugin {

struct PlacedWeight {
  graph::Constant contents;
  std::uint64_t offset = 0;
};

/// Weights that share one allocation.
struct WeightBlock {
  void Append(const graph::Constant& weight);

  std::vector<PlacedWeight> weights;
  std::uint64_t size = 0;
};

/// Packs weights into as few blocks as `max_allocation` allows. With `for_sharing`, all but small
/// ones get a block each, since blocks are what networks share.
std::vector<WeightBlock> PackWeights(const std::vector<graph::Constant>& weights,
                                     std::uint64_t max_allocation, bool for_sharing);

/// Names each block by its contents, which it reads. Equal blocks in the list get different names,
/// so that a lone network's footprint does not depend on the contents of its weights.
std::vector<std::string> NameByContents(const std::vector<WeightBlock>& blocks);

/// The steps [lower, upper) between each weight's first and last use.
std::vector<runtime::Lifetime> WeightUses(const Stage& stage);

/// Which weights stay on the host, to be sent in every inference.
struct Streaming {
  std::unordered_set<std::uint64_t> keys;
  /// Each leaves as soon as it has room in so many bytes. With too few, such as 0, each leaves when
  /// it is needed, and they take the least room.
  std::uint64_t window = 0;
};

/// When and where one stage's streamed weights pass through a stream's window.
struct StreamingSchedule {
  struct Transfer {
    int weight = 0;  ///< an index into Stage::weights
    int send_step = 0;
    int use_step = 0;
    std::uint64_t offset = 0;
    bool starts_batch = false;  ///< whose weights leave at one step, and count as arrived together
  };

  std::vector<Transfer> transfers;  ///< by send_step, and so by use_step too
  std::uint64_t window_bytes = 0;
};

StreamingSchedule ScheduleStreaming(const Stage& stage, const Streaming& streaming);

/// A constant is read in pieces of about this size, so that loading needs little host memory.
inline constexpr std::uint64_t kPieceBytes = std::uint64_t{512} << 10;
inline constexpr std::size_t kMaxLoadingThreads = 8;

}  // namespace tonnage::plugin
