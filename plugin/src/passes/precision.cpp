#include "passes/precision.hpp"

#include <cmath>

#include "passes/expression.hpp"
#include "passes/magnitudes.hpp"
#include "passes/precision_needs.hpp"

namespace tonnage::plugin {
namespace {

using enum Function;

/// Learnt biases and gains lie within these. Constants beyond them are offsets and changes of unit.
constexpr double kLargestModest = 16;
constexpr double kSmallestModest = 0x1p-8;
constexpr std::int64_t kSmallestTable = 1 << 16;

/// What is known of a value's numbers.
struct Facts {
  bool follows = false;    ///< it is computed from a product's result
  bool delicate = false;   ///< 16 bits could lose more of it than they do of that result
  bool stretched = false;  ///< squares and exponentials, or a sum of such
  bool huge = false;       ///< a constant beyond the range of f16 went into it
  bool counts = false;     ///< it holds indices, or numbers of the caller's beside a product's
  bool bounded = false;    ///< a gate, which leaves what it multiplies in range
  bool shrunk = false;     ///< a tiny factor went into it
  const graph::Constant* constant = nullptr;  ///< whose numbers it holds, if it is fixed
};

/// Goes forward over the graph, and stores each value by its Facts and its Needs.
class Analysis {
 public:
  Analysis(const graph::Graph& graph, ElementType precision, Holdings& holdings)
      : index_(graph),
        precision_(precision),
        needs_(FindNeeds(index_)),
        facts_(graph.values.size()),
        holdings_(holdings) {
    for (ValueId value = 0; value < graph.values.size(); ++value) {
      const auto& constant = graph.values[value].constant;
      if (!constant || !index_.IsFixed(value) || !IsFloat(TypeOf(value))) continue;
      facts_[value].constant = &*constant;
      const double size = std::abs(index_.Scalar(value).value_or(0));
      facts_[value].huge = size > kLargestF16 && std::isfinite(size);
    }
  }

  void Visit(const Node& node) {
    const ValueId result = node.outputs[0];
    if (!IsRealType(TypeOf(result))) return;
    if (const auto function = FunctionOf(node)) return VisitFunction(node, *function);
    const PrecisionRule rule = RuleOf(node.op);
    const std::span<const ValueId> data =
        std::span(node.inputs).first(std::min<std::size_t>(rule.data_inputs, node.inputs.size()));
    if (rule.yield == Yield::kProduct) {
      VisitProduct(node);
    } else if (rule.yield == Yield::kLookup && IsTable(data[0], result)) {
      VisitTable(data[0], result);
    } else if (rule.yield == Yield::kLookup || rule.yield == Yield::kSame) {
      data.size() == 1 ? Inherit(data[0], result, rule.data) : VisitJoin(data, result);
    } else if (rule.yield == Yield::kTotal) {
      Store(result, {.stretched = facts_[data[0]].stretched});
    } else if (rule.yield != Yield::kDeclared) {
      const Facts& input = facts_[data[0]];
      const bool are_small = rule.yield == Yield::kProbabilities;
      Store(result, {.follows = input.follows,
                     .delicate = input.delicate || (are_small && needs_[result].precise),
                     .bounded = are_small});
    }
  }

 private:
  ElementType TypeOf(ValueId value) const { return index_.Info(value).type.type; }

  /// Whether a loss in the value would show. Within the network, the next product hides it. A
  /// model that declares 16 bits has itself accepted their rounding in its outputs.
  bool IsExposed(ValueId value) const {
    const Needs& needs = needs_[value];
    return needs.precise || (!IsHalf(TypeOf(value)) && (needs.shown || !needs.multiplied));
  }

  bool CanNarrow(ValueId value) const {
    // A model in bf16 may need its range.
    return TypeOf(value) != ElementType::bf16 || precision_ == ElementType::bf16;
  }

  void Store(ValueId value, Facts facts) {
    const Needs& needs = needs_[value];
    const bool is_wide = (facts.stretched && (needs.summed || needs.precise)) ||
                         (facts.follows && ((facts.delicate && IsExposed(value)) || facts.huge ||
                                            (facts.counts && needs.leaks)));
    // A scalar saves nothing in 16 bits, and is often a scale too small for them.
    if (is_wide || (facts.follows && index_.ShapeOf(value).empty())) {
      facts.delicate = true;
      holdings_[value] = {ElementType::f32, false, facts.shrunk};
    } else if (facts.follows) {
      facts = {.follows = true, .bounded = facts.bounded};
      holdings_[value] = {precision_, IsHalf(precision_)};
    }
    facts_[value] = facts;
  }

