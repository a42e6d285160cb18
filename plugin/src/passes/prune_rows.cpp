#include <algorithm>

#include "passes/passes.hpp"
#include "passes/rewriter.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;

/// A part of a value, along any axis but the last.
struct Rows {
  bool operator==(const Rows&) const = default;

  int axis = 0;
  std::int64_t start = 0, count = 0;
};

/// What a node reads of each input: nothing stands for the whole.
using Reads = std::vector<std::optional<Rows>>;

/// What a slice keeps, if it is at most half. The copies that more might need would cost more.
std::optional<Rows> KeptBy(const ops::Slice& slice, const Shape& whole) {
  const int axis = std::ranges::mismatch(slice.shape, whole).in1 - slice.shape.begin();
  if (axis + 1 >= whole.size() || ElementCount(slice.shape) == 0) return std::nullopt;
  const Rows rows = {axis, slice.starts[axis], slice.shape[axis]};
  for (int other = 0; other < whole.size(); ++other) {
    if (slice.shape[other] > 1 && slice.steps[other] != 1) return std::nullopt;
    if (other != axis && slice.shape[other] != whole[other]) return std::nullopt;
  }
  return 2 * rows.count <= whole[axis] ? std::optional(rows) : std::nullopt;
}

/// Nothing if the node cannot compute these rows alone.
std::optional<Reads> ReadsFor(const GraphIndex& index, const Node& node, Rows rows) {
  const Shape& shape = index.ShapeOf(node.outputs[0]);
  if (node.op.As<ops::Reshape>()) {
    const Shape& source = index.ShapeOf(node.inputs[0]);
    const std::int64_t stride = DenseStrides(shape)[rows.axis];
    const Shape strides = DenseStrides(source);
    for (int axis = 0; axis + 1 < source.size(); ++axis) {
      if (source[axis] > 1 && source[axis] * strides[axis] == shape[rows.axis] * stride &&
          rows.start * stride % strides[axis] == 0 && rows.count * stride % strides[axis] == 0) {
        return Reads{
            Rows{axis, rows.start * stride / strides[axis], rows.count * stride / strides[axis]}};
      }
    }
    return std::nullopt;
  }
  if (const auto* transpose = node.op.As<ops::Transpose>()) {
    rows.axis = transpose->order[rows.axis];
    return rows.axis + 1 < shape.size() ? std::optional(Reads{rows}) : std::nullopt;
  }
  const auto* norm = node.op.As<ops::Normalize>();
  const bool is_product = node.op.As<ops::MatMul>() != nullptr;
  if (!FunctionOf(node) && !is_product && !(norm && rows.axis < norm->first_axis)) {
    return std::nullopt;
  }
  Reads reads(node.inputs.size());
  for (int i = 0; i < reads.size(); ++i) {
    const Shape& own = index.ShapeOf(node.inputs[i]);
    const int axis = rows.axis - static_cast<int>(shape.size() - own.size());
    const bool is_summed = is_product && i == 1 && axis + 2 == own.size();
    if (axis < 0 || own[axis] == 1 || is_summed) continue;
    // A part of a weight would be a new weight for each shape.
    if (index.Info(node.inputs[i]).constant || (is_product && i == 1)) return std::nullopt;
    reads[i] = {axis, rows.start, rows.count};
  }
  return reads;
}

/// Goes backwards, and finds the nodes of whose results all readers want the same rows.
class Demands {
 public:
  explicit Demands(const GraphIndex& index)
      : wanted_(index.graph().values.size()),
        is_read_(wanted_.size()),
        reads_(index.graph().nodes.size()) {
    const graph::Graph& graph = index.graph();
    for (const ValueId output : graph.outputs) Want(output, std::nullopt);
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      std::optional<Rows>& rows = wanted_[node->outputs[0]];
      std::optional<Reads>& reads = reads_[index.PositionOf(&*node)];
      if (rows) reads = ReadsFor(index, *node, *rows);
      if (!reads) {
        for (const ValueId output : node->outputs) wanted_[output].reset();
      }
      spares_a_product_ |= reads && node->op.As<ops::MatMul>();
      if (const auto* slice = node->op.As<ops::Slice>()) {
        Want(node->inputs[0], KeptBy(*slice, index.ShapeOf(node->inputs[0])));
        continue;
      }
      for (int i = 0; i < node->inputs.size(); ++i) {
        Want(node->inputs[i], reads ? (*reads)[i] : std::nullopt);
      }
    }
  }

  bool spares_a_product() const { return spares_a_product_; }

  Value operator()(Rewriter& rewriter, const Node& node) const {
    const auto is_pruned = [&](ValueId value) {
      return rewriter.Producer(value) && wanted_[value];
    };
    if (node.op.As<ops::Slice>() && is_pruned(node.inputs[0])) return rewriter[node.inputs[0]];
    const std::optional<Reads>& reads = reads_[rewriter.PositionOf(&node)];
    if (!reads) return {};
    std::vector<Value> inputs;
    for (int i = 0; i < node.inputs.size(); ++i) {
      Value& input = inputs.emplace_back(rewriter[node.inputs[i]]);
      if (const auto& rows = (*reads)[i]; rows && !is_pruned(node.inputs[i])) {
        input = Slice(input, rows->axis, rows->start, rows->start + rows->count);
      }
    }
    if (!node.op.As<ops::Reshape>()) return Emit(node.op, inputs);
    const Rows rows = wanted_[node.outputs[0]].value();
    Shape shape = rewriter.ShapeOf(node.outputs[0]);
    shape[rows.axis] = rows.count;
    return Reshape(inputs[0], shape);
  }

 private:
  void Want(ValueId value, const std::optional<Rows>& rows) {
    wanted_[value] = !is_read_[value] || wanted_[value] == rows ? rows : std::nullopt;
    is_read_[value] = true;
  }

  std::vector<std::optional<Rows>> wanted_;
  std::vector<bool> is_read_;
  std::vector<std::optional<Reads>> reads_;  ///< of the nodes that are pruned
  bool spares_a_product_ = false;
};

}  // namespace

graph::Graph PruneRows(graph::Graph graph) {
  const auto keeps_few_rows = [&](const Node& node) {
    const auto* slice = node.op.As<ops::Slice>();
    return slice && KeptBy(*slice, graph.values[node.inputs[0]].type.shape);
  };
  if (std::ranges::none_of(graph.nodes, keeps_few_rows)) return graph;
  const Demands demands{GraphIndex(graph)};
  if (!demands.spares_a_product()) return graph;
  return Rewriter::Run(std::move(graph), std::cref(demands));
}

}  // namespace tonnage::plugin
