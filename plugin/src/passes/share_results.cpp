#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "graph/ops/attention.hpp"
#include "passes/passes.hpp"
#include "passes/rewriter.hpp"
#include "passes/rotary.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using ops::Attention;

/// Says all there is to an op that masks, angles or positions may be made with. Empty for any
/// other.
std::string Describe(const Node& node) {
  if (const auto function = FunctionOf(node)) return std::to_string(static_cast<int>(*function));
  if (const auto* slice = node.op.As<ops::Slice>()) {
    return fmt::format("{}/{}", fmt::join(slice->starts, ","), fmt::join(slice->steps, ","));
  }
  if (const auto* gather = node.op.As<ops::Gather>()) return fmt::format("take {}", gather->axis);
  const bool is_view = node.op.As<ops::Reshape>() || node.op.As<ops::Expand>();
  return is_view ? std::string(node.op.Name()) : "";
}

/// Other repeated work is left alone: sharing it would keep it from being fused, and its result
/// alive for longer.
class Sharer {
 public:
  Value operator()(Rewriter& rewriter, const Node& node) {
    if (const auto* concat = node.op.As<ops::Concat>()) return Extend(rewriter, node, concat->axis);
    if (!node.op.As<Attention>() && !node.op.As<Rotary>()) return {};
    std::vector<ValueId> inputs = node.inputs;
    for (int i = node.op.As<Rotary>() ? 1 : int{Attention::kMask}; i < inputs.size(); ++i) {
      inputs[i] = First(rewriter, inputs[i], kDeepestMask);
    }
    return inputs == node.inputs ? Value() : Emit(node.op, rewriter.Rewritten(inputs));
  }

 private:
  static constexpr int kDeepestMask = 12;

  /// The first value seen that is computed in the same way.
  ValueId First(const GraphIndex& index, ValueId value, int depth) {
    if (const auto known = firsts_.find(value); known != firsts_.end()) return known->second;
    const graph::ValueInfo& info = index.Info(value);
    const Node* node = index.Producer(value);
    std::string recipe = node && depth > 0 ? Describe(*node) : "";
    if (!recipe.empty()) {
      recipe += fmt::format(" {} {}", ToString(info.type.type), ToString(info.type.shape));
      for (const ValueId input : node->inputs) {
        recipe += fmt::format(" {}", First(index, input, depth - 1));
      }
    } else if (info.constant) {
      recipe = fmt::format("#{} {}", info.constant->Key(), info.varying);
    }
    return firsts_[value] = recipe.empty() ? value : recipes_.emplace(recipe, value).first->second;
  }

  Value Extend(Rewriter& rewriter, const Node& node, int axis) {
    const Node* before = std::exchange(latest_concat_[node.inputs[0]], &node);
    if (!before || before->op.As<ops::Concat>()->axis != axis ||
        before->inputs.size() >= node.inputs.size() ||
        !std::equal(before->inputs.begin(), before->inputs.end(), node.inputs.begin())) {
      return {};
    }
    std::vector<Value> parts = {rewriter[before->outputs[0]]};
    for (auto i = before->inputs.size(); i < node.inputs.size(); ++i) {
      parts.push_back(rewriter[node.inputs[i]]);
    }
    return Concat(parts, axis);
  }

  std::unordered_map<ValueId, ValueId> firsts_;
  std::unordered_map<std::string, ValueId> recipes_;
  std::unordered_map<ValueId, const Node*> latest_concat_;  // by its first part
};

}  // namespace

graph::Graph ShareResults(graph::Graph graph) {
  if (!HasAny<ops::Concat, Attention, Rotary>(graph)) return graph;
  return Rewriter::Run(std::move(graph), Sharer());
}

}  // namespace tonnage::plugin