  /// A product's result that is about to be scaled down may be too large until it is. An epilogue
  /// would keep it in registers, so without fusion it is stored wide.
  void KeepRangeUntilScaled(ValueId value) {
    if (needs_[value].scaled_down) holdings_[value] = {ElementType::f32, false, true};
  }

  bool HasTinyWeights(const Node& product) const {
    const graph::Constant* weights = facts_[product.inputs[1]].constant;
    if (!weights || weights->type().Count() > kLargestSampledWeights) return false;
    const double peak = SampleMagnitudes(*weights).peak;
    return peak > 0 && peak < kTinyWeight;
  }

  bool MovesPoints(const Node& product) const {
    return product.op.As<graph::ops::MatMul>() &&
           index_.ShapeOf(product.inputs[0]).back() <= kMostCoordinates &&
           (needs_[product.outputs[0]].locates || Union(product.inputs).counts);
  }

  void VisitProduct(const Node& node) {
    const ValueId result = node.outputs[0];
    if (!CanNarrow(result)) return;
    const bool is_delicate = IsExposed(result) && (HasTinyWeights(node) || MovesPoints(node));
    Store(result, {.follows = true, .delicate = is_delicate, .shrunk = is_delicate});
    KeepRangeUntilScaled(result);
  }

  /// An embedding table is a weight like any other, of floats or of levels.
  bool IsTable(ValueId value, ValueId rows) const {
    const graph::ValueInfo& info = index_.Info(value);
    return info.constant && TypeOf(rows) == ElementType::f32 && info.type.Rank() == 2 &&
           info.type.Count() >= kSmallestTable;
  }

  void VisitTable(ValueId table, ValueId result) {
    if (needs_[result].precise) return;
    if (IsExposed(result) || needs_[result].leaks) {
      if (!IsFloat(TypeOf(table))) return;
      const double peak = SampleMagnitudes(*index_.Info(table).constant).peak;
      if (peak > kLargestModest || peak < kSmallestModest) return;
    }
    Store(result, {.follows = true});
  }

  void Inherit(ValueId data, ValueId result, Use use) {
    facts_[result] = facts_[data];
    if (use != Use::kMoved) facts_[result].constant = nullptr;
    if (IsFloat(holdings_[data].type)) holdings_[result] = holdings_[data];
  }

  /// The facts that any operand hands on.
  Facts Union(std::span<const ValueId> operands) const {
    Facts all = {.bounded = true};
    for (const ValueId operand : operands) {
      if (!IsFloat(TypeOf(operand))) continue;
      const Facts& one = facts_[operand];
      all.follows |= one.follows;
      all.delicate |= one.follows ? one.delicate : !one.constant && !one.bounded;
      all.stretched |= one.stretched;
      all.huge |= one.huge;
      all.counts |= one.counts;
      all.bounded &= one.bounded || one.constant;
      all.shrunk |= one.shrunk;
    }
    return all;
  }

  /// Whether a constant that is added to a product's numbers, or set beside them, is more than a
  /// bias. Where every digit counts, only one that goes straight onto a product is a bias.
  bool HasOffset(std::span<const ValueId> operands, ValueId result) const {
    const auto is_product = [&](ValueId operand) {
      const Node* producer = index_.Producer(operand);
      return producer && RuleOf(producer->op).yield == Yield::kProduct;
    };
    return std::ranges::any_of(operands, [&](ValueId operand) {
      const graph::Constant* constant = facts_[operand].constant;
      if (!constant) return false;
      const Magnitudes sizes = SampleMagnitudes(*constant);
      return sizes.peak > kLargestModest ||
             (needs_[result].precise && sizes.peak > 0 &&
              (sizes.peak < kSmallestModest || constant->type().Count() == 1 ||
               constant->type().Count() > std::ranges::max(constant->type().shape) ||
               std::ranges::none_of(operands, is_product)));
    });
  }

  void VisitJoin(std::span<const ValueId> parts, ValueId result) {
    Facts facts = Union(parts);
    if (facts.follows && (IsExposed(result) || needs_[result].leaks)) {
      const auto is_foreign = [&](ValueId part) {
        const Facts& own = facts_[part];
        if (!own.constant) return IsFloat(TypeOf(part)) && !own.follows;
        const double peak = SampleMagnitudes(*own.constant).peak;
        return peak > 0 && peak < kSmallestModest;
      };
      facts.counts |= !IsHalf(TypeOf(result)) &&
                      (std::ranges::any_of(parts, is_foreign) || HasOffset(parts, result));
      facts.delicate |= facts.counts;
    }
    Store(result, facts);
  }

