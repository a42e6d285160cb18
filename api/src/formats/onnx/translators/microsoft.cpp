// Fused ops that ONNX Runtime's graph optimizers write into the models they save.

#include "formats/onnx/translators/support.hpp"

namespace tonnage::onnx {
namespace {

template <Function kGelu>
void BiasedGelu(Translation& t) {
  t.SetOutput(Apply(kGelu, PlusOptional(t.Input(0), t.OptionalInput(1))));
}

void QuickGelu(Translation& t) {
  t.SetOutput(t.Input(0) * Apply(Function::kSigmoid, t.Input(0) * t.Float("alpha", 1.702)));
}

void FusedMatMul(Translation& t) {
  if (t.Flag("transBatchA") || t.Flag("transBatchB")) {
    throw Unsupported("transBatchA and transBatchB are not supported");
  }
  const auto operand = [&](int index, std::string_view transposed) {
    const Value x = t.Input(index);
    return t.Flag(transposed) && x.rank() > 1 ? SwapAxes(x, -1, -2) : x;
  };
  t.SetOutput(MatMul(operand(0, "transA"), operand(1, "transB")) * t.Float("alpha", 1));
}

// Inputs: x, skip, scale, the norm's bias if it centres, and a bias on x.
template <bool kCentre>
void SkipNormalization(Translation& t) {
  if (t.NeedsOutput(1) || t.NeedsOutput(2)) {
    throw Unsupported("The mean and the variance are not supported as outputs");
  }
  const Value sum = PlusOptional(t.Input(0), t.OptionalInput(kCentre ? 4 : 3)) + t.Input(1);
  const Value scaled = Normalize(sum, {-1}, t.Float("epsilon", 1e-12), kCentre) * t.Input(2);
  t.SetOutput(0, kCentre ? PlusOptional(scaled, t.OptionalInput(3)) : scaled);
  t.SetOutput(3, sum);
}

// The activation that a fused op names, with its first two parameters.
Value Activated(Translation& t, Value x, std::vector<double> parameters) {
  using enum Function;
  parameters.resize(2);
  const std::string name = t.Text("activation", "");
  if (name.empty()) return x;
  if (name == "Relu") return Apply(kRelu, x);
  if (name == "Tanh") return Apply(kTanh, x);
  if (name == "Sigmoid") return Apply(kSigmoid, x);
  if (name == "LeakyRelu") return Apply(kPRelu, x, parameters[0]);
  if (name == "Clip") return Clamp(x, parameters[0], parameters[1]);
  if (name == "HardSigmoid") return Clamp(x * parameters[0] + parameters[1], 0.0, 1.0);
  throw Unsupported(fmt::format("The activation '{}' is not supported", name));
}

void FusedConv(Translation& t) {
  const Value sums = Convolve(t.Input(0), t.Input(1), WindowOf(t), t.Int("group", 1));
  const Value result = PlusOptional(AddChannelBias(sums, t.OptionalInput(2)), t.OptionalInput(3));
  t.SetOutput(Activated(t, result, t.FloatList("activation_params")));
}

void FusedGemm(Translation& t) {
  t.SetOutput(
      Activated(t, GemmOf(t), {t.Float("activation_alpha", 0), t.Float("activation_beta", 0)}));
}

// Inputs: tokens, segments, the tables of words, positions and segments, scale, bias, mask and
// positions.
void EmbedLayerNormalization(Translation& t) {
  const Value tokens = t.Input(0);
  const Value positions = t.OptionalInput(8) ? t.Input(8) : Iota(t.builder(), tokens.dim(1));
  Value sum = Gather(t.Input(2), tokens, 0) + Gather(t.Input(3), positions, 0);
  if (const Value segments = t.OptionalInput(1)) sum = sum + Gather(t.Input(4), segments, 0);
  t.SetOutput(0, Normalize(sum, {-1}, t.Float("epsilon", 1e-12)) * t.Input(5) + t.Input(6));
  const Value mask = t.OptionalInput(7);
  t.SetOutput(1, mask ? Reduce(Reduction::kSum, mask, {1}, false)
                      : Fill(t.builder(), {ElementType::i32, {tokens.dim(0)}}, 0));
  t.SetOutput(2, sum);
}

const TranslatorTable kTable(Dialect::kOnnx,
                             {{"com.microsoft.BiasGelu", BiasedGelu<Function::kGelu>},
                              {"com.microsoft.EmbedLayerNormalization", EmbedLayerNormalization},
                              {"com.microsoft.FastGelu", BiasedGelu<Function::kGeluTanh>},
                              {"com.microsoft.FusedConv", FusedConv},
                              {"com.microsoft.FusedGemm", FusedGemm},
                              {"com.microsoft.FusedMatMul", FusedMatMul},
                              {"com.microsoft.Gelu", BiasedGelu<Function::kGelu>},

                              {"com.microsoft.QuickGelu", QuickGelu},
                              {"com.microsoft.SkipLayerNormalization", SkipNormalization<true>},
                              {"com.microsoft.SkipSimplifiedLayerNormalization",
                               SkipNormalization<false>}});

}  // namespace
}  // namespace tonnage::onnx
