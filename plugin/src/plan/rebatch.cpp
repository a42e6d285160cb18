// The proof that the rows of a batch are independent. It follows the batch through every op, and
// gives up at the first that could mix rows or tell them apart.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "graph/ops.hpp"
#include "graph/ops/attention.hpp"
#include "plan/compile.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using graph::Node;
using graph::Op;
using graph::ValueId;

/// Where a tensor holds the batch. A reshape may merge it with its neighbours, so a position along
/// `axis` is (something * batch + row) * inner + something.
struct BatchAxis {
  int axis = 0;
  std::int64_t inner = 1;

  bool operator==(const BatchAxis&) const = default;
};

class Rebatcher {
 public:
  Rebatcher(const graph::Graph& graph, std::int64_t batch, std::int64_t rows)
      : old_(graph),
        new_(graph),
        batch_(batch),
        rows_(rows),
        axes_(graph.values.size()),
        uniform_(graph.values.size()) {}

  std::optional<graph::Graph> Run() {
    const auto leads = [&](ValueId value) {
      return !ShapeOf(value).empty() && ShapeOf(value)[0] == batch_;
    };
    if (!std::ranges::all_of(old_.inputs, leads))
      return Refuse("its inputs differ in their first extents");
    for (const ValueId input : old_.inputs) Mark(input, {});

    new_.nodes.clear();
    for (Node node : old_.nodes) {
      if (std::ranges::any_of(node.inputs,
                              [&](ValueId input) { return axes_[input].has_value(); })) {
        const std::optional<BatchAxis> axis = Follow(node);
        if (!axis) {
          return Refuse(fmt::format("the {} layer '{}' may mix its rows", node.layer->type,
                                    node.layer->name));
        }
        for (const ValueId output : node.outputs) Mark(output, *axis);
      } else {
        NoteUniformAxes(node);
      }
      new_.nodes.push_back(std::move(node));
    }
    const auto is_rows = [&](ValueId value) { return leads(value) && axes_[value] == BatchAxis{}; };
    if (!std::ranges::all_of(old_.outputs, is_rows))
      return Refuse("an output does not have the batch as its first axis");
    return std::move(new_);
  }

  const std::string& obstacle() const { return obstacle_; }

 private:
  std::nullopt_t Refuse(std::string obstacle) {
    obstacle_ = std::move(obstacle);
    return std::nullopt;
  }

  const Shape& ShapeOf(ValueId value) const { return old_.values[value].type.shape; }
  int RankOf(ValueId value) const { return old_.values[value].type.Rank(); }

  Shape Shrunk(Shape shape, int axis) const {
    shape[axis] = shape[axis] / batch_ * rows_;
    return shape;
  }

  void Mark(ValueId value, BatchAxis axis) {
    axes_[value] = axis;
    new_.values[value].type.shape = Shrunk(ShapeOf(value), axis.axis);
  }

  /// Exporters repeat tensors such as a class token or token types for every row. A bit of
  /// `uniform_` says that a tensor is the same all along an axis, counted from the end.
  void NoteUniformAxes(const Node& node) {
    if (node.inputs.empty() || node.outputs.size() != 1) return;
    const bool broadcasts = node.op.As<ops::Expand>() || node.op.As<ops::Elementwise>();
    const auto* gather = node.op.As<ops::Gather>();
    const int rank = RankOf(node.outputs[0]);
    for (int axis = 0; axis < rank; ++axis) {
      bool uniform = broadcasts && std::ranges::all_of(node.inputs, [&](ValueId input) {
                       return IsUniform(input, axis - rank + RankOf(input));
                     });
      if (gather && axis >= gather->axis && axis < gather->axis + RankOf(node.inputs[1])) {
        uniform = IsUniform(node.inputs[1], axis - gather->axis);
      }
      uniform_[node.outputs[0]] |= unsigned{uniform} << (rank - 1 - axis);
    }
  }

