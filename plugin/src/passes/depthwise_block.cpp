#include "passes/depthwise_block.hpp"

#include "passes/graph_index.hpp"
#include "passes/magnitudes.hpp"
#include "passes/passes.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin {
namespace {

/// Finds the blocks of one graph.
class BlockFinder {
 public:
  BlockFinder(const graph::Graph& graph, const Holdings& holdings,
              const runtime::DeviceInfo& device, ElementType precision, std::int64_t most_parts)
      : index_(graph),
        holdings_(holdings),
        local_memory_(static_cast<std::int64_t>(device.local_memory)),
        precision_(precision),
        most_parts_(most_parts),
        is_taken_(graph.nodes.size()) {}

  /// The nodes, with each block in the place of its last part.
  std::vector<Node> Joined() {
    std::map<const Node*, Node> blocks;
    for (const Node& node : index_.graph().nodes) {
      const std::vector<const Node*> parts = PartsAround(node);
      if (parts.size() < 2) continue;
      for (const Node* part : parts) is_taken_[index_.PositionOf(part)] = true;
      blocks.emplace(parts.back(), Join(parts, node));
    }
    std::vector<Node> nodes;
    for (const Node& node : index_.graph().nodes) {
      if (const auto block = blocks.find(&node); block != blocks.end()) {
        nodes.push_back(std::move(block->second));
      } else if (!is_taken_[index_.PositionOf(&node)]) {
        nodes.push_back(node);
      }
    }
    return nodes;
  }

 private:
  static constexpr std::int64_t kChannelMultiple = 8;
  static constexpr std::int64_t kMostElements = 1 << 30;
  /// With more, the expansion is work enough for a product's own kernel.
  static constexpr std::int64_t kMostInputChannels = 256;
  /// To project, each work-group loads all the weights, however few pixels it has.
  static constexpr std::int64_t kMostWeightBytes = 112 << 10;

  const Shape& WeightsOf(const Node& node) const { return index_.ShapeOf(node.inputs[1]); }

  bool IsImage(ValueId value) const {
    const graph::TensorType& type = index_.Info(value).type;
    return type.Rank() == 4 && type.shape[1] % kChannelMultiple == 0 && type.Count() > 0 &&
           type.Count() < kMostElements;
  }

  /// A 2-D convolution in 16 bits, with constant weights that need no scaling, and no dilation.
  const graph::ops::Convolution* Plain(const Node* node) const {
    if (!node || is_taken_[index_.PositionOf(node)]) return nullptr;
    const auto* fused = node->op.As<Fused>();
    const auto* op = (fused ? fused->head : node->op).As<graph::ops::Convolution>();
    const bool is_plain = op && op->window.dilations == Shape{1, 1} && IsImage(node->inputs[0]) &&
                          IsImage(node->outputs[0]) && index_.IsFixed(node->inputs[1]) &&
                          index_.ShapeOf(node->outputs[0])[1] == WeightsOf(*node)[0] &&
                          holdings_[node->outputs[0]].type == precision_;
    return is_plain ? op : nullptr;
  }

  bool HasWeightsInRange(const Node& node) const {
    return precision_ != ElementType::f16 ||
           ShiftIntoF16(*index_.Info(node.inputs[1]).constant) == 0;
  }

  bool IsPlainPointwise(const Node* node) const {
    const auto* op = Plain(node);
    return op && IsPointwise(*op, WeightsOf(*node)) && HasWeightsInRange(*node);
  }

  bool IsDepthwise(const Node& node) const {
    const auto* op = Plain(&node);
    if (!op || ReadsResidual(node.op)) return false;
    const Shape &weights = WeightsOf(node), &strides = op->window.strides;
    return weights[0] == op->groups && weights[1] == 1 && strides[0] == strides[1] &&
           strides[0] <= BlockShape::kMostStride && std::min(weights[2], weights[3]) >= 2 &&
           std::max(weights[2], weights[3]) <= BlockShape::kMostTaps && HasWeightsInRange(node);
  }

  BlockShape ShapeOf(const std::vector<const Node*>& parts, const Node& depthwise) const {
    const Shape& filters = WeightsOf(depthwise);
    return {.channels = index_.ShapeOf(parts.front()->inputs[0])[1],
            .expanded = filters[0],
            .n = parts.back() == &depthwise ? 0 : WeightsOf(*parts.back())[0],
            .kernel_h = filters[2],
            .kernel_w = filters[3],
            .stride = HeadOf(depthwise.op).As<graph::ops::Convolution>()->window.strides[0],
            .expands = parts.front() != &depthwise};
  }

