#include "passes/projected_attention.hpp"

#include <set>

#include "passes/graph_index.hpp"
#include "passes/matrices.hpp"
#include "passes/passes.hpp"
#include "passes/product_ops.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin {
namespace {

/// Follows the operands of one attention back to a product.
class HeadTracer {
 public:
  explicit HeadTracer(const GraphIndex& index) : index_(index) {}

  /// The value as a view of that product's dense result, if all so far are views of the same.
  std::optional<Tensor> ViewOf(ValueId value) {
    const Node* node = index_.Producer(value);
    if (!node) return std::nullopt;
    nodes_.insert(node);
    const Shape& shape = index_.ShapeOf(value);
    if (HeadOf(node->op).As<graph::ops::MatMul>()) {
      if (product_ && product_ != node) return std::nullopt;
      product_ = node;
      return Tensor{.shape = shape, .strides = DenseStrides(shape)};
    }
    const auto* transpose = node->op.As<graph::ops::Transpose>();
    const auto* slice = node->op.As<graph::ops::Slice>();
    if (!transpose && !slice && !node->op.As<graph::ops::Reshape>()) return std::nullopt;
    std::optional<Tensor> view = ViewOf(node->inputs[0]);
    if (!view) return std::nullopt;
    if (transpose) return view->Permuted(transpose->order);
    if (!slice) return view->Reshaped(shape);
    if (slice->steps != Shape(shape.size(), 1)) return std::nullopt;
    for (int axis = 0; axis < std::ssize(shape); ++axis)
      view = view->Narrowed(axis, slice->starts[axis], shape[axis]);
    return view;
  }

  bool FeedsOnly(const Node& attention) const {
    const auto is_inside = [&](const Node* reader) {
      return reader == &attention || nodes_.contains(reader);
    };
    return std::ranges::all_of(nodes_, [&](const Node* node) {
      return node->outputs.size() == 1 && !index_.IsOutput(node->outputs[0]) &&
             std::ranges::all_of(index_.Readers(node->outputs[0]), is_inside);
    });
  }

  const Node& product() const { return *product_; }
  const std::set<const Node*>& nodes() const { return nodes_; }

 private:
  const GraphIndex& index_;
  const Node* product_ = nullptr;
  std::set<const Node*> nodes_;  // the product and the views
};

class AttentionJoiner {
 public:
  AttentionJoiner(const graph::Graph& graph, const Holdings& holdings,
                  const runtime::DeviceInfo& device, const CompileOptions& options)
      : index_(graph), holdings_(holdings), units_(device.compute_units), options_(options) {}

  std::vector<Node> Run() {
    std::vector<std::optional<Node>> joined;
    joined.reserve(index_.graph().nodes.size());
    for (const Node& node : index_.graph().nodes) joined.push_back(Join(node));
    std::vector<Node> nodes;
    for (const Node& node : index_.graph().nodes) {
      if (!taken_.contains(&node)) nodes.push_back(joined[index_.PositionOf(&node)].value_or(node));
    }
    return nodes;
  }

 private:
  static constexpr std::int64_t kMostElements = 1 << 30;
  static constexpr std::int64_t kPanel = 32;  ///< of packed weights

  bool SuitsTiles(const ProjectedAttention& op) const {
    const graph::ops::Attention& attention = op.attention;
    const Shape& shape = op.result.shape;
    const std::int64_t most = options_.TunedOr("products.attention_tokens", op.kTileRows);
    // With fewer tiles the layers are small enough for a chain.
    const bool is_large = 3 * op.Tiles() > 2 * units_;
    return is_large && shape[2] > 1 && shape[2] <= std::min(most, op.kTileRows) &&
           (shape[3] == op.kTileColumns || shape[3] == op.kTileColumns / 2) &&
           shape[1] * shape[3] % op.kTileColumns == 0 && attention.softcap == 0 &&
           attention.cache == graph::ops::Attention::Cache::kNone && attention.keys_before < 0 &&
           attention.offset == 0;
  }

