#pragma once

#include <map>
#include <tuple>

#include "plan/stage_tree.hpp"

namespace tonnage::plugin {

/// The most that any of a network's stages needs of each kind of memory. It picks out the few
/// stages at other shapes that an estimate must count.
class Envelope {
 public:
  explicit Envelope(const std::vector<StageNodePtr>& loaded);

  /// A compiler as inferences will have. The envelope must outlive it.
  StageCompiler AfterLoading(const StageCompiler& compiler) const;
  void Widen(const StageNodePtr& node);
  /// Where tensors peak at different shapes, a sum of them may peak at yet another. This makes room
  /// for each step, and for what each stage carries, with all of its tensors at their largest.
  void WidenForSums(std::uint64_t max_allocation);
  /// The stages that widened it. They have no arenas if all can run in that of the loaded stages.
  std::vector<StageNodePtr> Probes() const;

 private:
  /// These two say whether anything grew.
  bool TakeWeights(const StageNode& node);
  bool TakeSizes(const StageNode& node);
  void TakeOperands(const StageNodePtr& taken);

  std::unordered_set<std::uint64_t> weights_;
  std::map<std::tuple<bool, graph::Binding::Kind, int>, std::uint64_t> bindings_;  // out, or in
  /// The largest of each operand, by layer, kernel and which of that layer's steps it is.
  std::map<std::tuple<std::string, std::string, int>, std::vector<std::uint64_t>> operands_;
  std::map<std::int64_t, std::vector<std::uint64_t>> carried_;  // by depth
  StageNodePtr fullest_;
  ArenaBlocks arena_;
  ArenaBlocks loaded_arena_;
  bool needs_arena_ = false;
  std::vector<std::pair<StageNodePtr, bool>> wider_;  // and whether in more than its arena
};

}  // namespace tonnage::plugin
