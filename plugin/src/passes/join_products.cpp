#include <algorithm>

#include "passes/graph_index.hpp"
#include "passes/matrices.hpp"
#include "passes/passes.hpp"
#include "passes/product_ops.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using Role = Fused::Role;

/// Which input of the node is its epilogue's residual.
std::optional<int> ResidualOf(const Node& node) {
  const auto* fused = node.op.As<Fused>();
  if (!fused) return std::nullopt;
  const auto role = std::ranges::find(fused->roles, Role::kResidual);
  if (role == fused->roles.end()) return std::nullopt;
  return static_cast<int>(std::ssize(node.inputs) - (fused->roles.end() - role));
}

/// Adds the node's inputs after the first to those of `joined`.
JoinedProduct::Part Append(const Node& node, Node& joined) {
  JoinedProduct::Part part = {node.op, static_cast<int>(joined.inputs.size())};
  joined.inputs.insert(joined.inputs.end(), node.inputs.begin() + 1, node.inputs.end());
  return part;
}

class Joiner {
 public:
  Joiner(const graph::Graph& graph, const CompileOptions& options)
      : index_(graph), options_(options), nodes_(graph.nodes.begin(), graph.nodes.end()) {}

  std::vector<Node> Run() {
    for (const Node& node : index_.graph().nodes) JoinPartner(node);
    for (const Node& node : index_.graph().nodes) JoinNorm(node);
    std::vector<Node> kept;
    for (std::optional<Node>& node : nodes_) {
      if (node) kept.push_back(std::move(*node));
    }
    return kept;
  }

 private:
  /// What has become of a node: nothing, if it is now a part of another.
  std::optional<Node>& Now(const Node& node) { return nodes_[index_.PositionOf(&node)]; }

  bool HasFewRows(const Node& node) const {
    if (!HeadOf(node.op).As<ops::MatMul>() || !index_.IsFixed(node.inputs[1])) return false;
    const graph::TensorType& rows = index_.Info(node.inputs[0]).type;
    const std::int64_t k = rows.shape.back();
    return rows.Count() > 0 && k % 8 == 0 && AreFewRows(rows.Count() / k, k) &&
           (CompressionOf(node.op) || IsMatrix(*index_.Info(node.inputs[1]).constant, options_));
  }

  /// Whether one kernel can read the weights of both.
  bool AreAlike(const Node& a, const Node& b) const {
    const auto stored = [&](const Node& node) {
      return AsStored(*index_.Info(node.inputs[1]).constant, options_.precision).type();
    };
    if (stored(a) != stored(b)) return false;
    const Compressed* compressed = CompressionOf(a.op);
    return !compressed || (compressed->zero == CompressionOf(b.op)->zero &&
                           index_.Info(a.inputs[2]).type == index_.Info(b.inputs[2]).type);
  }

  JoinedProduct Alone(const Node& node) const {
    return {.result = index_.Info(node.outputs[0]).type, .product = {node.op}};
  }

  void JoinPartner(const Node& node) {
    const std::optional<int> residual = ResidualOf(node);
    if (!residual || !HasFewRows(node) || !index_.IsReadOnce(node.inputs[*residual])) return;
    const Node* partner = index_.Producer(node.inputs[*residual]);
    if (!partner || !HasFewRows(*partner) || partner->inputs[0] != node.inputs[0] ||
        ResidualOf(*partner) || !AreAlike(node, *partner)) {
      return;
    }
    Fused fused = *node.op.As<Fused>();
    std::ranges::replace(fused.roles, Role::kResidual, Role::kPartner);
    JoinedProduct op = Alone(node);
    op.product.op = std::move(fused);
    Node& joined = *Now(node);
    joined.inputs.erase(joined.inputs.begin() + *residual);
    op.partner = Append(*partner, joined);
    joined.op = std::move(op);
    Now(*partner).reset();
  }

  void JoinNorm(const Node& norm) {
    const auto* op = HeadOf(norm.op).As<ops::Normalize>();
    if (!op || ResidualOf(norm)) return;
    const Shape& shape = index_.ShapeOf(norm.inputs[0]);
    if (op->first_axis + 1 != shape.size()) return;

    std::vector<const Node*> dropped = {&norm};
    ValueId rows = norm.outputs[0];
    while (index_.IsReadOnce(rows) && index_.Readers(rows).front()->op.As<ops::Reshape>()) {
      rows = dropped.emplace_back(index_.Readers(rows).front())->outputs[0];
    }
    const auto multiplies_it = [&](const Node* reader) {
      return HasFewRows(*reader) && reader->inputs[0] == rows &&
             std::ranges::count(reader->inputs, rows) == 1 &&
             index_.ShapeOf(rows).back() == shape.back();
    };
    if (index_.IsOutput(rows) || !std::ranges::all_of(index_.Readers(rows), multiplies_it)) return;

    for (const Node* reader : index_.Readers(rows)) {
      std::optional<Node>& joined = Now(*reader);
      if (!joined) continue;
      const auto* with_partner = joined->op.As<JoinedProduct>();
      JoinedProduct product = with_partner ? *with_partner : Alone(*reader);
      product.norm = Append(norm, *joined);
      joined->inputs[0] = norm.inputs[0];
      joined->op = std::move(product);
    }
    for (const Node* node : dropped) Now(*node).reset();
  }

  const GraphIndex index_;
  const CompileOptions& options_;
  std::vector<std::optional<Node>> nodes_;
};

}  // namespace

graph::Graph JoinProducts(graph::Graph graph, const runtime::DeviceInfo& device,
                          const CompileOptions& options) {
  const auto may_join = [&](const Node& node) {
    if (!HeadOf(node.op).As<ops::MatMul>()) return false;
    const Shape& rows = graph.values[node.inputs[0]].type.shape;
    return AreFewRows(ElementCount({rows.begin(), rows.end() - 1}), rows.back());
  };
  if (HasRowKernels(device, options) && std::ranges::any_of(graph.nodes, may_join)) {
    graph.nodes = Joiner(graph, options).Run();
  }
  return graph;
}

}  // namespace tonnage::plugin
