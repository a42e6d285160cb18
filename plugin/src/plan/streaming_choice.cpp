#include "plan/streaming_choice.hpp"

#include <algorithm>
#include <map>

namespace tonnage::plugin {
namespace {

// Sending a weight smaller than this costs more in calls than in bytes.
constexpr std::uint64_t kSmallWeight = 64 << 10;
// A few outsize weights, such as embedding tables, would set the size of the window.
constexpr std::size_t kOutsizeCounts[] = {0, 1, 2, 4};
// In halves of the smallest window.
constexpr std::uint64_t kWindowSizes[] = {12, 6, 4, 3, 0};

struct Weight {
  std::uint64_t key;
  std::uint64_t size;
};

struct Choice {
  Streaming streaming;
  std::uint64_t streamed = 0;
  std::uint64_t needed = 0;  // resident weights and the window
};

class Chooser {
 public:
  Chooser(const StageTree& tree, const std::unordered_set<std::uint64_t>& kept)
      : nodes_(tree.Counted()) {
    for (const graph::Constant& weight : tree.weights) {
      const std::uint64_t size = Aligned(weight.type().Bytes());
      if (kept.contains(weight.Key())) {
        kept_bytes_ += size;
      } else if (size) {
        weights_.push_back({weight.Key(), size});
      }
    }
    std::ranges::stable_sort(weights_, std::greater(), &Weight::size);
  }

  /// Keeps the `outsize` largest weights resident, and `spare` bytes of the others.
  Choice Choose(std::size_t outsize, std::uint64_t window, std::uint64_t spare) const {
    Choice choice{.streaming = {.window = window}, .needed = kept_bytes_};
    const auto place = [&](const Weight& weight, bool resident) {
      (resident ? choice.needed : choice.streamed) += weight.size;
      if (!resident) choice.streaming.keys.insert(weight.key);
    };
    const auto keep_if_room = [&](const Weight& weight) {
      const bool resident = weight.size <= spare;
      if (resident) spare -= weight.size;
      place(weight, resident);
    };
    outsize = std::min(outsize, weights_.size());
    std::size_t end = weights_.size();
    for (std::size_t i = 0; i < outsize; ++i) place(weights_[i], true);
    for (; end > outsize && weights_[end - 1].size < kSmallWeight; --end)
      keep_if_room(weights_[end - 1]);
    for (std::size_t i = outsize; i < end; ++i) keep_if_room(weights_[i]);
    choice.needed += Window(choice.streaming);
    return choice;
  }

  /// Fills the room that `least` leaves. Packing is not monotonic, so the window is checked again.
  Choice Fill(const Choice& least, std::size_t outsize, std::uint64_t room) const {
    for (std::uint64_t spare = room - least.needed; spare > 0; spare = spare / 8 * 7) {
      Choice fuller = Choose(outsize, least.streaming.window, spare);
      if (fuller.needed <= room) return fuller;
    }
    return least;
  }

  std::uint64_t SmallestWindow(std::size_t outsize) const {
    return Window(Choose(outsize, 0, 0).streaming);
  }

 private:
  std::uint64_t Window(const Streaming& streaming) const {
    std::uint64_t window = 0;
    for (const StageNodePtr& node : nodes_) {
      window = std::max(window, ScheduleStreaming(node->stage, streaming).window_bytes);
    }
    return window;
  }

  const std::vector<StageNodePtr> nodes_;
  std::uint64_t kept_bytes_ = 0;
  std::vector<Weight> weights_;  // largest first
};

}  // namespace

std::vector<Streaming> ChooseStreaming(const StageTree& tree, std::uint64_t room,
                                       const std::unordered_set<std::uint64_t>& kept) {
  const Chooser chooser(tree, kept);
  std::vector<Streaming> fitting;
  Choice smallest{.needed = UINT64_MAX};
  std::map<std::size_t, std::uint64_t> smallest_windows;
  for (const std::size_t outsize : kOutsizeCounts)
    smallest_windows[outsize] = chooser.SmallestWindow(outsize);
  for (const std::uint64_t halves : kWindowSizes) {
    std::optional<Choice> best;
    for (const auto& [outsize, least] : smallest_windows) {
      Choice choice = chooser.Choose(outsize, least * halves / 2, 0);
      if (choice.needed <= room) {
        choice = chooser.Fill(choice, outsize, room);
        if (!best || choice.streamed < best->streamed) best = std::move(choice);
      } else if (choice.needed < smallest.needed) {
        smallest = std::move(choice);
      }
    }
    if (best) fitting.push_back(std::move(best->streaming));
  }
  if (fitting.empty()) fitting.push_back(std::move(smallest.streaming));
  return fitting;
}

}  // namespace tonnage::plugin
