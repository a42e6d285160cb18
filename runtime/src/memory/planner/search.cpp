// A depth-first search that fills the arena from the bottom up. Any packing can be shaken down
// until each buffer rests on another or on the ground, so it is enough to decide, level by level,
// which buffers lie on what is there already. The cuts (by section, by independent parts) follow
// the ideas in Moffitt's "MiniMalloc", ASPLOS 2023. Such searches either succeed quickly or get
// lost, so many short ones run with different preferences, and each learns where the last failed.

#include "search.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <random>

namespace tonnage::runtime::planner {
namespace {

constexpr std::uint64_t kNone = UINT64_MAX;
/// Bounds the depth of the recursion; a single descent is quadratic anyway.
constexpr std::size_t kMostItems = 2000;

/// An item that has no place yet.
struct Waiting {
  Item item;            // `buffer` is its index in the problem
  std::uint64_t floor;  // the top of the placed items that it meets
  bool passed_over;     // it was decided that it does not lie on `floor`
};

class Search {
 public:
  Search(const Problem& problem, std::uint64_t capacity, const std::vector<double>& preference,
         std::vector<std::uint64_t>& failures, Effort& effort)
      : problem_(problem),
        capacity_(capacity),
        preference_(preference),
        failures_(failures),
        effort_(effort),
        unplaced_bytes_(problem.load),
        lowest_(problem.load.size()),
        offsets_(problem.items.size()) {}

  std::optional<Offsets> Run() {
    std::vector<Waiting> all;
    for (Item item : problem_.items) {
      item.buffer = all.size();
      all.push_back({item, 0, false});
    }
    if (!PlaceParts(all)) return std::nullopt;
    return offsets_;
  }

 private:
  /// Places each run of items that shares no section with the others. One failure is final, since
  /// no other arrangement of the earlier runs could help.
  bool PlaceParts(std::span<Waiting> items) {
    for (std::size_t begin = 0, end = 0; begin < items.size(); begin = end) {
      int last_section = items[begin].item.end;
      for (; end < items.size() && items[end].item.first < last_section; ++end) {
        last_section = std::max(last_section, items[end].item.end);
      }
      if (!PlaceConnected(items.subspan(begin, end - begin))) return false;
    }
    return true;
  }

  bool PlaceConnected(std::span<Waiting> items) {
    while (effort_.Left() > 0) {
      std::uint64_t level = kNone;
      for (const Waiting& waiting : items) {
        if (!waiting.passed_over) level = std::min(level, waiting.floor);
      }
      if (level == kNone || !EverySectionHasRoom(items, level)) return false;

      Waiting* choice = nullptr;
      for (Waiting& waiting : items) {
        if (waiting.passed_over || waiting.floor != level) continue;
        if (choice == nullptr || Preference(waiting) > Preference(*choice)) choice = &waiting;
      }
      if (PlaceOnFloor(*choice, items)) return true;
      PassOver(*choice, items);
    }
    return false;
  }

  bool PlaceOnFloor(const Waiting& choice, std::span<const Waiting> items) {
    const Item& placed = choice.item;
    offsets_[placed.buffer] = choice.floor;
    std::vector<Waiting> rest;
    rest.reserve(items.size());
    for (const Waiting& waiting : items) {
      if (&waiting == &choice) continue;
      rest.push_back(waiting);
      if (waiting.item.Meets(placed) && waiting.floor < choice.floor + placed.size) {
        rest.back().floor = choice.floor + placed.size;
        rest.back().passed_over = false;
      }
    }
    for (int s = placed.first; s < placed.end; ++s) unplaced_bytes_[s] -= placed.size;
    const bool done = PlaceParts(rest);
    for (int s = placed.first; s < placed.end; ++s) unplaced_bytes_[s] += placed.size;
    return done;
  }

  /// Items with the same lifetime could swap places, so they are passed over together.
  static void PassOver(const Waiting& choice, std::span<Waiting> items) {
    for (Waiting& waiting : items) {
      const Item& item = waiting.item;
      if (item.first == choice.item.first && item.end == choice.item.end &&
          item.size == choice.item.size) {
        waiting.passed_over = true;
      }
    }
  }

