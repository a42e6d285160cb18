// Ops that ONNX Runtime's quantizers and graph optimizers write into the models they save.

#include "onnx/translators/support.hpp"

namespace tonnage::onnx {
namespace {

Value PlusOptional(Value x, Value addend) { return addend ? x + addend : x; }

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

// Constant bytes as `rows` rows of numbers of 4 or 8 bits.
Value Unpack(Value bytes, std::int64_t rows, std::int64_t bits) {
  if (bits == 8) return Reshape(bytes, {rows, -1});
  const std::optional<Constant>& packed = bytes.info().constant;
  if (!packed || bytes.type() != ElementType::u8) {
    throw Unsupported("4-bit weights and zero points must be constants of bytes");
  }
  const Constant nibbles = packed->Reinterpreted({ElementType::u4, {2 * bytes.count()}});
  return Reshape(bytes.builder().Const(nibbles), {rows, -1});
}

void MatMulNBits(Translation& t) {
  const std::int64_t bits = t.Int("bits", 4);
  if ((bits != 4 && bits != 8) || t.OptionalInput(4)) {
    throw Unsupported("Only weights of 4 or 8 bits, with no g_idx, are supported");
  }
  const Value x = t.Input(0);
  const std::int64_t columns = t.Int("N");
  const Value scales = Reshape(t.Input(2), {columns, -1, 1});
  const Value steps = Reshape(Unpack(t.Input(1), columns, bits), {columns, scales.dim(1), -1});
  Value zeros = t.OptionalInput(3);
  if (zeros) {
    zeros = IsFloat(zeros.type()) ? Reshape(zeros, {columns, -1}) : Unpack(zeros, columns, bits);
    zeros = Unsqueeze(Slice(Convert(zeros, x.type()), 1, 0, scales.dim(1)), {2});
  }
  const Value blocks =
      (Convert(steps, x.type()) - (zeros ? Operand(zeros) : 1 << (bits - 1))) * scales;
  const Value weights = Slice(Reshape(blocks, {columns, -1}), 1, 0, t.Int("K"));
  t.SetOutput(PlusOptional(MatMul(x, Transpose(weights, {1, 0})), t.OptionalInput(5)));
}

const TranslatorTable kTable(Dialect::kOnnx,
                             {{"com.microsoft.BiasGelu", BiasedGelu<Function::kGelu>},
                              {"com.microsoft.FastGelu", BiasedGelu<Function::kGeluTanh>},
                              {"com.microsoft.FusedMatMul", FusedMatMul},
                              {"com.microsoft.Gelu", BiasedGelu<Function::kGelu>},
                              {"com.microsoft.MatMulNBits", MatMulNBits},
                              {"com.microsoft.QuickGelu", QuickGelu},
                              {"com.microsoft.SkipLayerNormalization", SkipNormalization<true>},
                              {"com.microsoft.SkipSimplifiedLayerNormalization",
                               SkipNormalization<false>}});

}  // namespace
}  // namespace tonnage::onnx
