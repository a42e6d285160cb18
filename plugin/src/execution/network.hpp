#pragma once

#include "core/plugin.hpp"
#include "execution/dispatcher.hpp"
#include "execution/stream.hpp"

namespace tonnage::plugin {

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
  const graph::Model& SourceModel() const override { return plan_.compiler.model(); }
  const Config& GivenConfig() const override { return plan_.settings.given; }

  /// Compiles and loads a stage that the load did not foresee. It does not enter the cache.
  LoadedStagePtr LoadLateStage(const Scratch& scratch,
                               const std::function<StageNode(const StageCompiler&)>& compile);

  runtime::Engine& engine() const { return engine_; }
  const runtime::AccountPtr& account() const { return owner_.account; }
  const NetworkPlan& plan() const { return plan_; }
  StageCache& stages() { return stages_; }
  StreamPool& streams() { return streams_; }
  Dispatcher& dispatcher() { return dispatcher_; }

 private:
  /// Closes the account after all that the network itself holds has gone.
  struct Owner {
    ~Owner() { ledger.Close(account); }

    runtime::Ledger& ledger;
    const runtime::AccountPtr account;
  };

  /// Builds a stage's programs and finds or uploads its weights.
  LoadedStagePtr LoadStage(StageNodePtr node);
  void WarnOfSmallGroups(int largest_group);

  runtime::Engine& engine_;
  const NetworkPlan plan_;
  const std::vector<TensorInfo> inputs_;
  const std::vector<TensorInfo> outputs_;
  const Owner owner_;
  Warnings warnings_;
  WeightStore weights_;
  KernelTable kernels_;
  StageCache stages_;
  StreamPool streams_;
  Dispatcher dispatcher_;
};

}  // namespace tonnage::plugin
