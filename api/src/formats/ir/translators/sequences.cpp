// Recurrent layers, and the decoding of their outputs.

#include "formats/ir/translators/support.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/rearrange.hpp"
#include "graph/decompose/recurrent.hpp"

namespace tonnage::ir {
namespace {

Activation ActivationNamed(Translation& t, const std::string& name) {
  if (name != "sigmoid" && name != "tanh" && name != "relu") RejectSetting(t, "activations");
  const Function function = name == "sigmoid" ? Function::kSigmoid
                            : name == "tanh"  ? Function::kTanh
                                              : Function::kRelu;
  return [function](Value x) { return Apply(function, x); };
}

// From IR's f, i, c, o.
Value InOnnxGateOrder(Value gates) {
  const auto parts = Split(gates, 0, Ints(4, gates.dim(0) / 4));
  return Concat({parts[1], parts[3], parts[0], parts[2]}, 0);
}

// All but the data and the states. `bias` may be absent.
RecurrentLayer LayerOf(Translation& t, Cell cell, Value w, Value r, Value bias) {
  RecurrentLayer layer{.cell = cell, .w = w, .r = r, .w_bias = bias};
  layer.linear_before_reset = t.Flag("linear_before_reset");
  layer.clip = t.Float("clip", 0);
  for (const auto& name : t.TextList("activations")) {
    layer.activations.push_back(ActivationNamed(t, Lowercase(name)));
  }
  if (cell == Cell::kLstm) {
    if (Word(t, "weights_format", "fico") != "fico") RejectSetting(t, "weights_format");
    if (t.Flag("input_forget")) RejectSetting(t, "input_forget");
    layer.w = InOnnxGateOrder(w);
    layer.r = InOnnxGateOrder(r);
    if (bias) layer.w_bias = InOnnxGateOrder(bias);
  } else if (layer.linear_before_reset && bias) {
    // A fourth part is the recurrent bias of the last gate.
    const std::int64_t gates = w.dim(0);
    layer.w_bias = Slice(bias, 0, 0, gates);
    layer.r_bias =
        Pad(Slice(bias, 0, gates, INT64_MAX), {gates / 3 * 2}, {0}, ops::PadMode::kConstant);
  }
  return layer;
}

template <Cell kCell>
void OneStep(Translation& t) {
  constexpr int kWeights = kCell == Cell::kLstm ? 3 : 2;
  RecurrentLayer layer =
      LayerOf(t, kCell, t.Input(kWeights), t.Input(kWeights + 1), t.OptionalInput(kWeights + 2));
  layer.x = Unsqueeze(t.Input(0), {0});
  layer.hidden = t.Input(1);
  if (kCell == Cell::kLstm) layer.cell_state = t.Input(2);
  layer.peepholes = t.OptionalInput(kWeights + 3);
  const RecurrentResult result = Recur(layer);
  t.SetOutput(0, result.hidden);
  t.SetOutput(1, result.cell_state);
}

template <Cell kCell>
void Sequence(Translation& t) {
  constexpr int kLengths = kCell == Cell::kLstm ? 3 : 2;
  const auto reversed =
      Lookup<Ints>(t, "direction", {{"forward", {0}}, {"reverse", {1}}, {"bidirectional", {0, 1}}});
  std::vector<Value> sequences;
  std::vector<Value> hiddens;
  std::vector<Value> cell_states;
  for (int direction = 0; direction < reversed.size(); ++direction) {
    const auto weights = [&](int index) { return Pick(t.Input(kLengths + index), 0, direction); };
    RecurrentLayer layer = LayerOf(t, kCell, weights(1), weights(2), weights(3));
    layer.x = SwapAxes(t.Input(0), 0, 1);
    layer.lengths = t.Input(kLengths);
    layer.reverse = reversed[direction];
    layer.hidden = Pick(t.Input(1), 1, direction);
    if (kCell == Cell::kLstm) layer.cell_state = Pick(t.Input(2), 1, direction);
    const RecurrentResult result = Recur(layer);
    sequences.push_back(SwapAxes(result.sequence, 0, 1));
    hiddens.push_back(result.hidden);
    cell_states.push_back(result.cell_state);
  }
  t.SetOutput(0, Stack(sequences, 1));
  t.SetOutput(1, Stack(hiddens, 1));
  if (kCell == Cell::kLstm) t.SetOutput(2, Stack(cell_states, 1));
}

struct Decoded {
  Value labels;   // [batch, time], padded with -1
  Value lengths;  // [batch]
};

// Scores are [batch, time, classes], and `inside` says which steps count.
Decoded DecodeGreedily(Value scores, Value inside, Operand blank, bool merge_repeated) {
  const Value best = Reduce(Reduction::kArgMax, scores, {2}, false);
  Value kept = And(inside, Not(Equal(best, blank)));
  if (merge_repeated && best.count() > 0) {
    const Value previous = Pad(best, {0, 1}, {0, -1}, ops::PadMode::kConstant, -1.0);
    kept = And(kept, Not(Equal(best, previous)));
  }
  const Value counts = Convert(kept, ElementType::i64);
  // A place out of range is dropped.
  const Value places = Select(kept, CumulativeSum(counts, 1, true), best.dim(1));
  return {ScatterElements(Fill(best.builder(), best.info().type, -1), places, best, 1),
          Reduce(Reduction::kSum, counts, {1}, false)};
}

void CtcGreedyDecoder(Translation& t) {
  const Value scores = SwapAxes(InputOfRank(t, 0, 3), 0, 1);
  const Value ended = Convert(Equal(SwapAxes(InputOfRank(t, 1, 2), 0, 1), 0.0), ElementType::i32);
  const Decoded decoded = DecodeGreedily(scores, Equal(CumulativeSum(ended, 1), 0.0),
                                         scores.dim(2) - 1, t.Flag("ctc_merge_repeated", true));
  t.SetOutput(Unsqueeze(Convert(decoded.labels, scores.type()), {2, 3}));
}

void CtcGreedyDecoderSeqLen(Translation& t) {
  const Value scores = InputOfRank(t, 0, 3);
  const Value lengths = Convert(Unsqueeze(InputOfRank(t, 1, 1), {1}), ElementType::i64);
  const Operand blank = t.InputCount() > 2
                            ? Operand(Convert(Reshape(t.Input(2), {}), ElementType::i64))
                            : scores.dim(2) - 1;
  const Decoded decoded = DecodeGreedily(scores, Less(Iota(t.builder(), scores.dim(1)), lengths),
                                         blank, t.Flag("merge_repeated", true));
  t.SetOutput(0, Convert(decoded.labels, TypeAttribute(t, "classes_index_type", "i32")));
  t.SetOutput(1, Convert(decoded.lengths, TypeAttribute(t, "sequence_length_type", "i32")));
}

// clang-format off
const TranslatorTable kTable(Dialect::kIr, {
    {"RNNCell", OneStep<Cell::kRnn>}, {"RNNSequence", Sequence<Cell::kRnn>},
    {"GRUCell", OneStep<Cell::kGru>}, {"GRUSequence", Sequence<Cell::kGru>},
    {"LSTMCell", OneStep<Cell::kLstm>}, {"LSTMSequence", Sequence<Cell::kLstm>},
    {"CTCGreedyDecoder", CtcGreedyDecoder}, {"CTCGreedyDecoderSeqLen", CtcGreedyDecoderSeqLen},
});
// clang-format on

}  // namespace
}  // namespace tonnage::ir
