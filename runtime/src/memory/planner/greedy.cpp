#include "greedy.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <utility>

namespace tonnage::runtime::planner {
namespace {

constexpr std::uint64_t kUnplaced = UINT64_MAX;

/// The gaps below the top of a growing heap.
class FreeList {
 public:
  std::uint64_t Take(std::uint64_t size) {
    const auto fit = by_size_.lower_bound({size, 0});
    if (fit == by_size_.end()) return std::exchange(top_, top_ + size);
    const auto [length, offset] = *fit;
    Erase(by_offset_.find(offset));
    if (length > size) Insert(offset + size, length - size);
    return offset;
  }

  void Return(std::uint64_t offset, std::uint64_t size) {
    if (const auto above = by_offset_.find(offset + size); above != by_offset_.end()) {
      size += above->second;
      Erase(above);
    }
    auto below = by_offset_.lower_bound(offset);
    if (below != by_offset_.begin()) {
      --below;
      if (below->first + below->second == offset) {
        offset = below->first;
        size += below->second;
        Erase(below);
      }
    }
    if (offset + size == top_) {
      top_ = offset;
    } else {
      Insert(offset, size);
    }
  }

 private:
  using Gaps = std::map<std::uint64_t, std::uint64_t>;

  void Insert(std::uint64_t offset, std::uint64_t length) {
    by_offset_.emplace(offset, length);
    by_size_.emplace(length, offset);
  }
  void Erase(Gaps::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  Gaps by_offset_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> by_size_;
  std::uint64_t top_ = 0;
};

/// For each item, the items that are live with it.
using Neighbours = std::vector<std::vector<int>>;

std::optional<Neighbours> FindNeighbours(const std::vector<Item>& items) {
  const int count = static_cast<int>(items.size());
  std::int64_t pairs_left = 2'000'000 + 64 * std::int64_t{count};
  Neighbours neighbours(count);
  for (int i = 0; i < count; ++i) {
    for (int j = i + 1; j < count && items[j].first < items[i].end; ++j) {
      if (--pairs_left < 0) return std::nullopt;
      neighbours[i].push_back(j);
      neighbours[j].push_back(i);
    }
  }
  return neighbours;
}

Offsets FirstFit(const std::vector<Item>& items, const Neighbours& neighbours,
                 const std::vector<std::uint64_t>& priority, Effort& effort) {
  std::vector<int> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return priority[a] > priority[b]; });

  Offsets offsets(items.size(), kUnplaced);
  std::vector<std::pair<std::uint64_t, std::uint64_t>> taken;
  for (const int i : order) {
    taken.clear();
    for (const int j : neighbours[i]) {
      if (offsets[j] != kUnplaced) taken.emplace_back(offsets[j], offsets[j] + items[j].size);
    }
    std::sort(taken.begin(), taken.end());
    std::uint64_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (offset + items[i].size <= begin) break;
      offset = std::max(offset, end);
    }
    offsets[i] = offset;
    effort.Spend(80 + 20 * neighbours[i].size());
  }
  return offsets;
}

}  // namespace

Offsets PackInTimeOrder(const Problem& problem) {
  const std::vector<Item>& items = problem.items;
  Offsets offsets(items.size());
  FreeList heap;
  std::multimap<int, std::size_t> live_by_end;
  for (std::size_t i = 0; i < items.size(); ++i) {
    while (!live_by_end.empty() && live_by_end.begin()->first <= items[i].first) {
      const std::size_t dead = live_by_end.begin()->second;
      heap.Return(offsets[dead], items[dead].size);
      live_by_end.erase(live_by_end.begin());
    }
    offsets[i] = heap.Take(items[i].size);
    live_by_end.emplace(items[i].end, i);
  }
  return offsets;
}

std::optional<Offsets> PackLargestFirst(const Problem& problem, std::uint64_t goal,
                                        Effort& effort) {
  const std::vector<Item>& items = problem.items;
  const std::optional<Neighbours> neighbours = FindNeighbours(items);
  if (!neighbours) return std::nullopt;

  std::vector<std::uint64_t> priority;
  priority.reserve(items.size());
  for (const Item& item : items) priority.push_back(item.size);
  Offsets latest = FirstFit(items, *neighbours, priority, effort);
  Offsets best = latest;

  std::mt19937_64 random;  // the standard fixes its sequence
  while (effort.Left() > 0 && problem.PackedSize(best) > goal) {
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (latest[i] + items[i].size > goal) priority[i] += random() % (goal / 4 + 2);
    }
    latest = FirstFit(items, *neighbours, priority, effort);
    if (problem.PackedSize(latest) < problem.PackedSize(best)) best = latest;
  }
  return best;
}

}  // namespace tonnage::runtime::planner
