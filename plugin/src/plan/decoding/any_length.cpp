#include "plan/decoding/any_length.hpp"

#include <cmath>
#include <map>

#include "graph/decompose/indexing.hpp"
#include "plan/decoding/alike.hpp"
#include "plan/decoding/cache_uses.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using graph::Constant;

/// at_zero + slope * past.
struct Line {
  double at_zero = 0;
  double slope = 0;
};

class Generaliser {
 public:
  using Attach = std::function<Value(Rewriter&, const Node&, const std::vector<Value>&)>;

  Generaliser(const std::vector<GraphAtLength>& traces, ValueId past, const Attach& attach)
      : traces_(traces), graph_(traces[0].graph), past_input_(past), attach_(attach) {
    for (const GraphAtLength& trace : traces) {
      if (const Node* node = FirstDifference(graph_, trace.graph, counterparts_.emplace_back()))
        RefuseCache(*node->layer, "computes in another way when the cache is longer");
    }
  }

  graph::Graph Run() {
    const GraphIndex index(graph_);
    for (const ValueId output : graph_.outputs) {
      if (GrowingAxes(output).empty() && !Follows(output)) continue;
      const Node* maker = index.Producer(output);
      RefuseCache(*(maker ? maker : &graph_.nodes.back())->layer,
                  "gives an output that follows the length of the cache");
    }
    for (const Node& node : graph_.nodes) {
      const auto follows = [&](ValueId value) {
        return Follows(value) || !GrowingAxes(value).empty();
      };
      if (node.outputs.size() > 1 && std::ranges::any_of(node.inputs, follows)) Refuse(node);
    }
    return Rewriter::Run(
        graph_, [&](Rewriter& rewriter, const Node& node) { return Rewrite(rewriter, node); });
  }

 private:
  [[noreturn]] static void Refuse(const Node& node) {
    RefuseCache(*node.layer,
                "depends on the length of the cache in a way that cannot be planned once");
  }

  const graph::ValueInfo& InfoAt(std::size_t trace, ValueId value) const {
    return traces_[trace].graph.values[counterparts_[trace][value]];
  }

  /// The line through what `at` gives for each trace.
  template <class At>
  Line Fit(const Node& node, const At& at) const {
    const auto past = [&](std::size_t trace) { return static_cast<double>(traces_[trace].past); };
    if (at(0) == at(1) && at(0) == at(traces_.size() - 1)) return {static_cast<double>(at(0))};
    const double slope = static_cast<double>(at(0) - at(1)) / (past(0) - past(1));
    const Line line{at(0) - slope * past(0), slope};
    for (std::size_t trace = 0; trace < traces_.size(); ++trace) {
      if (slope != std::trunc(slope) || line.at_zero + slope * past(trace) != at(trace))
        Refuse(node);
    }
    return line;
  }

