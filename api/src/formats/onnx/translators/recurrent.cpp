#include "graph/decompose/recurrent.hpp"

#include <algorithm>
#include <cctype>

#include "formats/onnx/translators/quantization.hpp"
#include "graph/decompose/rearrange.hpp"

namespace tonnage::onnx {
namespace {

// Hands out activation_alpha or activation_beta, in order, to the activations that take one.
class Parameters {
 public:
  explicit Parameters(std::vector<double> values) : values_(std::move(values)) {}
  double Next(double fallback) { return next_ < values_.size() ? values_[next_++] : fallback; }

 private:
  std::vector<double> values_;
  std::size_t next_ = 0;
};

Activation Plain(Function function) {
  return [function](Value x) { return Apply(function, x); };
}

Activation ActivationNamed(const std::string& name, Parameters& alphas, Parameters& betas) {
  using enum Function;
  if (name == "sigmoid") return Plain(kSigmoid);
  if (name == "tanh") return Plain(kTanh);
  if (name == "relu") return Plain(kRelu);
  if (name == "softplus") return Plain(kSoftplus);
  if (name == "softsign") return [](Value x) { return x / (Apply(kAbs, x) + 1.0); };
  if (name == "leakyrelu") return [a = alphas.Next(0.01)](Value x) { return Apply(kPRelu, x, a); };
  if (name == "affine")
    return [a = alphas.Next(1), b = betas.Next(0)](Value x) { return x * a + b; };
  if (name == "thresholdedrelu") {
    return [a = alphas.Next(1)](Value x) { return Select(Apply(kLess, a, x), x, 0.0); };
  }
  if (name == "scaledtanh") {
    return [a = alphas.Next(1), b = betas.Next(1)](Value x) { return Apply(kTanh, x * b) * a; };
  }
  if (name == "hardsigmoid") {
    return [a = alphas.Next(0.2), b = betas.Next(0.5)](Value x) { return Clamp(x * a + b, 0, 1); };
  }
  if (name == "elu") {
    return [a = alphas.Next(1)](Value x) {
      return Select(Apply(kLess, x, 0.0), (Apply(kExp, x) - 1.0) * a, x);
    };
  }
  throw Unsupported(fmt::format("The activation '{}' is not supported", name));
}

// Those of one direction, or none if they are the usual ones.
std::vector<Activation> ActivationsOf(Translation& t, Cell cell, std::size_t direction) {
  std::vector<std::string> usual = {"tanh"};
  if (cell != Cell::kRnn) usual.insert(usual.begin(), "sigmoid");
  if (cell == Cell::kLstm) usual.emplace_back("tanh");
  std::vector<std::string> names = t.TextList("activations");
  if (names.empty()) return {};
  const std::size_t first = direction * usual.size();
  Require(names.size() >= first + usual.size(), "There are too few activations");

  Parameters alphas(t.FloatList("activation_alpha"));
  Parameters betas(t.FloatList("activation_beta"));
  std::vector<Activation> all;
  for (std::string& name : names) {
    for (char& letter : name) letter = std::tolower(static_cast<unsigned char>(letter));
    all.push_back(ActivationNamed(name, alphas, betas));
  }
  if (std::equal(usual.begin(), usual.end(), names.begin() + first)) return {};
  return {all.begin() + first, all.begin() + first + usual.size()};
}

// Exporters often spell out peepholes of zero, which would cost the layer its fast path.
Value UnlessZero(Value x) {
  const auto is_zero = [](double number) { return number == 0; };
  return x && x.IsKnown() && std::ranges::all_of(x.Floats(), is_zero) ? Value() : x;
}

// Input 1 or 2 of one direction. ONNX Runtime's quantised layer has them transposed, and their
// scales and zero points as further inputs.
Value WeightsOf(Translation& t, int input, int direction) {
  const Value weights = Pick(t.Input(input), 0, direction);
  if (IsFloat(weights.type())) return weights;
  const auto numbers = [&](int index) { return Pick(t.Input(index), 0, direction); };
  const Value steps = Centred(weights, numbers(7 + 2 * input), ElementType::f32);
  return Transpose(steps * numbers(6 + 2 * input), {1, 0});
}

RecurrentLayer LayerOf(Translation& t, Cell cell, int direction) {
  const int batch_first = t.Flag("layout") ? 1 : 0;
  const auto part = [&](int input, int axis) {
    const Value all = t.OptionalInput(input);
    return all ? Pick(all, axis, direction) : all;
  };
  RecurrentLayer layer{cell, SwapAxes(t.Input(0), 0, batch_first), WeightsOf(t, 1, direction),
                       WeightsOf(t, 2, direction)};
  if (const Value biases = part(3, 0)) {
    layer.w_bias = Slice(biases, 0, 0, biases.dim(0) / 2);
    layer.r_bias = Slice(biases, 0, biases.dim(0) / 2, biases.dim(0));
  }
  layer.lengths = t.OptionalInput(4);
  layer.hidden = part(5, batch_first);
  layer.cell_state = part(6, batch_first);
  layer.peepholes = UnlessZero(part(7, 0));
  layer.reverse = direction == 1 || t.Text("direction", "") == "reverse";
  layer.linear_before_reset = t.Flag("linear_before_reset");
  layer.couple_input_and_forget = t.Flag("input_forget");
  layer.clip = t.Float("clip", 0);
  layer.activations = ActivationsOf(t, cell, direction);
  return layer;
}

// As in ONNX Runtime, a sequence of no steps ends in zeros, and not in its first state.
Value FinalState(Value last, Value first, const RecurrentLayer& layer) {
  if (layer.x.dim(0) == 0) return Fill(last.builder(), last.info().type, 0);
  if (!first || !layer.lengths) return last;
  return Select(Apply(Function::kLess, 0.0, Unsqueeze(layer.lengths, {1})), last, 0.0);
}

template <Cell kCell>
void Recurrent(Translation& t) {
  const int directions =
      Choose<int>(t, "direction", {{"forward", 1}, {"reverse", 1}, {"bidirectional", 2}});
  const int batch_first = t.Flag("layout") ? 1 : 0;
  std::vector<Value> sequences, hiddens, cells;
  for (int direction = 0; direction < directions; ++direction) {
    const RecurrentLayer layer = LayerOf(t, kCell, direction);
    const RecurrentResult result = Recur(layer);
    sequences.push_back(SwapAxes(result.sequence, 0, batch_first));
    hiddens.push_back(FinalState(result.hidden, layer.hidden, layer));
    cells.push_back(FinalState(result.cell_state, layer.cell_state, layer));
  }
  t.SetOutput(0, Stack(sequences, 1 + batch_first));
  t.SetOutput(1, Stack(hiddens, batch_first));
  if (kCell == Cell::kLstm) t.SetOutput(2, Stack(cells, batch_first));
}

const TranslatorTable kTable(Dialect::kOnnx,
                             {{"GRU", Recurrent<Cell::kGru>},
                              {"LSTM", Recurrent<Cell::kLstm>},
                              {"RNN", Recurrent<Cell::kRnn>},
                              {"com.microsoft.DynamicQuantizeLSTM", Recurrent<Cell::kLstm>}});

}  // namespace
}  // namespace tonnage::onnx
