#include "problem.hpp"

#include <algorithm>
#include <tuple>

namespace tonnage::runtime::planner {
namespace {

struct Event {
  std::int64_t step;
  bool is_birth;  // deaths sort first, since lifetimes are half-open
  std::size_t buffer;

  bool operator<(const Event& other) const {
    return std::tie(step, is_birth, buffer) < std::tie(other.step, other.is_birth, other.buffer);
  }
};

std::vector<Event> SortedEvents(std::span<const Lifetime> buffers) {
  std::vector<Event> events;
  events.reserve(2 * buffers.size());
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].size == 0 || buffers[i].lower >= buffers[i].upper) continue;
    events.push_back({buffers[i].lower, true, i});
    events.push_back({buffers[i].upper, false, i});
  }
  std::sort(events.begin(), events.end());
  return events;
}

}  // namespace

std::uint64_t Problem::LowerBound() const { return *std::max_element(load.begin(), load.end()); }

std::uint64_t Problem::PackedSize(const Offsets& offsets) const {
  std::uint64_t top = 0;
  for (std::size_t i = 0; i < items.size(); ++i) top = std::max(top, offsets[i] + items[i].size);
  return top;
}

std::vector<Problem> SplitIntoProblems(std::span<const Lifetime> buffers) {
  std::vector<Problem> problems;
  std::vector<std::size_t> item_of(buffers.size());
  std::uint64_t live = 0;
  bool growing = false;
  for (const Event& event : SortedEvents(buffers)) {
    if (live == 0) problems.emplace_back();
    Problem& problem = problems.back();
    const std::uint64_t size = buffers[event.buffer].size;
    if (event.is_birth) {
      item_of[event.buffer] = problem.items.size();
      problem.items.push_back({static_cast<int>(problem.load.size()), 0, size, event.buffer});
      live += size;
    } else {
      if (growing) problem.load.push_back(live);
      problem.items[item_of[event.buffer]].end = static_cast<int>(problem.load.size());
      live -= size;
    }
    growing = event.is_birth;
  }
  return problems;
}

}  // namespace tonnage::runtime::planner