  void Scale(const Node& node, Function function, Facts& facts) const {
    const ValueId result = node.outputs[0];
    const Facts &a = facts_[node.inputs[0]], &b = facts_[node.inputs[1]];
    // What is multiplied by a mask of integers does not become indices.
    if (facts.follows) facts.counts = (a.follows && a.counts) || (b.follows && b.counts);
    const graph::Constant* factor = b.constant || function == kDiv ? b.constant : a.constant;
    if (!factor) {
      facts.stretched |= IsSquare(node) && !facts.bounded;
      facts.delicate |= function == kDiv || (!a.bounded && !b.bounded);
      facts.bounded &= function != kDiv;
      return;
    }
    if (function == kDiv) facts.huge = a.huge;
    if (!facts.follows || !IsExposed(result)) return;
    const Magnitudes sizes = SampleMagnitudes(*factor);
    if (sizes.peak == 0) return;
    const double most = function == kDiv ? 1 / sizes.least : sizes.peak;
    const double typical = function == kDiv ? 1 / sizes.upper_quartile : sizes.lower_quartile;
    facts.shrunk |= function != kPRelu && typical < kSmallestModest;
    // Alone, an op that makes an output never rounds it, so an epilogue must not either.
    facts.delicate |= facts.shrunk || most > (needs_[result].shown ? 1 : kLargestModest);
  }

  void VisitFunction(const Node& node, Function function) {
    const ValueId result = node.outputs[0];
    Facts facts = Union(node.inputs);
    switch (BehaviourOf(function)) {
      case Behaviour::kConversion: {
        const ElementType from = TypeOf(node.inputs[0]);
        facts_[result] = {.huge = facts.huge,
                          .counts = !IsFloat(from) && BitWidth(from) > 8,
                          .bounded = from == ElementType::boolean};
        return;
      }
      case Behaviour::kSum:
        if (facts.follows && IsExposed(result)) facts.delicate |= HasOffset(node.inputs, result);
        // The exp(x) - 1 of an ELU is an activation like any other.
        facts.stretched &= function != kSub || !facts_[node.inputs[1]].constant;
        break;
      case Behaviour::kScale:
        Scale(node, function, facts);
        break;
      case Behaviour::kChoice:
        if (function == kSelect) return VisitJoin(node.inputs, result);
        // A limit that is beyond f16 is never reached, and one that is too small is an epsilon.
        facts.huge = false;
        facts.bounded |= function == kMin && facts_[node.inputs[1]].constant;
        if (facts.follows && needs_[result].precise) {
          facts.delicate |= HasOffset(node.inputs, result);
        }
        break;
      case Behaviour::kSquashing:
      case Behaviour::kPeriodic:
        facts = {.follows = facts.follows,
                 .delicate = facts.delicate || (function == kSigmoid && needs_[result].precise),
                 .bounded = true};
        break;
      case Behaviour::kStretching:
        facts = {.follows = facts.follows, .delicate = true, .stretched = true};
        break;
      case Behaviour::kCompressing:
        facts = {.follows = facts.follows, .delicate = facts.delicate};
        break;
      default:
        facts.delicate |= function == kSoftplus && needs_[result].precise;
    }
    Store(result, facts);
    const auto awaits_scale = [&](ValueId input) { return holdings_[input].is_rescaled; };
    if (function == kAdd && std::ranges::any_of(node.inputs, awaits_scale)) {
      KeepRangeUntilScaled(result);
    }
  }

  const GraphIndex index_;
  const ElementType precision_;
  const std::vector<Needs> needs_;
  std::vector<Facts> facts_;
  Holdings& holdings_;
};

}  // namespace

Holdings ChooseHoldings(const graph::Graph& graph, ElementType precision) {
  Holdings holdings;
  holdings.reserve(graph.values.size());
  for (const graph::ValueInfo& value : graph.values) holdings.push_back({value.type.type});
  if (IsHalf(precision) || std::ranges::any_of(holdings, IsHalf, &Holding::type)) {
    Analysis analysis(graph, precision, holdings);
    for (const Node& node : graph.nodes) analysis.Visit(node);
  }
  return holdings;
}

}  // namespace tonnage::plugin
