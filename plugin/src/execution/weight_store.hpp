#pragma once

#include <mutex>
#include <unordered_map>

#include "execution/spill_file.hpp"
#include "opencl/engine.hpp"
#include "plan/network_plan.hpp"
#include "tonnage/core.hpp"

namespace tonnage::plugin {

/// Where a stage finds one of its weights: in `buffer`, or on the host if it is streamed.
struct WeightLocation {
  runtime::BufferPtr buffer;
  std::uint64_t offset = 0;
  const std::byte* streamed = nullptr;
  /// Whether it came after the load. Such a weight lasts only as long as stages hold it.
  bool late = false;
};

/// One network's weights, by key. Thread-safe once loaded.
class WeightStore {
 public:
  WeightStore(runtime::Engine& engine, runtime::AccountPtr account)
      : engine_(engine), account_(std::move(account)) {}
  WeightStore(const WeightStore&) = delete;
  WeightStore& operator=(const WeightStore&) = delete;
  ~WeightStore();

  /// Reserves all of the plan's memory in `reservation`, then uploads its weights.
  void Load(const NetworkPlan& plan, runtime::Reservation& reservation,
            const ProgressCallback& callback);

  /// Uploads those that the load did not foresee.
  std::vector<WeightLocation> Locate(const std::vector<graph::Constant>& weights,
                                     std::uint64_t max_allocation);

  /// The keys of what Load provided.
  const std::unordered_set<std::uint64_t>& keys() const { return keys_; }

 private:
  struct LateWeight {
    std::weak_ptr<runtime::Buffer> buffer;
    std::uint64_t offset = 0;
  };

  std::vector<runtime::BufferPtr> LoadOwn(const NetworkPlan& plan,
                                          runtime::Reservation& reservation,
                                          const ProgressCallback& callback);
  std::vector<runtime::BufferPtr> LoadShared(const NetworkPlan& plan,
                                             runtime::Reservation& reservation,
                                             const ProgressCallback& callback);
  void Spill(const NetworkPlan& plan);

  runtime::Engine& engine_;
  const runtime::AccountPtr account_;
  std::unordered_map<std::uint64_t, WeightLocation> loaded_;
  std::unordered_set<std::uint64_t> keys_;
  std::vector<runtime::Block> borrowed_;
  std::unique_ptr<SpillFile> spill_;

  std::mutex mutex_;
  std::unordered_map<std::uint64_t, LateWeight> late_;
};

}  // namespace tonnage::plugin