  bool IsUniform(ValueId value, int axis) const {
    if (axis < 0 || ShapeOf(value)[axis] == 1) return true;
    const auto& constant = old_.values[value].constant;
    if (!constant) return (uniform_[value] >> (RankOf(value) - 1 - axis) & 1) != 0;
    constexpr std::int64_t kLargestRead = 1 << 22;
    if (constant->type().Count() > kLargestRead) return false;
    std::vector<std::byte> bytes(constant->type().Bytes());
    constant->Read({0, bytes.size()}, bytes.data());
    const std::size_t stride = ByteSize(constant->type().type, DenseStrides(ShapeOf(value))[axis]);
    for (std::size_t i = stride; i < bytes.size(); ++i) {
      if (i / stride % ShapeOf(value)[axis] != 0 && bytes[i] != bytes[i - stride]) return false;
    }
    return BitWidth(constant->type().type) >= 8;
  }

  /// Cuts an operand that holds no rows down to the new batch, if it is the same for all of them.
  bool Narrow(ValueId& operand, int axis, const Node& reader) {
    if (!IsUniform(operand, axis)) return false;
    const graph::TensorType type = {old_.values[operand].type.type, Shrunk(ShapeOf(operand), axis)};
    const ops::Slice slice = {Shape(type.Rank(), 0), Shape(type.Rank(), 1), type.shape};
    const auto narrowed = static_cast<ValueId>(new_.values.size());
    new_.values.push_back({type});
    new_.nodes.push_back({slice, {std::exchange(operand, narrowed)}, {narrowed}, reader.layer});
    return true;
  }

  /// For ops whose operands line up from the last axis. `excluded` is an axis that they combine.
  std::optional<BatchAxis> FollowAligned(Node& node, int excluded = -1) {
    const int rank = RankOf(node.outputs[0]);
    std::optional<BatchAxis> common;
    for (const ValueId input : node.inputs) {
      if (!axes_[input]) continue;
      const BatchAxis own = {axes_[input]->axis + rank - RankOf(input), axes_[input]->inner};
      if (common.value_or(own) != own || own.axis == excluded) return std::nullopt;
      common = own;
    }
    for (ValueId& input : node.inputs) {
      const int axis = common->axis - rank + RankOf(input);
      if (axes_[input] || axis < 0 || ShapeOf(input)[axis] == 1) continue;
      if (!Narrow(input, axis, node)) return std::nullopt;
    }
    return common;
  }

