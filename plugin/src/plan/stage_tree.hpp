#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/tracer.hpp"
#include "plan/compile.hpp"
#include "plan/dump.hpp"
#include "plan/parking.hpp"
#include "stage/settings.hpp"

namespace tonnage::plugin {

inline std::uint64_t Aligned(std::uint64_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// A compiled segment: one node of a network's tree of stages.
struct StageNode {
  /// Follows from the input shapes, and from all that was read back on the way here.
  std::string key;
  std::int64_t depth = 0;
  Stage stage;
  std::vector<graph::Binding> inputs, outputs;
  std::shared_ptr<const graph::TraceState> next;
  std::vector<graph::Readback> readbacks;

  /// The tensors that it hands to the next stage, and where they lie in its carry block.
  graph::TensorTypes carried_types;
  std::vector<std::uint64_t> carried_offsets;
  std::uint64_t carry_bytes = 0;
  /// Whether the estimate answers for its shapes. It does not for a guess, which serves only to
  /// find weights and kernels, nor for an input with no bound.
  bool reserves_memory = true;
  Parking parking;
  /// For a tile, whose inputs and outputs all lie in one buffer: how many such buffers take turns.
  int tile_buffers = 0;
};

using StageNodePtr = std::shared_ptr<const StageNode>;

struct Decoder;
struct Prefill;

/// Makes the nodes of one model's tree. Thread-safe, and pure but for DUMP_DIR.
class StageCompiler {
 public:
  StageCompiler(std::shared_ptr<const graph::Model> model, runtime::DeviceInfo device,
                const Settings& settings);

  static std::string RootKey(const graph::TraceInputs& inputs);
  static std::string ChildKey(const std::string& parent,
                              const std::vector<graph::Constant>& readbacks);

  StageNode Root(const graph::TraceInputs& inputs) const;
  StageNode Child(const StageNode& parent, const std::vector<graph::Constant>& readbacks) const;
  /// With no key and no bindings. After loading, it is a tile's size that keeps it within the
  /// arena, so nothing is parked.
  StageNode Tile(graph::Graph graph) const;

  StageNode Compile(graph::Segment segment, std::string key, std::int64_t depth,
                    bool reserves_memory) const;

  /// A compiler for the time after loading, which adds no weights for what follows from shapes.
  /// `resident` must outlive it.
  StageCompiler AfterLoading(const std::unordered_set<std::uint64_t>& resident,
                             std::uint64_t arena_capacity) const;
  StageCompiler WithoutDump() const;
  /// From now on, a stage compiled after loading that reserves memory adds no weight, and runs in
  /// this arena if each of its steps can.
  void ConfineTo(std::optional<ArenaBlocks> arena) { confinement_ = std::move(arena); }
  void LimitGroups(int largest_group) { device_.max_work_group_size = largest_group; }

  /// What is compiled: the source, as LOGITS and MAX_CONTEXT change it.
  const graph::Model& model() const { return *model_; }
  const graph::Model& source() const { return *source_; }
  /// Null without MAX_CONTEXT.
  const Decoder* decoder() const { return decoder_.get(); }
  /// Null with MAX_CONTEXT, or without PREFILL_CHUNK.
  const Prefill* prefill() const { return prefill_.get(); }
  const std::shared_ptr<const graph::Model>& shared_model() const { return source_; }
  const runtime::DeviceInfo& device() const { return device_; }
  const CompileOptions& options() const { return options_; }

 private:
  std::shared_ptr<const graph::Model> source_, model_;
  std::shared_ptr<const Decoder> decoder_;
  std::shared_ptr<const Prefill> prefill_;
  runtime::DeviceInfo device_;
  CompileOptions options_;
  std::optional<ArenaBlocks> confinement_;
  std::shared_ptr<Dump> dump_;  // null without DUMP_DIR
};

/// The stages that are known before the first inference.
struct StageTree {
  /// The nodes, then the probes.
  std::vector<StageNodePtr> Counted() const;

  std::vector<StageNodePtr> nodes;
  /// Stages at other shapes, whose memory is reserved too, but which are not loaded.
  std::vector<StageNodePtr> probes;
  /// Stages at other shapes that have kernels of their own, which a load builds too.
  std::vector<StageNodePtr> kernel_probes;
  /// The tensors whose sizes nothing bounds. If there are any, more memory may be needed later.
  std::vector<std::string> unbounded;
  std::vector<std::string> notes;  ///< as MemoryEstimate's
  bool is_cut_short = false;       ///< by WithoutProbes
  /// The weights that loading provides. Other constants are a stage's own affair.
  std::vector<graph::Constant> weights;
  /// Whether the outputs have the same shapes in every inference.
  bool fixed_outputs = false;
};

/// A tree of just these nodes.
StageTree TreeOf(std::vector<StageNodePtr> nodes, std::vector<StageNodePtr> probes = {});

bool IsBounded(const graph::Port& port);
bool IsStatic(const graph::Port& port);

}  // namespace tonnage::plugin
