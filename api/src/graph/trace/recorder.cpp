#include "graph/trace/recorder.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/fft.hpp"

namespace tonnage::graph {
namespace {

using ops::Function;
using Kind = TraceLog::Turn::Kind;

// A larger tensor is data, and no shape.
constexpr std::int64_t kMostElements = 64;

std::optional<Kind> KindOf(Function function) {
  switch (function) {
    case Function::kEqual:
    case Function::kLess:
    case Function::kLessEqual:
    case Function::kSign:
      return Kind::kTest;
    case Function::kMin:
    case Function::kMax:
    case Function::kAbs:
    case Function::kRelu:
      return Kind::kBend;
    case Function::kDiv:
    case Function::kMod:
    case Function::kRem:
    case Function::kFloor:
    case Function::kCeil:
      return Kind::kDivision;
    default:
      return std::nullopt;
  }
}

std::int64_t RegimeOf(Kind kind, Function function, double left, double right) {
  if (kind != Kind::kDivision) return (left > right) - (left < right);
  const double quotient = left / right;
  if (!(std::abs(quotient) < 0x1p62)) return 0;
  return std::llround(function == Function::kCeil ? std::ceil(quotient) : std::floor(quotient));
}

void KeepLarger(std::vector<std::int64_t>& into, const std::vector<std::int64_t>& other) {
  into.resize(std::max(into.size(), other.size()), -1);
  for (std::size_t i = 0; i < other.size(); ++i) into[i] = std::max(into[i], other[i]);
}

}  // namespace

void TraceLog::Merge(const TraceLog& other) {
  regimes.insert(other.regimes.begin(), other.regimes.end());
  KeepLarger(elements, other.elements);
  KeepLarger(transformed, other.transformed);
}

Recorder::Recorder(TraceLog& log, const Model& model) : log_(log) {
  log_.elements.resize(model.tensors->size(), -1);
}

void Recorder::Enter(const SourceNode& node, std::int64_t iteration) {
  next_turn_ = {.node = &node, .iteration = iteration};
  ++log_.work;
}

void Recorder::NoteTensor(TensorId tensor, Value value) {
  log_.elements[tensor] = std::max(log_.elements[tensor], value.count());
  if (value.count() == 0)
    log_.regimes[{Kind::kBend, next_turn_.node, next_turn_.iteration, -1}] = 0;
}

void Recorder::NoteTransforms(const Graph& graph) {
  TraceLog::Turn turn{.kind = Kind::kTransform, .iteration = next_turn_.iteration, .ordinal = -1};
  const Layer* layer = nullptr;
  for (const Node& node : graph.nodes) {
    const auto* transform = node.op.As<ops::Fft>();
    if (!transform) continue;
    if (layer != node.layer.get()) {
      layer = node.layer.get();
      ++turn.ordinal;
      turn.element = 0;
      log_.transformed.push_back(0);
    }
    const TensorType& type = graph.values[node.inputs[0]].type;
    log_.regimes[turn] = type.shape[transform->axis];
    log_.transformed.back() += type.Count();
    ++turn.element;
  }
}

void Recorder::Computed(const Op& op, const std::vector<Value>& inputs, Value output) {
  if (output.info().constant && !output.info().varying) return;
  Derivation& derivation = unread_[output.id()] = {inputs};
  const auto* each = op.As<ops::Elementwise>();
  if (!each) return;
  const bool tests_for_zero =
      each->function == Function::kConvert && output.type() == ElementType::boolean;
  const std::optional<Kind> kind = tests_for_zero ? Kind::kTest : KindOf(each->function);
  if (!kind || output.count() > kMostElements) return;
  next_turn_.kind = *kind;
  derivation.function = each->function;
  derivation.turn = next_turn_;
  ++next_turn_.ordinal;
}

void Recorder::Read(ValueId value) {
  for (std::vector pending = {value}; !pending.empty();) {
    const auto found = unread_.extract(pending.back());
    pending.pop_back();
    if (!found) continue;
    const Derivation& derivation = found.mapped();
    for (const Value input : derivation.inputs) pending.push_back(input.id());
    if (derivation.turn) LogRegimes(derivation, *derivation.turn);
  }
}

void Recorder::LogRegimes(const Derivation& derivation, TraceLog::Turn turn) {
  const auto contents = [](Value value) {
    return value.builder().Contents(value).value().Floats();
  };
  const std::vector<double> left = contents(derivation.inputs[0]);
  const std::vector<double> right = derivation.inputs.size() > 1
                                        ? contents(derivation.inputs[1])
                                        : std::vector{turn.kind == Kind::kDivision ? 1.0 : 0.0};
  for (std::size_t i = 0; i < std::max(left.size(), right.size()); ++i, ++turn.element) {
    log_.regimes[turn] =
        RegimeOf(turn.kind, derivation.function, left[i % left.size()], right[i % right.size()]);
  }
}

}  // namespace tonnage::graph
