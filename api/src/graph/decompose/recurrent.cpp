#include "graph/decompose/recurrent.hpp"

#include <algorithm>

#include "graph/check.hpp"
#include "graph/decompose/rearrange.hpp"

namespace tonnage::graph {
namespace {

constexpr std::int64_t kMaxUnrolledSteps = 1 << 14;

struct State {
  Value hidden, cell;
};

// One step of a layer whose optional states and biases are filled in.
class Stepper {
 public:
  explicit Stepper(const RecurrentLayer& layer) : layer_(layer), size_(layer.r.dim(1)) {}

  // `x` is the input's share of the gates.
  State Step(Value x, const State& state) const {
    if (layer_.cell == Cell::kLstm) return StepLstm(x, state);
    if (layer_.cell == Cell::kGru) return {StepGru(x, state.hidden), state.cell};
    return {Activate(0, x + Project(state.hidden, 0, 1)), state.cell};
  }

 private:
  Value Gates(Value all, int axis, int first, int count) const {
    return Slice(all, axis, first * size_, (first + count) * size_);
  }

  Value Gate(Value all, int gate) const { return Gates(all, -1, gate, 1); }

  Value Project(Value hidden, int first, int count) const {
    return MatMul(hidden, Transpose(Gates(layer_.r, 0, first, count), {1, 0})) +
           Gates(layer_.r_bias, 0, first, count);
  }

  Value Unclipped(std::size_t index, Value x) const {
    if (index < layer_.activations.size()) return layer_.activations[index](x);
    return Apply(index == 0 && layer_.cell != Cell::kRnn ? Function::kSigmoid : Function::kTanh, x);
  }

  Value Activate(std::size_t index, Value x) const {
    return Unclipped(index, layer_.clip > 0 ? Clamp(x, -layer_.clip, layer_.clip) : x);
  }

  State StepLstm(Value x, const State& state) const {
    const Value gates = x + Project(state.hidden, 0, 4);
    const auto gate = [&](int index, Value cell) {
      const Value sum = Gate(gates, index);
      return Activate(0, layer_.peepholes ? sum + Gate(layer_.peepholes, index) * cell : sum);
    };
    const Value input = gate(0, state.cell);
    const Value forget = layer_.couple_input_and_forget ? 1.0 - input : gate(2, state.cell);
    const Value cell = forget * state.cell + input * Activate(1, Gate(gates, 3));
    return {gate(1, cell) * Unclipped(2, cell), cell};
  }

  Value StepGru(Value x, Value hidden) const {
    const Value recurrent = Project(hidden, 0, layer_.linear_before_reset ? 3 : 2);
    const Value update = Activate(0, Gate(x, 0) + Gate(recurrent, 0));
    const Value reset = Activate(0, Gate(x, 1) + Gate(recurrent, 1));
    const Value memory =
        layer_.linear_before_reset ? reset * Gate(recurrent, 2) : Project(reset * hidden, 2, 1);
    return (1.0 - update) * Activate(1, Gate(x, 2) + memory) + update * hidden;
  }

  const RecurrentLayer& layer_;
  std::int64_t size_;
};

RecurrentResult Unroll(const RecurrentLayer& layer, Value projected) {
  const std::int64_t steps = projected.dim(0);
  if (steps > kMaxUnrolledSteps) {
    throw Unsupported(fmt::format(
        "A recurrent layer of this kind runs at most {} steps at once. Split the sequence",
        kMaxUnrolledSteps));
  }
  const Stepper stepper(layer);
  State state{layer.hidden, layer.cell_state};
  std::vector<Value> sequence(steps);
  for (std::int64_t step = 0; step < steps; ++step) {
    const std::int64_t time = layer.reverse ? steps - 1 - step : step;
    State next = stepper.Step(Pick(projected, 0, time), state);
    sequence[time] = next.hidden;
    if (layer.lengths) {
      const Value active = Apply(Function::kLess, time, Unsqueeze(layer.lengths, {1}));
      sequence[time] = Select(active, next.hidden, 0.0);
      next = {Select(active, next.hidden, state.hidden), Select(active, next.cell, state.cell)};
    }
    state = next;
  }
  return {Stack(sequence, 0), state.hidden, state.cell};
}

RecurrentResult InOneOp(const RecurrentLayer& layer, Value projected) {
  Builder& builder = projected.builder();
  const std::int64_t gates = GateCount(layer.cell);
  const std::int64_t size = layer.r.dim(1);
  const std::int64_t steps = projected.dim(0);
  const std::int64_t batch = projected.dim(1);
  const Value lengths = layer.lengths ? Convert(layer.lengths, ElementType::i64)
                                      : Fill(builder, {ElementType::i64, {batch}}, INT32_MAX);
  const std::vector<Value> results = builder.Add(
      ops::Recurrence{layer.cell, layer.reverse, layer.linear_before_reset},
      {Reshape(projected, {steps, batch, gates, size}), Reshape(layer.r, {gates, size, size}),
       Reshape(layer.r_bias, {gates, size}), layer.hidden, layer.cell_state, lengths});
  return {results[0], results[1], results[2]};
}

}  // namespace

RecurrentResult Recur(const RecurrentLayer& given) {
  RecurrentLayer layer = given;
  Require(layer.x.rank() == 3 && layer.r.rank() == 2 &&
              layer.r.dim(0) == GateCount(layer.cell) * layer.r.dim(1),
          "The input {} does not suit the recurrent weights {}", ToString(layer.x.shape()),
          ToString(layer.r.shape()));
  Builder& builder = layer.x.builder();
  const TensorType state{layer.x.type(), {layer.x.dim(1), layer.r.dim(1)}};
  if (!layer.hidden) layer.hidden = Fill(builder, state, 0);
  if (!layer.cell_state) layer.cell_state = Fill(builder, state, 0);
  if (!layer.r_bias) layer.r_bias = Fill(builder, {state.type, {layer.r.dim(0)}}, 0);
  if (layer.x.dim(0) == 0) {
    return {Fill(builder, {state.type, {0, state.shape[0], state.shape[1]}}, 0), layer.hidden,
            layer.cell_state};
  }

  Value projected = MatMul(layer.x, Transpose(layer.w, {1, 0}));
  if (layer.w_bias) projected = projected + layer.w_bias;
  const bool usual = layer.activations.empty() && !layer.peepholes && layer.clip == 0 &&
                     !layer.couple_input_and_forget && state.type != ElementType::f64;
  const bool fits = layer.r.dim(1) <= ops::Recurrence::kMaxHidden;
  return usual && fits ? InOneOp(layer, projected) : Unroll(layer, projected);
}

}  // namespace tonnage::graph