  bool Fits(const std::vector<const Node*>& parts, const Node& depthwise) const {
    constexpr std::int64_t kSlabsOfAGroup = 8;
    const BlockShape shape = ShapeOf(parts, depthwise);
    const std::int64_t slabs = shape.n ? shape.Slabs() : std::min(shape.Slabs(), kSlabsOfAGroup);
    return slabs * shape.SlabBytes() <= kMostWeightBytes &&
           shape.LocalBytes(BlockShape::kFewestLines, 1, slabs) < local_memory_;
  }

  /// The batch and the image play no part, since all partitions and tiles share the weights.
  std::vector<const Node*> PartsAround(const Node& node) const {
    if (!IsDepthwise(node)) return {};
    std::vector<const Node*> parts = {&node};
    const Node* before = index_.Producer(node.inputs[0]);
    if (index_.IsReadOnce(node.inputs[0]) && IsPlainPointwise(before) &&
        !ReadsResidual(before->op) &&
        WeightsOf(*before)[1] <= std::min(kMostInputChannels, WeightsOf(*before)[0] / 2) &&
        Fits({before, &node}, node)) {
      parts.insert(parts.begin(), before);
    }
    if (std::ssize(parts) == most_parts_ || !index_.IsReadOnce(node.outputs[0])) return parts;
    const Node* after = index_.Readers(node.outputs[0])[0];
    if (!IsPlainPointwise(after) || after->inputs[0] != node.outputs[0]) return parts;
    parts.push_back(after);
    if (!Fits(parts, node)) parts.pop_back();
    return parts;
  }

  Node Join(const std::vector<const Node*>& parts, const Node& depthwise) const {
    DepthwiseBlock op = {.depthwise = depthwise.op,
                         .shape = ShapeOf(parts, depthwise),
                         .result = index_.Info(parts.back()->outputs[0]).type};
    if (op.shape.expands) op.expansion = parts.front()->op;
    if (op.shape.n) op.projection = parts.back()->op;
    Node block = {op, {parts.front()->inputs[0]}, parts.back()->outputs, parts.back()->layer};
    for (const Node* part : parts)
      block.inputs.insert(block.inputs.end(), part->inputs.begin() + 1, part->inputs.end());
    return block;
  }

  const GraphIndex index_;
  const Holdings& holdings_;
  const std::int64_t local_memory_;
  const ElementType precision_;
  const std::int64_t most_parts_;
  std::vector<bool> is_taken_;
};

}  // namespace

std::int64_t BlockShape::Slabs() const { return CeilDiv(expanded, kSlab); }

std::int64_t BlockShape::Steps() const { return CeilDiv(channels, kSlab); }

std::int64_t BlockShape::SlabBytes() const {
  return 2 * kSlab * ((expands ? kSlab * Steps() : 0) + kernel_h * kernel_w + RoundUp(n, kPanel));
}

std::int64_t BlockShape::InputBytes(std::int64_t lines) const {
  constexpr std::int64_t kChunkBytes = 272;
  return InputLines(lines) * stride * 2 * Steps() * kChunkBytes;
}

std::int64_t BlockShape::LocalBytes(std::int64_t lines, std::int64_t tiles,
                                    std::int64_t slabs) const {
  constexpr std::int64_t kFragmentBytes = 512;
  const std::int64_t columns = Fused::kMaxColumnVectors * (2 * slabs * kSlab + RoundUp(n, kPanel));
  return 4 * columns + slabs * SlabBytes() +
         tiles * (InputBytes(lines) + (n ? lines * slabs * kFragmentBytes : 0));
}

std::string DepthwiseBlock::Attributes() const {
  return (expansion ? Print(*expansion) + ", " : "") + Print(depthwise) +
         (projection ? ", " + Print(*projection) : "");
}

graph::Graph JoinDepthwiseBlocks(graph::Graph graph, const Holdings& holdings,
                                 const runtime::DeviceInfo& device, const CompileOptions& options) {
  constexpr int kLargestGroup = 384;
  const std::int64_t most_parts = options.TunedOr("products.block_layers", 3);
  // A block's tiles are chosen for its image, so a dynamic shape would build kernels as it came.
  if (device.compute_capability < 80 || !IsHalf(options.precision) || options.dynamic ||
      device.max_work_group_size < kLargestGroup || !options.forced_kernels.empty() ||
      most_parts < 2) {
    return graph;
  }
  graph.nodes = BlockFinder(graph, holdings, device, options.precision, most_parts).Joined();
  return graph;
}

}  // namespace tonnage::plugin
