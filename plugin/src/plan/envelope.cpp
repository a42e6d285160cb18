#include "plan/envelope.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tonnage::plugin {
namespace {

bool Raise(std::uint64_t& most, std::uint64_t bytes) {
  return std::exchange(most, std::max(most, bytes)) < bytes;
}

bool Raise(std::vector<std::uint64_t>& most, const std::vector<std::uint64_t>& blocks) {
  most.resize(std::max(most.size(), blocks.size()));
  bool grew = false;
  for (std::size_t i = 0; i < blocks.size(); ++i) grew = Raise(most[i], blocks[i]) || grew;
  return grew;
}

std::uint64_t Sum(const std::vector<std::uint64_t>& sizes) {
  return std::reduce(sizes.begin(), sizes.end());
}

}  // namespace

Envelope::Envelope(const std::vector<StageNodePtr>& loaded) {
  for (const StageNodePtr& node : loaded) {
    TakeWeights(*node);
    if (!node->reserves_memory) continue;
    TakeSizes(*node);
    TakeOperands(node);
    Raise(arena_, node->stage.arena_blocks);
  }
  loaded_arena_ = arena_;
}

StageCompiler Envelope::AfterLoading(const StageCompiler& compiler) const {
  return compiler.AfterLoading(weights_, loaded_arena_.empty() ? 0 : loaded_arena_.front());
}

bool Envelope::TakeWeights(const StageNode& node) {
  const std::size_t before = weights_.size();
  for (const graph::Constant& weight : node.stage.weights) weights_.insert(weight.Key());
  return weights_.size() > before;
}

bool Envelope::TakeSizes(const StageNode& node) {
  using Kind = graph::Binding::Kind;
  const int carry = static_cast<int>(node.depth % 2);
  bool grew = Raise(bindings_[{true, Kind::kCarried, carry}], node.carry_bytes);
  const auto take = [&](bool is_output, const std::vector<graph::Binding>& bindings,
                        const graph::TensorTypes& types) {
    for (std::size_t i = 0; i < bindings.size(); ++i) {
      const auto [kind, index] = bindings[i];
      if (kind == Kind::kCarried) continue;
      grew = Raise(bindings_[{is_output, kind, index}], Aligned(types[i].Bytes())) || grew;
    }
  };
  take(false, node.inputs, node.stage.inputs);
  take(true, node.outputs, node.stage.outputs);
  return grew;
}

void Envelope::TakeOperands(const StageNodePtr& taken) {
  const StageNode& node = *taken;
  if (!fullest_ || Sum(node.stage.arena_blocks) > Sum(fullest_->stage.arena_blocks))
    fullest_ = taken;
  const std::vector<std::vector<std::uint64_t>> sizes = OperandSizes(node.stage);
  std::map<std::pair<std::string, std::string>, int> seen;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const Step& step = node.stage.steps[i];
    const auto* launch = std::get_if<Launch>(&step.action);
    const std::pair name(step.layer ? step.layer->name : "", launch ? launch->entry : "");
    Raise(operands_[{name.first, name.second, seen[name]++}], sizes[i]);
  }
  std::vector<std::uint64_t> carried;
  for (const graph::TensorType& type : node.carried_types) carried.push_back(Aligned(type.Bytes()));
  Raise(carried_[node.depth], carried);
}

void Envelope::WidenForSums(std::uint64_t max_allocation) {
  for (const auto& [depth, sizes] : carried_) {
    const StageNode carrier{.depth = depth, .carry_bytes = Sum(sizes)};
    if (TakeSizes(carrier)) wider_.emplace_back(std::make_shared<const StageNode>(carrier), true);
  }
  std::uint64_t largest_step = 0;
  for (const auto& [step, sizes] : operands_) Raise(largest_step, Sum(sizes));
  if (largest_step <= Sum(needs_arena_ ? arena_ : loaded_arena_)) return;
  needs_arena_ = true;
  if (largest_step <= Sum(arena_) || largest_step > max_allocation) return;
  // A report then shows the fullest stage, in the arena that it will have.
  StageNode roomy = *fullest_;
  roomy.stage.arena_blocks.at(0) = largest_step;
  wider_.emplace_back(std::make_shared<const StageNode>(std::move(roomy)), false);
}

void Envelope::Widen(const StageNodePtr& node) {
  TakeOperands(node);
  const bool has_new_weights = TakeWeights(*node);
  const bool is_wider = TakeSizes(*node) || has_new_weights;
  if (!needs_arena_ && !Within(node->stage.arena_blocks, loaded_arena_)) {
    Stage stage = node->stage;
    needs_arena_ = !FitArena(stage, loaded_arena_);
  }
  if (Raise(arena_, node->stage.arena_blocks) || is_wider) wider_.emplace_back(node, is_wider);
}

std::vector<StageNodePtr> Envelope::Probes() const {
  std::vector<StageNodePtr> probes;
  for (const auto& [node, is_wider] : wider_) {
    if (!is_wider && !needs_arena_) continue;
    StageNode probe = *node;
    probe.reserves_memory = true;
    probe.stage.merging = {};
    if (!needs_arena_) probe.stage.arena_blocks.clear();
    probes.push_back(std::make_shared<const StageNode>(std::move(probe)));
  }
  return probes;
}

}  // namespace tonnage::plugin
