#include "plan/parking.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "memory/offset_planner.hpp"

namespace tonnage::plugin {
namespace {

using Visit = std::function<void(Address&)>;

void ForEachArenaAddress(Launch& launch, const Visit& visit) {
  for (Argument& argument : launch.arguments) {
    auto* address = std::get_if<Address>(&argument);
    if (address && address->space == Space::kArena) visit(*address);
  }
  if (!launch.fallback) return;
  Launch fallback = *launch.fallback;
  ForEachArenaAddress(fallback, visit);
  launch.fallback = std::make_shared<const Launch>(std::move(fallback));
}

void ForEachArenaAddress(Step& step, const Visit& visit) {
  if (auto* upload = std::get_if<Upload>(&step.action)) return visit(upload->to);
  ForEachArenaAddress(std::get<Launch>(step.action), visit);
}

/// A block, and an offset in it.
using Spot = std::pair<int, std::uint64_t>;

Spot SpotOf(const Address& address) { return {address.index, address.offset}; }

/// Tells which buffer an address lies in, step after step.
class LiveBuffers {
 public:
  explicit LiveBuffers(const Stage& stage) : born_(stage.steps.size()) {
    for (int i = 0; i < std::ssize(stage.buffers); ++i) {
      const ArenaBuffer& buffer = stage.buffers[i];
      born_[buffer.first_step].push_back({SpotOf(buffer.address), buffer.size, i});
    }
  }

  void Enter(std::size_t step) {
    for (const auto& [spot, size, buffer] : born_[step]) {
      live_.erase(live_.lower_bound(spot), live_.lower_bound({spot.first, spot.second + size}));
      live_[spot] = buffer;
    }
  }

  int At(const Address& address) const {
    return std::prev(live_.upper_bound(SpotOf(address)))->second;
  }

 private:
  std::vector<std::vector<std::tuple<Spot, std::uint64_t, int>>> born_;
  std::map<Spot, int> live_;  // and dead ones, until another takes their place
};

/// Goes through the steps of a stage, finding room for the buffers of each.
class Parker {
 public:
  Parker(Stage stage, ArenaBlocks blocks)
      : stage_(std::move(stage)),
        blocks_(std::move(blocks)),
        packed_(stage_.buffers),
        live_(stage_),
        used_(std::max<std::size_t>(blocks_.size(), 1)) {}

  bool Run() {
    if (!SetAlarmAside()) return false;
    for (; step_ < stage_.steps.size(); ++step_) {
      std::erase_if(present_, [&](const auto& entry) {
        return packed_[entry.second].last_step < static_cast<int>(step_);
      });
      live_.Enter(step_);
      if (!PlaceOperands()) return false;
      ForEachArenaAddress(stage_.steps[step_], [&](Address& address) {
        const int buffer = live_.At(address);
        const Address& now = stage_.buffers[buffer].address;
        address = {Space::kArena, now.index,
                   now.offset + address.offset - packed_[buffer].address.offset};
      });
    }
    return true;
  }

  Parking Finish(Stage& stage) && {
    std::vector<runtime::Lifetime> absences;
    for (const Absence& absence : absences_) {
      const Parking::Move& out = parking_.moves[absence.out];
      absences.push_back({absence.out, absence.back + 1, out.size});
    }
    const runtime::Packing packing = runtime::PackBuffers(absences, {.effort = 0});
    for (std::size_t i = 0; i < absences_.size(); ++i) {
      parking_.moves[absences_[i].out].host_offset = packing.offsets[i];
      parking_.moves[absences_[i].back].host_offset = packing.offsets[i];
    }
    parking_.host_bytes = packing.size;
    stage_.arena_blocks = std::move(used_);
    // Tensors move between launches, so each step needs its own.
    stage_.merging = {};
    stage = std::move(stage_);
    return std::move(parking_);
  }

 private:
  /// Indices of moves. A buffer that is never wanted again has no move back.
  struct Absence {
    std::int64_t out, back;
  };

  /// It must stay in one place, while no step names it.
  bool SetAlarmAside() {
    if (!stage_.alarm || stage_.alarm->address.space != Space::kArena) return true;
    if (blocks_.empty() || blocks_[0] < kAlignment) return false;
    used_[0] = blocks_[0];
    blocks_[0] -= kAlignment;
    stage_.alarm->address = {Space::kArena, 0, blocks_[0]};
    return true;
  }

  bool IsPresent(int buffer) const {
    const auto found = present_.find(SpotOf(stage_.buffers[buffer].address));
    return found != present_.end() && found->second == buffer;
  }

