#pragma once

#include <span>

#include "execution/stream.hpp"

namespace tonnage::plugin {

/// Takes a RESIDENCY=ON_DEMAND network off its device, and brings it back. Thread-safe.
class Tenancy {
 public:
  Tenancy(runtime::Engine& engine, runtime::AccountPtr account, const NetworkPlan& plan,
          WeightStore& weights, StageCache& stages, StreamPool& streams);
  Tenancy(const Tenancy&) = delete;
  Tenancy& operator=(const Tenancy&) = delete;
  ~Tenancy();

  /// Runs `work` with the weights allocated, and with the plan's scratch in the streams, which the
  /// caller has leased. `work` may run again after OutOfMemory, and must leave them idle.
  void Run(std::span<Stream* const> streams, const std::function<void()>& work,
           const std::atomic<bool>* cancelled = nullptr);
  /// Brings the network back, and waits for its weights.
  void Fetch(std::span<Stream* const> streams);
  void Evict();

 private:
  void Enter(std::span<Stream* const> streams);
  void Leave() noexcept;

  runtime::Engine& engine_;
  const runtime::AccountPtr account_;
  const NetworkPlan& plan_;
  WeightStore& weights_;
  StageCache& stages_;
  StreamPool& streams_;
  SharedArenas& arenas_;
  std::mutex restoring_;
  /// False until the load has come through, and once it is ending. Neither is an eviction.
  std::atomic<bool> counts_ = false;
  runtime::Residency::Tenant tenant_;
};

}  // namespace tonnage::plugin
