#pragma once

#include <set>

#include "core/plugin.hpp"
#include "execution/dispatcher.hpp"
#include "execution/foresight.hpp"
#include "execution/late_tilings.hpp"
#include "execution/open_calls.hpp"
#include "execution/rearrangement_lock.hpp"
#include "execution/tenancy.hpp"

namespace tonnage::plugin {

class Request;

/// A plan, loaded. Requests keep it alive.
class Network final : public IExecutableNetwork, public std::enable_shared_from_this<Network> {
 public:
  /// Does all that the plan says, or throws and leaves the device's figures as they were.
  Network(runtime::Engine& engine, NetworkPlan plan, const ProgressCallback& progress);

  std::shared_ptr<IInferRequest> CreateRequest() override;
  const std::vector<TensorInfo>& Ports(Direction direction) const override;
  Parameter GetMetric(const std::string& key) const override;
  Parameter GetConfig(const std::string& key) const override;
  MemoryFigures Memory() const override;
  MemoryPlan Plan() const override;
  void ResetPeakMemory() override;
  void ReleaseMemory() override;
  void Evict() override;
  void Prefetch() override;
  void Close() override;
  const graph::Model& SourceModel() const override { return plan_.compiler.source(); }
  const Config& GivenConfig() const override { return plan_.settings.given; }

  /// Whatever uses the network's memory does so within a call. The members below are for such.
  OpenCalls::Call BeginCall() { return calls_.Begin(); }
  /// Tells of a request that Close must empty, and of its end, which needs no call.
  void Register(Request& request);
  void Unregister(Request& request);
  /// Runs `work` on a stream, with the network on the device. If it throws OutOfMemory while other
  /// networks are running, it runs again once they have made room.
  void WithStream(const std::function<void(StreamPool::Lease&)>& work,
                  const std::atomic<bool>* cancelled = nullptr);
  /// Compiles a stage that the load did not foresee, has `make_room` for it, and loads it. It does
  /// not enter the cache. A first stage gives its `shapes`, since it may have been planned ahead.
  LoadedStagePtr LoadLateStage(const Scratch& scratch,
                               const std::function<StageNode(const StageCompiler&)>& compile,
                               const std::function<void(const StageNodePtr&)>& make_room,
                               const graph::TraceInputs* shapes = nullptr);
  /// Builds a stage's programs and finds or uploads its weights.
  LoadedStagePtr LoadStage(StageNodePtr node);
  /// Remembers how an inference was cut that the load did not plan.
  void KeepTiling(const TilingPtr& tiling);

  /// These three are for a caller that has no stream. The first frees what earlier shapes left in
  /// idle streams and cached stages, if that comes to `bytes`.
  bool DropLeftovers(std::uint64_t bytes);
  bool CouldStreamMore(const StageNodePtr& node, std::uint64_t bytes);
  /// Waits for the running inferences, and loads the weights anew with `bytes` fewer on the device.
  /// It is done already if another thread has done so since `rearrangements()` gave `seen`.
  bool StreamMore(const StageNodePtr& node, std::uint64_t bytes, int seen);
  /// For a caller that has a stream.
  int rearrangements() const { return rearrangements_; }

  runtime::Engine& engine() const { return engine_; }
  const runtime::AccountPtr& account() const { return owner_.account; }
  const NetworkPlan& plan() const { return plan_; }
  Warnings& warnings() { return warnings_; }
  StageCache& stages() { return stages_; }
  const LateTilings& tilings() const { return tilings_; }
  WeightStore& weights() { return *weights_; }
  Dispatcher& dispatcher() { return dispatcher_; }

 private:
  /// Takes the plan's memory, or throws and holds none of it. Requests keep theirs throughout.
  void Load(const ProgressCallback& progress);
  void Unload();
  /// Holds the weights where they are, after loading them if a failure left them unloaded.
  std::shared_lock<std::shared_mutex> HoldLoaded();
  void StartTenancy();
  Statistics ResidencyMetric() const;
  /// The plan's, and if that is not tiled, those of the last inference that was.
  std::vector<std::string> Adaptations() const;

  /// Closes the account after all that the network itself holds has gone.
  struct Owner {
    ~Owner() { ledger.Close(account); }

    runtime::Ledger& ledger;
    const runtime::AccountPtr account;
  };

  /// As LoadStage, once the programs are built.
  LoadedStagePtr Assemble(StageNodePtr node);
  /// Tells the log and the plan's warnings of a stage that is to run.
  void Announce(const StageNode& node);
  StageCompiler LateCompiler(const ScratchLayout& scratch) const;
  ForeseenStage Foresee(const graph::TraceInputs& shapes);
  void WarnOfSmallGroups(int largest_group);

  runtime::Engine& engine_;
  NetworkPlan plan_;
  /// Owned to load or unload, and for NetworkPlan::SwapWeights.
  RearrangementLock rearranging_;
  /// Held for that too, so that a report of the plan waits for no inference.
  mutable std::mutex plan_mutex_;
  int rearrangements_ = 0;
  const std::vector<TensorInfo> inputs_;
  const std::vector<TensorInfo> outputs_;
  const Owner owner_;
  Warnings warnings_;
  std::optional<WeightStore> weights_;
  KernelTable kernels_;
  StageCache stages_;
  LateTilings tilings_;
  std::optional<StreamPool> streams_;
  std::optional<Tenancy> tenancy_;      // under RESIDENCY=ON_DEMAND
  std::optional<Foresight> foresight_;  // under PLAN_AHEAD; it uses all of the above
  Dispatcher dispatcher_;
  OpenCalls calls_;
  std::mutex requests_mutex_;
  std::set<Request*> requests_;
};

}  // namespace tonnage::plugin
