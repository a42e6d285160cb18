#include <algorithm>
#include <map>
#include <set>

#include "passes/fused_ops.hpp"
#include "passes/graph_index.hpp"
#include "passes/passes.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using Role = Fused::Role;

constexpr int kMaxFusedNodes = 32;

/// The values that the nodes read and none of them makes, after the given `operands`.
std::vector<ValueId> OperandsOf(const std::vector<const Node*>& nodes,
                                std::vector<ValueId> operands = {}) {
  for (const Node* node : nodes) {
    for (const ValueId input : node->inputs) {
      const auto makes_input = [&](const Node* other) { return other->outputs[0] == input; };
      if (std::ranges::none_of(nodes, makes_input) && !std::ranges::count(operands, input)) {
        operands.push_back(input);
      }
    }
  }
  return operands;
}

/// The expression of elementwise nodes, given in order. Reshapes among them change nothing.
Expression ExpressionOf(const GraphIndex& index, const std::vector<const Node*>& nodes,
                        const std::vector<ValueId>& operands) {
  Expression expression;
  std::map<ValueId, int> terms;
  const auto add = [&](ValueId value, Expression::Term term) {
    term.type = index.Info(value).type.type;
    terms[value] = static_cast<int>(expression.terms.size());
    expression.terms.push_back(std::move(term));
  };
  for (int i = 0; i < operands.size(); ++i) add(operands[i], {.operand = i});
  for (const Node* node : nodes) {
    const auto function = FunctionOf(*node);
    if (!function) {
      terms[node->outputs[0]] = terms.at(node->inputs[0]);
      continue;
    }
    Expression::Term term = {.function = *function};
    for (const ValueId input : node->inputs) term.arguments.push_back(terms.at(input));
    add(node->outputs[0], std::move(term));
  }
  return expression;
}

class Fuser {
 public:
  explicit Fuser(const graph::Graph& graph)
      : index_(graph), taken_(graph.nodes.size()), results_(graph.nodes.size()) {}

  /// A group of nodes takes the place of its last, where all of its operands are ready.
  std::vector<Node> Run() {
    const std::vector<Node>& nodes = index_.graph().nodes;
    for (const Node& node : nodes) FuseEpilogue(node);
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) FuseMap(*node);

