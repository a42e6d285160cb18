#pragma once

#include <functional>
#include <set>

#include "plan/network_plan.hpp"

namespace tonnage::plugin {

/// The weights in a device's shared pool, as planning sees them. It reads a plan's weights once,
/// and only if the pool holds anything.
class PoolView {
 public:
  /// `keeps` takes a name of NameByContents, and is null for an empty pool.
  explicit PoolView(std::function<bool(const std::string&)> keeps = {})
      : keeps_(std::move(keeps)) {}

  /// By block.
  std::vector<bool> Holds(const std::vector<WeightBlock>& blocks);
  /// For an estimate of networks that load in turn.
  void Add(const std::vector<WeightBlock>& blocks);
  std::vector<std::string> NamesOf(const std::vector<WeightBlock>& blocks);

 private:
  std::function<bool(const std::string&)> keeps_;
  std::set<std::string> added_;
  std::map<std::vector<std::uint64_t>, std::string> names_;  // by the keys of a block's weights
};

/// What a plan asks of each limit.
struct Demand {
  std::uint64_t own = 0;        ///< device_bytes, all of which a network's own budget counts
  std::uint64_t added = 0;      ///< that, less the shared weights that the device has already
  std::uint64_t committed = 0;  ///< that, with the driver's rounding
  std::uint64_t largest = 0;    ///< allocation
};

/// How a demand stands against the limit that leaves it the least room.
struct Verdict {
  enum class Limit : std::uint8_t { kFreeMemory, kDeviceBudget, kOwnBudget, kLargestAllocation };

  bool Fits() const { return needed <= available; }
  std::uint64_t Shortfall() const { return needed - std::min(needed, available); }
  std::int64_t Headroom() const;

  Limit limit = Limit::kFreeMemory;
  std::string name;  ///< as MemoryEstimate::limit
  std::uint64_t needed = 0;
  std::uint64_t available = 0;
};

/// What a device has left for a network, read once so that planning stays pure.
struct Room {
  /// The tightest of these and a network's own budget.
  std::uint64_t Available(const Settings& settings) const;
  /// By block of the plan's weights, whether the device has it already.
  std::vector<bool> SharedBlocks(const NetworkPlan& plan) const;
  Demand DemandOf(const NetworkPlan& plan) const;
  Verdict Judge(const Demand& demand, const Settings& settings) const;
  Verdict Judge(const NetworkPlan& plan) const { return Judge(DemandOf(plan), plan.settings); }
  /// Reads no weight unless the answer depends on it.
  bool Fits(const NetworkPlan& plan) const;
  /// Whether a block of weights that wait on the host would be pinned, and not in a file.
  bool Pins(std::uint64_t bytes, const runtime::DeviceInfo& device) const;
  void Take(const Demand& demand);

  std::uint64_t free = 0;
  std::optional<std::uint64_t> within_budget;
  std::optional<std::uint64_t> device_budget;  ///< the whole of it
  std::uint64_t pinned = UINT64_MAX;           ///< what HOST_MEMORY_BUDGET has left
  std::uint64_t held_by_others = 0;
  std::string budget_key = "DEVICE_MEMORY_BUDGET";  ///< the one that `within_budget` is of
  std::shared_ptr<PoolView> pool = std::make_shared<PoolView>();
};

}  // namespace tonnage::plugin