  graph::Axes GrowingAxes(ValueId value) const {
    graph::Axes axes;
    const Shape& shape = graph_.values[value].type.shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      bool grows = false;
      for (std::size_t trace = 1; trace < traces_.size(); ++trace)
        grows = grows || InfoAt(trace, value).type.shape[axis] != shape[axis];
      if (grows) axes.push_back(axis);
    }
    return axes;
  }

  /// Whether it is a constant that differs between the traces.
  bool Follows(ValueId value) const {
    const std::optional<Constant>& constant = graph_.values[value].constant;
    for (std::size_t trace = 1; constant && trace < traces_.size(); ++trace) {
      const std::optional<Constant>& other = InfoAt(trace, value).constant;
      if (other && other->Key() != constant->Key()) return true;
    }
    return false;
  }

  Line ExtentOf(const Node& node, ValueId value, int axis) const {
    return Fit(node, [&](std::size_t trace) { return InfoAt(trace, value).type.shape[axis]; });
  }

  Value Past(Rewriter& rewriter) {
    if (!past_)
      past_ = Convert(Reshape(Slice(rewriter[past_input_], 0, 0, 1), {}), ElementType::i64);
    return past_;
  }

  Value At(Rewriter& rewriter, const Line& line) {
    return Past(rewriter) * line.slope + line.at_zero;
  }

  Value Followed(Rewriter& rewriter, const Node& node, ValueId value, const Constant& constant) {
    const graph::TensorType& type = constant.type();
    if (type.type == ElementType::boolean || !GrowingAxes(value).empty()) Refuse(node);
    std::vector<std::vector<double>> contents;
    for (std::size_t trace = 0; trace < traces_.size(); ++trace)
      contents.push_back(InfoAt(trace, value).constant.value_or(constant).Floats());
    std::vector<double> at_zero, slopes;
    for (std::int64_t i = 0; i < type.Count(); ++i) {
      const Line line = Fit(node, [&](std::size_t trace) { return contents[trace][i]; });
      at_zero.push_back(line.at_zero);
      slopes.push_back(line.slope);
    }
    const graph::TensorType wide{IsFloat(type.type) ? ElementType::f32 : ElementType::i64,
                                 type.shape};
    const Constant first = Constant::FromFloats(wide, at_zero);
    const Constant step = Constant::FromFloats(wide, slopes);
    Value& line = lines_[{first.Key(), step.Key()}];
    if (!line) {
      const Value past = Convert(Past(rewriter), wide.type);
      line = past * past.builder().Const(step) + past.builder().Const(first);
    }
    return Convert(line, type.type);
  }

  std::vector<Value> InputsOf(Rewriter& rewriter, const Node& node) {
    std::vector<Value> inputs;
    for (const ValueId input : node.inputs) {
      const auto& constant = graph_.values[input].constant;
      inputs.push_back(constant && Follows(input) ? Followed(rewriter, node, input, *constant)
                                                  : rewriter[input]);
    }
    return inputs;
  }

  /// A growing axis must stay an axis of its own, with as many elements before it.
  void CheckReshape(const Node& node) const {
    const auto places = [&](ValueId value) {
      Shape found;
      const Shape& shape = graph_.values[value].type.shape;
      for (const int axis : GrowingAxes(value))
        found.insert(found.end(), {graph::CountAxes(shape, 0, axis), shape[axis]});
      return found;
    };
    if (places(node.inputs[0]) != places(node.outputs[0])) Refuse(node);
  }

  /// A start that follows the past makes it a Gather.
  Value Sliced(Rewriter& rewriter, const Node& node, ops::Slice slice) {
    const int position = rewriter.PositionOf(&node);
    const Shape& whole = rewriter.ShapeOf(node.inputs[0]);
    std::vector<std::pair<int, Value>> gathers;
    for (int axis = 0; axis < std::ssize(whole); ++axis) {
      const Line start = Fit(node, [&](std::size_t trace) {
        return traces_[trace].graph.nodes[position].op.As<ops::Slice>()->starts[axis];
      });
      if (start.slope == 0) continue;
      const Value first = At(rewriter, start);
      gathers.emplace_back(axis,
                           first + Iota(first.builder(), slice.shape[axis]) * slice.steps[axis]);
      slice.starts[axis] = 0;
      slice.steps[axis] = 1;
      slice.shape[axis] = whole[axis];
    }
    if (gathers.empty() && !Follows(node.inputs[0])) return {};
    Value result = InputsOf(rewriter, node)[0];
    for (const auto& [axis, indices] : gathers) {
      result = Gather(result, indices, axis);
      slice.shape[axis] = indices.count();
    }
    return Emit(slice, {result});
  }

  /// A negative index counts from the end of what is in use.
  Value Gathered(Rewriter& rewriter, const Node& node, int axis) {
    const std::vector<Value> inputs = InputsOf(rewriter, node);
    const Value indices = Convert(inputs[1], ElementType::i64);
    const Value extent = At(rewriter, ExtentOf(node, node.inputs[0], axis));
    const Value places = Select(Apply(Function::kLess, indices, 0.0), indices + extent, indices);
    return Gather(inputs[0], places, axis);
  }

  Value Summed(Rewriter& rewriter, const Node& node) {
    Value terms = InputsOf(rewriter, node)[0];
    for (const int axis : GrowingAxes(node.inputs[0])) {
      const Value place = IotaAlong(terms.builder(), terms.dim(axis), axis, terms.rank());
      const Value extent = At(rewriter, ExtentOf(node, node.inputs[0], axis));
      terms = Select(Apply(Function::kLess, place, extent), terms, 0.0);
    }
    return Emit(node.op, {terms});
  }

  bool MixesLengths(const Node& node) const {
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      for (const int axis : GrowingAxes(node.inputs[input])) {
        if (!KeepsApart(graph_, node, input, axis)) return true;
      }
    }
    return false;
  }

  Value Rewrite(Rewriter& rewriter, const Node& copy) {
    const Node& node = graph_.nodes[rewriter.PositionOf(&copy)];
    const graph::Op& op = node.op;
    for (const int axis : GrowingAxes(node.outputs[0])) {
      if (ExtentOf(node, node.outputs[0], axis).slope < 0) Refuse(node);
    }
    if (op.As<DetachedAttention>()) return attach_(rewriter, node, InputsOf(rewriter, node));
    if (const auto* slice = op.As<ops::Slice>()) return Sliced(rewriter, copy, *slice);
    if (op.As<ops::Reshape>()) CheckReshape(node);
    if (op.As<ops::Pad>() && GrowingAxes(node.outputs[0]) != GrowingAxes(node.inputs[0]))
      Refuse(node);
    if (MixesLengths(node)) {
      const auto* reduce = op.As<ops::Reduce>();
      const auto* sums = op.As<ops::Accumulate>();
      if (const auto* gather = op.As<ops::Gather>()) return Gathered(rewriter, node, gather->axis);
      if (reduce && reduce->reduction == ops::Reduction::kSum) return Summed(rewriter, node);
      if (!sums || sums->reverse) Refuse(node);
    }
    if (std::ranges::none_of(node.inputs, [&](ValueId input) { return Follows(input); })) return {};
    return Emit(op, InputsOf(rewriter, node));
  }

  const std::vector<GraphAtLength>& traces_;
  const graph::Graph& graph_;
  const ValueId past_input_;
  const Attach& attach_;
  std::vector<std::vector<ValueId>> counterparts_;  // by trace
  Value past_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, Value> lines_;
};

}  // namespace

graph::Graph ForAnyLength(
    const std::vector<GraphAtLength>& traces, ValueId past,
    const std::function<Value(Rewriter&, const Node&, const std::vector<Value>&)>& attach) {
  return Generaliser(traces, past, attach).Run();
}

}  // namespace tonnage::plugin