  bool Suits(const Node& product, const ProjectedAttention& op) const {
    // The product multiplies a tile's padding too. Attention alone takes as long as so much of k.
    constexpr std::int64_t kWorthOfAttention = 384;
    const graph::TensorType& rows = index_.Info(product.inputs[0]).type;
    const std::int64_t k = rows.shape.back(), tokens = op.result.shape[2];
    return !CompressionOf(product.op) && index_.IsFixed(product.inputs[1]) &&
           IsMatrix(*index_.Info(product.inputs[1]).constant, options_) &&
           index_.Info(product.inputs[1]).type.Count() < kMostElements &&
           !ReadsResidual(product.op) && holdings_[product.outputs[0]].type == options_.precision &&
           rows.Count() == op.result.shape[0] * tokens * k &&
           std::max(rows.Count(), op.result.Count()) < kMostElements &&
           k * (op.Places() - tokens) <= kWorthOfAttention * tokens;
  }

  /// Sets where the heads lie in a product of `n` columns. False unless each token has a row.
  static bool Locate(const std::array<Tensor, 3>& heads, std::int64_t n, ProjectedAttention& op) {
    const Shape& shape = op.result.shape;
    op.is_token_major = heads[0].strides[2] != n;
    const Shape strides = op.is_token_major ? Shape{n, shape[3], shape[0] * n, 1}
                                            : Shape{shape[2] * n, shape[3], n, 1};
    for (std::size_t i = 0; i < heads.size(); ++i) {
      const Tensor& view = heads[i];
      if (view.shape != shape || view.offset % kPanel != 0 || view.offset + shape[1] * shape[3] > n)
        return false;
      for (int axis = 0; axis < view.Rank(); ++axis) {
        if (shape[axis] > 1 && view.strides[axis] != strides[axis]) return false;
      }
      op.first_columns[i] = view.offset;
    }
    return true;
  }

  std::optional<Node> Join(const Node& node) {
    const auto* attention = node.op.As<graph::ops::Attention>();
    if (!attention) return std::nullopt;
    ProjectedAttention op = {
        .product = node.op, .attention = *attention, .result = index_.Info(node.outputs[0]).type};
    if (!SuitsTiles(op)) return std::nullopt;
    HeadTracer tracer(index_);
    std::array<Tensor, 3> heads;
    for (std::size_t i = 0; i < heads.size(); ++i) {
      const std::optional<Tensor> view = tracer.ViewOf(node.inputs[i]);
      if (!view) return std::nullopt;
      heads[i] = *view;
    }
    const Node& product = tracer.product();
    const bool makes_mask =
        attention->has_mask && tracer.nodes().contains(index_.Producer(node.inputs.back()));
    if (makes_mask || !tracer.FeedsOnly(node) || !Suits(product, op) ||
        !Locate(heads, index_.ShapeOf(product.inputs[1]).back(), op)) {
      return std::nullopt;
    }
    op.product = product.op;
    taken_.insert(tracer.nodes().begin(), tracer.nodes().end());
    // It has the product's name, since only that can overflow.
    Node joined = {op, product.inputs, node.outputs, product.layer};
    if (attention->has_mask) joined.inputs.push_back(node.inputs.back());
    return joined;
  }

  const GraphIndex index_;
  const Holdings& holdings_;
  const std::int64_t units_;
  const CompileOptions& options_;
  std::set<const Node*> taken_;
};

}  // namespace

std::int64_t ProjectedAttention::Tiles() const {
  const Shape& shape = result.shape;
  return CeilDiv(shape[0], kTileRows / Places()) * (shape[1] * shape[3] / kTileColumns);
}

graph::Graph JoinAttention(graph::Graph graph, const Holdings& holdings,
                           const runtime::DeviceInfo& device, const CompileOptions& options) {
  constexpr int kGroupSize = 384;
  // A dynamic length would pass from one kernel to another, and a shorter one need more memory.
  if (device.compute_capability != 90 || !options.allow_wgmma || !IsHalf(options.precision) ||
      device.local_memory < ProjectedAttention::kLocalMemory ||
      device.max_work_group_size < kGroupSize || options.dynamic ||
      !options.forced_kernels.empty() || !HasAny<graph::ops::Attention>(graph)) {
    return graph;
  }
  graph.nodes = AttentionJoiner(graph, holdings, device, options).Run();
  return graph;
}

}  // namespace tonnage::plugin
