#include "execution/network.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "execution/group_limit.hpp"
#include "execution/metrics.hpp"
#include "execution/request.hpp"
#include "graph/ports.hpp"
#include "plan/config.hpp"

namespace tonnage::plugin {

Network::Network(runtime::Engine& engine, NetworkPlan plan, const ProgressCallback& progress)
    : engine_(engine),
      plan_(std::move(plan)),
      inputs_(Describe(plan_.compiler.model().inputs)),
      outputs_(Describe(plan_.compiler.model().outputs)),
      owner_{engine.ledger(),
             engine.ledger().Open(plan_.compiler.model().name, plan_.settings.budget)},
      warnings_(plan_.settings.log, plan_.compiler.model().name),
      weights_(engine, account()),
      kernels_(engine, plan_, warnings_),
      streams_(engine, account(), plan_),
      dispatcher_(plan_.settings.streams) {
  runtime::Reservation reservation;
  weights_.Load(plan_, reservation, progress);

  std::vector<const Stage*> stages;
  stages.reserve(plan_.tree.nodes.size());
  for (const StageNodePtr& node : plan_.tree.nodes) stages.push_back(&node->stage);
  kernels_.Build(stages, progress);

  std::vector<LoadedStagePtr> loaded;
  for (const StageNodePtr& node : plan_.tree.nodes)
    stages_.Pin(loaded.emplace_back(LoadStage(node)));
  streams_.Load(loaded, reservation);
  WarnOfSmallGroups(plan_.device().max_work_group_size);

  const Log& log = plan_.settings.log;
  log.Info("'{}' is loaded on {} in {}, and needs {}", SourceModel().name, engine.info().id,
           ToString(plan_.settings.compile.precision), FormatBytes(plan_.DeviceBytes()));
  for (const std::string& adaptation : plan_.adaptations)
    log.Info("'{}': {}", SourceModel().name, adaptation);
}

void Network::WarnOfSmallGroups(int largest_group) {
  if (largest_group == engine_.info().max_work_group_size) return;
  warnings_.Add("work-groups",
                fmt::format("The driver of {} limits a kernel to work-groups of {}, so the kernels "
                            "differ from those of an estimate, and may be slower",
                            engine_.info().id, largest_group));
}

LoadedStagePtr Network::LoadLateStage(
    const Scratch& scratch, const std::function<StageNode(const StageCompiler&)>& compile) {
  const runtime::Buffer* arena = scratch.At({Slot::Kind::kArena, 0});
  StageCompiler compiler = plan_.compiler.AfterLoading(weights_.keys(), arena ? arena->size() : 0);
  return WithinGroupLimits(compiler.device().max_work_group_size, [&](int largest_group) {
    compiler.LimitGroups(largest_group);
    LoadedStagePtr stage = LoadStage(std::make_shared<const StageNode>(compile(compiler)));
    WarnOfSmallGroups(largest_group);
    return stage;
  });
}

LoadedStagePtr Network::LoadStage(StageNodePtr node) {
  auto loaded = std::make_shared<LoadedStage>();
  loaded->node = std::move(node);
  const Stage& stage = loaded->node->stage;
  kernels_.Build({&stage}, {});
  loaded->launches = kernels_.Prepare(stage);
  loaded->merged_program = kernels_.MergedProgram(stage);
  for (const auto& [kernel, sentence] : SlowKernels(stage)) warnings_.Add(kernel, sentence);
  plan_.settings.log.Debug("'{}' has a stage of {} steps, with an arena of {}", SourceModel().name,
                           stage.steps.size(), FormatBytes(ArenaBytes(stage)));
  loaded->uploads.resize(stage.steps.size());
  for (std::size_t i = 0; i < stage.steps.size(); ++i) {
    const auto* upload = std::get_if<Upload>(&stage.steps[i].action);
    if (!upload) continue;
    Bytes& bytes = loaded->uploads[i];
    bytes.resize(upload->contents.type().Bytes());
    for (const graph::ByteRange& piece : upload->contents.Pieces(kPieceBytes)) {
      upload->contents.Read(piece, bytes.data() + piece.offset);
    }
  }
  loaded->weights = weights_.Locate(stage.weights, plan_.device().max_allocation);
  loaded->has_late_weights = std::ranges::any_of(loaded->weights, &WeightLocation::late);
  loaded->schedule = ScheduleStreaming(stage, plan_.arrangement.streaming);
  loaded->scratch = plan_.ScratchFor(*loaded->node, loaded->schedule);
  return loaded;
}

std::shared_ptr<IInferRequest> Network::CreateRequest() {
  return Request::Create(shared_from_this());
}

const std::vector<TensorInfo>& Network::Ports(Direction direction) const {
  return direction == Direction::kInput ? inputs_ : outputs_;
}

Parameter Network::GetMetric(const std::string& key) const {
  MetricTable metrics = MemoryMetrics([&] { return Memory(); });
  metrics["NETWORK_NAME"] = [&] { return plan_.compiler.model().name; };
  metrics["OPTIMAL_NUMBER_OF_INFER_REQUESTS"] = [&] { return plan_.settings.Requests(); };
  metrics["EXECUTION_DEVICES"] = [&] { return std::vector{engine_.info().id}; };
  metrics["GPU_MEMORY_ADAPTATIONS"] = [&] { return plan_.adaptations; };
  return Answer(std::move(metrics), key, "a network");
}

Parameter Network::GetConfig(const std::string& key) const {
  Settings settings = plan_.settings;
  settings.device_budget = engine_.ledger().budget();
  return ConfigValue(settings, key);
}

MemoryFigures Network::Memory() const { return engine_.ledger().Figures(account()); }

MemoryPlan Network::Plan() const {
  StageNodePtr node = plan_.LargestStage();
  const StageNodePtr late = stages_.Largest();
  if (!node || (late && ArenaBytes(late->stage) > ArenaBytes(node->stage))) node = late;
  MemoryPlan report = plan_.Report(node.get(), node && kernels_.MergedProgram(node->stage));
  report.warnings = warnings_.Sentences();
  for (std::size_t i = 0; i < report.layers.size(); ++i) {
    const Step& step = node->stage.steps[i];
    if (report.layers[i].kernel == step.kernel) report.layers[i].kernel = kernels_.KernelOf(step);
  }
  return report;
}

void Network::ResetPeakMemory() { engine_.ledger().ResetPeaks(account()); }

void Network::ReleaseMemory() { streams_.Release(); }

}  // namespace tonnage::plugin