    std::vector<Node> fused;
    for (int i = 0; i < nodes.size(); ++i) {
      if (results_[i]) fused.push_back(std::move(*results_[i]));
      if (!taken_[i]) fused.push_back(nodes[i]);
    }
    return fused;
  }

 private:
  bool IsTaken(const Node* node) const { return taken_[index_.PositionOf(node)]; }

  void Replace(const std::vector<const Node*>& nodes, Node result) {
    for (const Node* node : nodes) taken_[index_.PositionOf(node)] = true;
    results_[index_.PositionOf(nodes.back())] = std::move(result);
  }

  bool IsReadOnlyBy(ValueId value, const std::vector<const Node*>& nodes) const {
    return !index_.IsOutput(value) &&
           std::ranges::all_of(index_.Readers(value), [&](const Node* reader) {
             return std::ranges::count(nodes, reader);
           });
  }

  /// Squares leave the range of f16 long before their roots do, so a norm's are not stored in it.
  bool IsSummedSquare(const Node& node) const {
    const auto reduces = [](const Node* reader) { return reader->op.As<ops::Reduce>() != nullptr; };
    return FunctionOf(node) == Function::kMul && node.inputs[0] == node.inputs[1] &&
           std::ranges::any_of(index_.Readers(node.outputs[0]), reduces);
  }

  /// The axis of the head's result that its kernel calls columns, from the end.
  std::optional<int> ColumnAxisFromEnd(const Node& head) const {
    const graph::TensorType& type = index_.Info(head.outputs[0]).type;
    if (!IsF32OrF16(type.type) || type.Count() == 0) return std::nullopt;
    const graph::Op& op = HeadOf(head.op);
    if (op.As<ops::Convolution>() || op.As<ops::TransposedConvolution>()) return type.Rank() - 1;
    const auto* norm = op.As<ops::Normalize>();
    if (op.As<ops::MatMul>() || (norm && norm->first_axis == type.Rank() - 1)) return 1;
    return std::nullopt;
  }

  std::optional<Role> RoleOf(ValueId operand, const Shape& shape, int from_end) const {
    if (index_.IsPerColumn(operand, shape, static_cast<int>(shape.size()) - from_end)) {
      return index_.Scalar(operand) ? Role::kScalar : Role::kColumn;
    }
    if (!index_.Info(operand).constant && index_.ShapeOf(operand) == shape) return Role::kResidual;
    return std::nullopt;
  }

  /// Whether the node can follow in an epilogue, given what `known` values it has so far.
  bool Extend(const Node& node, const graph::TensorType& head, int from_end,
              std::set<ValueId>& known, std::vector<Role>& roles) const {
    const graph::TensorType& type = index_.Info(node.outputs[0]).type;
    const bool keeps_columns = node.op.As<ops::Reshape>() && from_end == 1;
    if (IsTaken(&node) || (!keeps_columns && !FunctionOf(node)) || type.type != head.type ||
        type.Count() != head.Count() || type.Rank() == 0 ||
        (from_end == 1 ? type.shape.back() != head.shape.back() : type.shape != head.shape)) {
      return false;
    }
    for (const ValueId input : node.inputs) {
      if (!known.insert(input).second) continue;
      const auto role = RoleOf(input, type.shape, from_end);
      if (!role || index_.Info(input).type.type != head.type) return false;
      roles.push_back(*role);
    }
    known.insert(node.outputs[0]);
    return std::ranges::count(roles, Role::kResidual) <= 1 &&
           std::ranges::count(roles, Role::kColumn) <= Fused::kMaxColumnVectors;
  }

  void FuseEpilogue(const Node& head) {
    const auto from_end = ColumnAxisFromEnd(head);
    if (!from_end) return;
    const ValueId result = head.outputs[0];

    // Follows the readers in order, and keeps the longest run from which only one value escapes.
    std::vector<const Node*> run, best;
    std::vector<Role> roles;
    std::set<ValueId> known = {result};
    std::set<const Node*> waiting;
    for (ValueId last = result; run.size() < kMaxFusedNodes && !index_.IsOutput(last);) {
      waiting.insert(index_.Readers(last).begin(), index_.Readers(last).end());
      if (waiting.empty()) break;
      const Node* next = waiting.extract(waiting.begin()).value();
      if (!Extend(*next, index_.Info(result).type, *from_end, known, roles)) break;
      run.push_back(next);
      last = next->outputs[0];
      if (waiting.empty() && FunctionOf(*next) && !IsSummedSquare(*next)) best = run;
    }
    if (best.empty()) return;

    const std::vector<ValueId> operands = OperandsOf(best, {result});
    roles.resize(operands.size() - 1);
    Node fused = {Fused{head.op, ExpressionOf(index_, best, operands), roles,
                        index_.Info(best.back()->outputs[0]).type},
                  head.inputs, best.back()->outputs, head.layer};
    fused.inputs.insert(fused.inputs.end(), operands.begin() + 1, operands.end());
    best.insert(best.begin(), &head);
    Replace(best, std::move(fused));
  }

  bool FitsOneKernel(const std::vector<const Node*>& nodes) const {
    const std::vector<ValueId> operands = OperandsOf(nodes);
    const auto scalars = std::ranges::count_if(operands, [&](ValueId operand) {
      return index_.Info(operand).constant && index_.Info(operand).type.Count() == 1;
    });
    return nodes.size() <= kMaxFusedNodes && scalars <= Map::kMaxScalars &&
           operands.size() - scalars <= Map::kMaxBuffers;
  }

  void FuseMap(const Node& last) {
    if (IsTaken(&last) || !FunctionOf(last)) return;
    const graph::TensorType& type = index_.Info(last.outputs[0]).type;
    std::vector<const Node*> group = {&last};
    std::set<const Node*, std::greater<>> waiting;
    const auto consider_producers = [&](const Node& node) {
      for (const ValueId input : node.inputs) {
        const Node* producer = index_.Producer(input);
        // A smaller result is cheaper to store than to compute again for every element.
        if (producer && !IsTaken(producer) && FunctionOf(*producer) &&
            index_.Info(input).type.Count() == type.Count()) {
          waiting.insert(producer);
        }
      }
    };
    consider_producers(last);
    while (!waiting.empty()) {
      const Node* next = waiting.extract(waiting.begin()).value();
      if (!IsReadOnlyBy(next->outputs[0], group)) continue;
      group.insert(group.begin(), next);
      if (FitsOneKernel(group)) {
        consider_producers(*next);
      } else {
        group.erase(group.begin());
      }
    }
    const std::vector<ValueId> operands = OperandsOf(group);
    Expression expression = ExpressionOf(index_, group, operands);
    if (type.type == ElementType::f32 && IsSummedSquare(last)) {
      const int square = static_cast<int>(expression.terms.size()) - 1;
      expression.terms.push_back({.function = Function::kConvert, .arguments = {square}});
    }
    Replace(group, {Map{std::move(expression), type}, operands, last.outputs, last.layer});
  }

  GraphIndex index_;
  std::vector<bool> taken_;
  std::vector<std::optional<Node>> results_;
};

}  // namespace

graph::Graph FuseElementwise(graph::Graph graph) {
  graph.nodes = Fuser(graph).Run();
  return graph;
}

}  // namespace tonnage::plugin
