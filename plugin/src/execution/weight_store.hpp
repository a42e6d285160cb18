#pragma once

#include <mutex>
#include <unordered_map>

#include "execution/parked_weights.hpp"
#include "execution/shared_weights.hpp"
#include "execution/weight_return.hpp"
#include "plan/network_plan.hpp"
#include "tonnage/core.hpp"

namespace tonnage::plugin {

/// Where a stage finds one of its weights: in a buffer, or on the host if it is streamed.
struct WeightLocation {
  const runtime::Buffer* buffer() const { return loaded ? loaded->get() : late.get(); }

  /// The store's hold on a block of the load, which is another buffer after each eviction.
  const runtime::BufferPtr* loaded = nullptr;
  /// A block that came after the load. It lasts only as long as stages hold it.
  runtime::BufferPtr late;
  std::uint64_t offset = 0;
  const ParkedWeights* streamed = nullptr;
  /// The position, in a WeightReturn, by which a weight of the load has arrived.
  std::uint64_t end = 0;
};

/// One network's weights, by key. Locate and returning are thread-safe.
class WeightStore {
 public:
  WeightStore(runtime::Engine& engine, runtime::AccountPtr account, const NetworkPlan& plan)
      : engine_(engine), account_(std::move(account)), plan_(plan) {}
  WeightStore(const WeightStore&) = delete;
  WeightStore& operator=(const WeightStore&) = delete;
  ~WeightStore();

  /// Reserves all of the plan's memory in `reservation`, then uploads its weights. Under
  /// RESIDENCY=ON_DEMAND, it reserves only the requests' memory, and packs the weights on the host.
  void Load(runtime::Reservation& reservation, const ProgressCallback& callback);

  /// For ON_DEMAND: allocates the weights, which are away. They hold nothing until returning() has
  /// sent them.
  void Restore();
  /// For ON_DEMAND, while no inference runs.
  void Evict() noexcept;
  bool resident() const { return resident_; }
  /// Null if there is never anything to send.
  WeightReturn* returning() { return returning_ ? &*returning_ : nullptr; }

  /// Uploads those that the load did not foresee.
  std::vector<WeightLocation> Locate(const std::vector<graph::Constant>& weights);

  /// The keys of what Load provided.
  const std::unordered_set<std::uint64_t>& keys() const { return keys_; }

 private:
  struct LateWeight {
    std::weak_ptr<runtime::Buffer> buffer;
    std::uint64_t offset = 0;
  };

  void LoadOwn(runtime::Reservation& reservation, const ProgressCallback& callback);
  void LoadShared(runtime::Reservation& reservation, const ProgressCallback& callback);
  void Park(const ProgressCallback& callback);
  void RestoreOwn();
  void RestoreShared();
  /// Makes `buffers` those of the load's blocks.
  void Hold(const std::vector<runtime::BufferPtr>& buffers);
  void ParkStreamed();

  runtime::Engine& engine_;
  const runtime::AccountPtr account_;
  const NetworkPlan& plan_;
  // By block of the plan.
  std::vector<runtime::BufferPtr> buffers_;
  std::vector<std::uint64_t> positions_;
  std::vector<std::string> shared_names_;
  std::vector<std::shared_ptr<SharedWeights::Anchor>> anchors_;
  std::vector<runtime::Block> borrowed_;

  std::unordered_map<std::uint64_t, WeightLocation> loaded_;
  std::unordered_set<std::uint64_t> keys_;
  std::optional<ParkedWeights> streamed_;
  std::optional<ParkedWeights> parked_;
  std::optional<WeightReturn> returning_;
  bool resident_ = false;

  std::mutex mutex_;
  std::unordered_map<std::uint64_t, LateWeight> late_;
};

}  // namespace tonnage::plugin