  /// In each section, all that is still to come must fit above the lowest place open to any of it.
  bool EverySectionHasRoom(std::span<const Waiting> items, std::uint64_t level) {
    const int first = items.front().item.first;
    int end = first;
    std::uint64_t next_level = kNone;
    for (const Waiting& waiting : items) {
      end = std::max(end, waiting.item.end);
      if (!waiting.passed_over)
        next_level = std::min(next_level, waiting.floor + waiting.item.size);
    }
    std::fill(lowest_.begin() + first, lowest_.begin() + end, kNone);
    std::uint64_t steps = 60;
    for (const Waiting& waiting : items) {
      // What does not lie on its floor must lie on an item that is yet to be placed.
      const std::uint64_t floor =
          waiting.passed_over ? std::max(waiting.floor, next_level) : waiting.floor;
      if (waiting.passed_over && waiting.floor + waiting.item.size <= level) return false;
      for (int s = waiting.item.first; s < waiting.item.end; ++s) {
        lowest_[s] = std::min(lowest_[s], floor);
      }
      steps += 12 + waiting.item.Length();
    }
    effort_.Spend(steps);
    for (int s = first; s < end; ++s) {
      if (lowest_[s] + unplaced_bytes_[s] > capacity_) {
        ++failures_[s];
        return false;
      }
    }
    return true;
  }

  double Preference(const Waiting& waiting) const { return preference_[waiting.item.buffer]; }

  const Problem& problem_;
  const std::uint64_t capacity_;
  const std::vector<double>& preference_;
  std::vector<std::uint64_t>& failures_;
  Effort& effort_;
  std::vector<std::uint64_t> unplaced_bytes_;
  std::vector<std::uint64_t> lowest_;
  Offsets offsets_;
};

/// Which item to try first: a random blend of crowded, troublesome, long and large.
std::vector<double> DrawPreferences(const Problem& problem, const std::vector<double>& trouble,
                                    std::mt19937_64& random) {
  const auto draw = [&] { return static_cast<double>(random() % 1024) / 1024; };
  const double peak = static_cast<double>(problem.LowerBound());
  const double crowding_weight = random() % 2 == 0 ? 0 : 8 * draw();
  const double trouble_weight = random() % 4 == 0 ? 0 : draw();
  const double size_weight = random() % 2 == 0 ? 0 : draw();
  std::vector<double> preference;
  for (const Item& item : problem.items) {
    const auto load = problem.load.begin();
    const double crowding = *std::max_element(load + item.first, load + item.end) / peak;
    const double troubled =
        *std::max_element(trouble.begin() + item.first, trouble.begin() + item.end);
    const double length = static_cast<double>(item.Length()) / problem.load.size();
    preference.push_back(crowding_weight * crowding + trouble_weight * troubled +
                         length * (1 + draw() / 4) + size_weight * (item.size / peak));
  }
  return preference;
}

}  // namespace

Offsets ImproveBySearch(const Problem& problem, Offsets best, std::uint64_t goal, Effort& effort) {
  if (problem.items.size() > kMostItems) return best;
  std::uint64_t steps_a_level = 60;
  for (const Item& item : problem.items) steps_a_level += 12 + item.Length();
  const std::uint64_t steps_a_descent = steps_a_level * problem.items.size() / 2;

  std::mt19937_64 random;
  std::vector<double> trouble(problem.load.size());
  for (int round = 0; effort.Left() > 0 && problem.PackedSize(best) > goal; ++round) {
    // Aim in turn at the goal, half way to it, and just below the best so far.
    const std::uint64_t excess = problem.PackedSize(best) - 1 - goal;
    const std::uint64_t capacity = goal + excess / 8 * std::min(round % 3 * 4, 7);
    const std::uint64_t allowed = std::min(effort.Left(), 2 * steps_a_descent);
    Effort attempt(allowed);
    std::vector<std::uint64_t> failures(problem.load.size());
    const std::vector<double> preference = DrawPreferences(problem, trouble, random);
    if (auto found = Search(problem, capacity, preference, failures, attempt).Run()) {
      best = std::move(*found);
    }
    effort.Spend(allowed - attempt.Left() + 2 * steps_a_level);

    const double total = std::accumulate(failures.begin(), failures.end(), 1.0);
    for (std::size_t s = 0; s < trouble.size(); ++s) {
      trouble[s] = 0.9 * trouble[s] + failures[s] / total;
    }
  }
  return best;
}

}  // namespace tonnage::runtime::planner
