#include "passes/precision_needs.hpp"

#include <cmath>
#include <map>

namespace tonnage::plugin {
namespace {

using enum Function;

auto& Rules() {
  static std::map<std::string_view, std::function<PrecisionRule(const graph::Op&)>> rules;
  return rules;
}

Use UseByFunction(const GraphIndex& index, const Node& node, Function function, int input) {
  switch (BehaviourOf(function)) {
    case Behaviour::kConversion: {
      const ElementType to = index.Info(node.outputs[0]).type.type;
      // Bytes are the levels of a quantised activation, and wider integers are indices.
      return !IsFloat(to) && BitWidth(to) > 8 ? Use::kLocating : Use::kBlended;
    }
    case Behaviour::kScale:
      if (IsSquare(node)) return Use::kAbsorbed;
      return function == kDiv && input == 1 ? Use::kPrecise : Use::kBlended;
    case Behaviour::kStretching:
      // A whole power only multiplies the relative error, as a square does.
      return function == kPow && index.Scalar(node.inputs[1]) >= 1.0 ? Use::kAbsorbed
                                                                     : Use::kPrecise;
    case Behaviour::kCompressing:
      return Use::kPrecise;
    case Behaviour::kPeriodic:
    case Behaviour::kCounting:
      return Use::kLocating;
    case Behaviour::kSquashing:
    case Behaviour::kTest:
      return Use::kAbsorbed;
    default:
      return Use::kBlended;
  }
}

void Add(Use use, const Needs& result, Needs& input) {
  input.multiplied |= use == Use::kMultiplied || result.multiplied;
  input.precise |= use == Use::kPrecise || use == Use::kLocating;
  input.locates |= use == Use::kLocating;
  if (use != Use::kMoved && use != Use::kBlended && use != Use::kSummed) return;
  input.precise |= result.precise;
  input.locates |= result.locates;
  input.summed |= use == Use::kSummed || result.summed;
  input.leaks |= result.leaks;
  input.shown |= use == Use::kMoved && result.shown;
}

bool ScalesDown(const GraphIndex& index, const Node& reader, ValueId value,
                const std::vector<Needs>& needs) {
  const auto function = FunctionOf(reader);
  if (function != kAdd && function != kMul && function != kDiv) return false;
  const ValueId other = reader.inputs[function != kDiv && reader.inputs[1] == value ? 0 : 1];
  if (!index.IsFixed(other)) return false;
  if (function == kAdd) return needs[reader.outputs[0]].scaled_down;
  const double size = std::abs(index.Scalar(other).value_or(1));
  return function == kMul ? size < 1 : size > 1;
}

}  // namespace

void RegisterPrecisionRule(std::string_view op_name,
                           std::function<PrecisionRule(const graph::Op&)> rule) {
  Rules()[op_name] = std::move(rule);
}

PrecisionRule RuleOf(const graph::Op& op) {
  const auto rule = Rules().find(op.Name());
  return rule == Rules().end() ? PrecisionRule() : rule->second(op);
}

Behaviour BehaviourOf(Function function) {
  using enum Behaviour;
  // clang-format off
  switch (function) {
    case kNeg: case kAbs: case kRelu: case kGelu: case kGeluTanh: case kSoftplus: case kAsinh:
    case kRoundEven: case kRoundAway: case kNot: case kAnd: case kOr: case kXor:
    case kShiftLeft: case kShiftRight:
      return kTame;
    case kConvert: return kConversion;
    case kAdd: case kSub: return kSum;
    case kMul: case kDiv: case kPRelu: return kScale;
    case kMin: case kMax: case kSelect: return kChoice;
    case kSign: case kSigmoid: case kTanh: case kErf: case kAtan: return kSquashing;
    case kSin: case kCos: case kAsin: case kAcos: return kPeriodic;
    case kExp: case kPow: case kSinh: case kCosh: case kTan: return kStretching;
    case kSqrt: case kLog: case kAcosh: case kAtanh: return kCompressing;
    case kFloor: case kCeil: case kMod: case kRem: return kCounting;
    case kEqual: case kLess: case kLessEqual: case kIsNan: case kIsInf: return kTest;
  }
  // clang-format on
  return kCounting;
}

std::vector<Needs> FindNeeds(const GraphIndex& index) {
  const graph::Graph& graph = index.graph();
  std::vector<Needs> needs(graph.values.size());
  for (const ValueId output : graph.outputs) needs[output].leaks = needs[output].shown = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const ValueId first = node->outputs[0];
    needs[first].scaled_down =
        !index.IsOutput(first) && std::ranges::all_of(index.Readers(first), [&](const Node* each) {
          return ScalesDown(index, *each, first, needs);
        });
    const auto function = FunctionOf(*node);
    const PrecisionRule rule = function ? PrecisionRule() : RuleOf(node->op);
    for (int i = 0; i < node->inputs.size(); ++i) {
      Use use = i < rule.data_inputs ? rule.data : Use::kLocating;
      if (function) use = UseByFunction(index, *node, *function, i);
      Needs& input = needs[node->inputs[i]];
      for (const ValueId output : node->outputs) Add(use, needs[output], input);
      input.leaks |= function && BehaviourOf(*function) == Behaviour::kTest;
    }
  }
  return needs;
}

}  // namespace tonnage::plugin