  bool PlaceOperands() {
    operands_.clear();
    ForEachArenaAddress(stage_.steps[step_], [&](const Address& address) {
      const int buffer = live_.At(address);
      if (!std::ranges::count(operands_, buffer)) operands_.push_back(buffer);
    });
    std::ranges::stable_sort(operands_, std::greater(), [&](int i) { return packed_[i].size; });
    const auto place = [&](int buffer) { return IsPresent(buffer) || PlaceCheaply(buffer); };
    if (std::ranges::all_of(operands_, place)) return true;
    // The operands are in each other's way, so they start again in an empty arena.
    while (!present_.empty()) Park(present_.begin()->second);
    ArenaBlocks filled(blocks_.size());
    return std::ranges::all_of(operands_, [&](int buffer) {
      for (int block = 0; block < std::ssize(blocks_); ++block) {
        if (filled[block] + packed_[buffer].size > blocks_[block]) continue;
        Put(buffer, {block, filled[block]});
        filled[block] += packed_[buffer].size;
        return true;
      }
      return false;
    });
  }

  /// Takes the spot that sends the fewest bytes to the host, by choice the one it was packed at.
  bool PlaceCheaply(int buffer) {
    const std::uint64_t size = packed_[buffer].size;
    std::vector<Spot> spots = {SpotOf(packed_[buffer].address)};
    for (int block = 0; block < std::ssize(blocks_); ++block) {
      spots.emplace_back(block, 0);
      spots.emplace_back(block, blocks_[block] - std::min(size, blocks_[block]));
    }
    for (const auto& [spot, other] : present_)
      spots.emplace_back(spot.first, spot.second + packed_[other].size);

    std::optional<Spot> best;
    std::uint64_t fewest = UINT64_MAX;
    for (const Spot& spot : spots) {
      if (spot.first >= std::ssize(blocks_) || spot.second + size > blocks_[spot.first]) continue;
      std::uint64_t bytes = 0;
      bool is_blocked = false;
      for (const int other : InTheWay(spot, size)) {
        bytes += packed_[other].size;
        is_blocked = is_blocked || std::ranges::count(operands_, other);
      }
      if (is_blocked || bytes >= fewest) continue;
      fewest = bytes;
      best = spot;
      if (bytes == 0) break;
    }
    if (!best) return false;
    for (const int other : InTheWay(*best, size)) Park(other);
    Put(buffer, *best);
    return true;
  }

  std::vector<int> InTheWay(const Spot& spot, std::uint64_t size) const {
    std::vector<int> buffers;
    auto next = present_.lower_bound({spot.first, spot.second + size});
    while (next != present_.begin()) {
      const auto& [start, buffer] = *--next;
      if (start.first != spot.first || start.second + packed_[buffer].size <= spot.second) break;
      buffers.push_back(buffer);
    }
    return buffers;
  }

  void Park(int buffer) {
    const ArenaBuffer& now = stage_.buffers[buffer];
    present_.erase(SpotOf(now.address));
    if (now.first_step == static_cast<int>(step_)) return;  // It holds nothing yet.
    away_[buffer] = absences_.size();
    absences_.push_back({std::ssize(parking_.moves), std::ssize(parking_.moves)});
    parking_.moves.push_back({step_, true, now.address, 0, now.size});
  }

  void Put(int buffer, const Spot& spot) {
    ArenaBuffer& now = stage_.buffers[buffer];
    now.address = {Space::kArena, spot.first, spot.second};
    present_[spot] = buffer;
    used_[spot.first] = std::max(used_[spot.first], spot.second + now.size);
    if (const auto away = away_.extract(buffer)) {
      absences_[away.mapped()].back = std::ssize(parking_.moves);
      parking_.moves.push_back({step_, false, now.address, 0, now.size});
    }
  }

  Stage stage_;
  ArenaBlocks blocks_;
  const std::vector<ArenaBuffer> packed_;
  LiveBuffers live_;  // as they were packed
  ArenaBlocks used_;
  std::size_t step_ = 0;
  std::vector<int> operands_;
  std::map<Spot, int> present_;      // by where they are now
  std::map<int, std::size_t> away_;  // to their absences
  std::vector<Absence> absences_;
  Parking parking_;
};

}  // namespace

bool Within(const ArenaBlocks& needed, const ArenaBlocks& held) {
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (needed[i] > (i < held.size() ? held[i] : 0)) return false;
  }
  return true;
}

std::vector<std::vector<std::uint64_t>> OperandSizes(Stage stage) {
  std::vector<std::vector<std::uint64_t>> sizes(stage.steps.size());
  LiveBuffers live(stage);
  for (std::size_t step = 0; step < sizes.size(); ++step) {
    live.Enter(step);
    std::set<int> named;
    ForEachArenaAddress(stage.steps[step], [&](const Address& address) {
      const int buffer = live.At(address);
      sizes[step].push_back(named.insert(buffer).second ? stage.buffers[buffer].size : 0);
    });
  }
  return sizes;
}

std::optional<Parking> FitArena(Stage& stage, const ArenaBlocks& blocks) {
  if (Within(stage.arena_blocks, blocks)) return Parking();
  Parker parker(stage, blocks);
  if (!parker.Run()) return std::nullopt;
  return std::move(parker).Finish(stage);
}

}  // namespace tonnage::plugin