  std::optional<BatchAxis> FollowReshape(Node& node, BatchAxis from) const {
    const std::int64_t stride = DenseStrides(ShapeOf(node.inputs[0]))[from.axis] * from.inner;
    const Shape& shape = ShapeOf(node.outputs[0]);
    const Shape strides = DenseStrides(shape);
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (stride % strides[axis] == 0 && shape[axis] % (stride / strides[axis] * batch_) == 0) {
        node.op = ops::Reshape{Shrunk(shape, axis)};
        return BatchAxis{axis, stride / strides[axis]};
      }
    }
    return std::nullopt;
  }

  std::optional<BatchAxis> FollowGather(const Node& node, int axis) const {
    const auto &data = axes_[node.inputs[0]], &indices = axes_[node.inputs[1]];
    if (!data) return BatchAxis{axis + indices->axis, indices->inner};
    if (indices || data->axis == axis) return std::nullopt;
    return BatchAxis{data->axis + (data->axis > axis ? RankOf(node.inputs[1]) - 1 : 0),
                     data->inner};
  }

  std::optional<BatchAxis> FollowMatMul(Node& node) {
    const int rank = RankOf(node.outputs[0]);
    const auto &a = axes_[node.inputs[0]], &b = axes_[node.inputs[1]];
    if (a && a->axis == rank - 2) return b ? std::nullopt : a;
    if (b && b->axis == rank - 1) return a ? std::nullopt : b;
    if ((a && a->axis == rank - 1) || (b && b->axis == rank - 2)) return std::nullopt;
    return FollowAligned(node);
  }

  std::optional<BatchAxis> FollowAttention(Node& node, const ops::Attention& op) {
    if (op.cache != ops::Attention::Cache::kNone) return std::nullopt;
    const bool shares_heads = ShapeOf(node.inputs[0])[1] != ShapeOf(node.inputs[1])[1];
    const std::optional<BatchAxis> common = FollowAligned(node);
    return common && common->axis < (shares_heads ? 1 : 2) ? common : std::nullopt;
  }

  /// Where the outputs hold the batch, with the node's op and inputs changed to suit.
  std::optional<BatchAxis> Follow(Node& node) {
    const Op op = node.op;
    if (old_.values[node.outputs[0]].type.Count() == 0) return std::nullopt;
    if (op.As<ops::Elementwise>()) return FollowAligned(node);
    if (const auto* concat = op.As<ops::Concat>()) return FollowAligned(node, concat->axis);
    if (const auto* gather = op.As<ops::Gather>()) return FollowGather(node, gather->axis);
    if (op.As<ops::MatMul>()) return FollowMatMul(node);
    if (const auto* attention = op.As<ops::Attention>()) return FollowAttention(node, *attention);

    const auto holds_rows = [&](ValueId input) { return axes_[input].has_value(); };
    if (std::any_of(node.inputs.begin() + 1, node.inputs.end(), holds_rows)) return std::nullopt;
    const BatchAxis from = *axes_[node.inputs[0]];
    if (op.As<ops::Reshape>()) return FollowReshape(node, from);
    if (const auto* transpose = op.As<ops::Transpose>()) {
      return BatchAxis{Inverse(transpose->order)[from.axis], from.inner};
    }
    return LeavesAlone(node, from.axis) ? std::optional(from) : std::nullopt;
  }

  /// Whether an op of one batched input treats all positions along `axis` apart and alike.
  bool LeavesAlone(Node& node, int axis) const {
    const Op op = node.op;
    if (const auto* slice = op.As<ops::Slice>()) {
      node.op = ops::Slice{slice->starts, slice->steps, Shrunk(slice->shape, axis)};
      return slice->steps[axis] == 1 && slice->shape[axis] == ShapeOf(node.inputs[0])[axis];
    }
    if (const auto* expand = op.As<ops::Expand>()) {
      node.op = ops::Expand{Shrunk(expand->shape, axis)};
      return true;
    }
    if (const auto* pad = op.As<ops::Pad>()) return pad->before[axis] + pad->after[axis] == 0;
    if (const auto* reduce = op.As<ops::Reduce>()) return !std::ranges::count(reduce->axes, axis);
    if (const auto* softmax = op.As<ops::Softmax>()) return softmax->axis != axis;
    if (const auto* norm = op.As<ops::Normalize>()) return axis < norm->first_axis;
    graph::TensorTypes types;
    for (const ValueId input : node.inputs) types.push_back(old_.values[input].type);
    const std::optional<graph::AxisRule> rule = axis == 0 ? op.Along(0, types) : std::nullopt;
    return rule && !rule->footprint && rule->axes[0] == 0 && std::ranges::count(rule->axes, 0) == 1;
  }

  const graph::Graph& old_;
  graph::Graph new_;
  std::int64_t batch_, rows_;
  std::vector<std::optional<BatchAxis>> axes_;
  std::vector<unsigned> uniform_;
  std::string obstacle_;
};

}  // namespace

std::optional<graph::Graph> Rebatch(const graph::Graph& graph, std::int64_t rows) {
  if (graph.inputs.empty()) return std::nullopt;
  const Shape& shape = graph.values[graph.inputs.front()].type.shape;
  if (shape.empty() || rows < 1 || rows > shape.front()) return std::nullopt;
  if (shape.front() == 1) return graph;
  return Rebatcher(graph, shape.front(), rows).Run();
}

std::string ObstacleToRebatch(const graph::Graph& graph) {
  Rebatcher rebatcher(graph, graph.values[graph.inputs.front()].type.shape.front(), 1);
  rebatcher.Run();
  return rebatcher.obstacle();
}

}  // namespace tonnage::plugin
