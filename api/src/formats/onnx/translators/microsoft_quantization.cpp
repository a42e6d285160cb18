// Ops that ONNX Runtime's quantizers write into the models they save.

#include "formats/onnx/translators/quantization.hpp"

namespace tonnage::onnx {
namespace {

constexpr std::int64_t kShortestBlock = 16;

// The inputs from `first` on: a tensor, and one scale and one zero point for all of it.
Value Dequantized(Translation& t, int first) {
  const Value x = t.Input(first);
  return Centred(x, PerAxis(t.OptionalInput(first + 2), x, 0), ElementType::f32) *
         Reshape(t.Input(first + 1), {});
}

// Quantizes by the scale and the zero point at `first`, to the type of the input `like`.
void SetQuantized(Translation& t, Value result, int first, int like = 0) {
  const Value zero = PerAxis(t.OptionalInput(first + 1), result, 0);
  t.SetOutput(Saturate(result / Reshape(t.Input(first), {}), zero, t.Input(like).type()));
}

template <Function kFunction>
void QLinearBinary(Translation& t) {
  SetQuantized(t, Apply(kFunction, Dequantized(t, 0), Dequantized(t, 3)), 6);
}

void QLinearSigmoid(Translation& t) {
  SetQuantized(t, Apply(Function::kSigmoid, Dequantized(t, 0)), 3);
}

void QLinearLeakyRelu(Translation& t) {
  SetQuantized(t, Apply(Function::kPRelu, Dequantized(t, 0), t.Float("alpha", 0.01)), 3);
}

void QLinearSoftmax(Translation& t) {
  const Value x = Dequantized(t, 0);
  const int axis = x.Axis(t.Int("axis", -1));
  const Value rows = t.Int("opset") < 13 ? FlattenFrom(x, axis) : x;
  SetQuantized(t, Reshape(Softmax(rows, axis), x.shape()), 3);
}

template <bool kGlobal>
void QLinearAveragePool(Translation& t) {
  const int channels = t.Flag("channels_last") ? -1 : 1;
  const Value x = MoveAxis(Dequantized(t, 0), channels, 1);
  const Value mean =
      kGlobal ? Reduce(Reduction::kMean, x, AxisRange(2, x.rank()), true) : AveragePooled(t, x);
  SetQuantized(t, MoveAxis(mean, 1, channels), 3);
}

void QLinearConcat(Translation& t) {
  std::vector<Value> parts;
  for (int first = 2; first < t.InputCount(); first += 3) parts.push_back(Dequantized(t, first));
  SetQuantized(t, Concat(parts, t.Int("axis")), 0, 2);
}

void QLinearWhere(Translation& t) {
  SetQuantized(t, Select(t.Input(0), Dequantized(t, 1), Dequantized(t, 4)), 7, 1);
}

void QGemm(Translation& t) {
  const Value product = IntegerProduct(GemmOperand(t, t.Input(0), "transA"), t.Input(2),
                                       GemmOperand(t, t.Input(3), "transB"), t.Input(5));
  const Value sums = Convert(PlusOptional(product, t.OptionalInput(6)), ElementType::f32);
  const Value scale = Reshape(t.Input(1), {}) * PerAxis(t.Input(4), sums, 1) * t.Float("alpha", 1);
  const Value zero = t.OptionalInput(8);
  if (!zero) return t.SetOutput(sums * scale);
  t.SetOutput(Saturate(sums * (scale / Reshape(t.Input(7), {})), Reshape(zero, {}), zero.type()));
}

void DynamicQuantizeMatMul(Translation& t) {
  const Value product = QuantizedProduct(QuantizeDynamically(t.Input(0)),
                                         {t.Input(1), t.Input(2), t.OptionalInput(3)});
  t.SetOutput(PlusOptional(product, t.OptionalInput(4)));
}

void MatMulIntegerToFloat(Translation& t) {
  const Value product = QuantizedProduct({t.Input(0), t.Input(2), t.OptionalInput(4)},
                                         {t.Input(1), t.Input(3), t.OptionalInput(5)});
  t.SetOutput(PlusOptional(Convert(product, t.Input(2).type()), t.OptionalInput(6)));
}

std::int64_t BitsOf(Translation& t) {
  const std::int64_t bits = t.Int("bits", 4);
  if (bits != 4 && bits != 8) throw Unsupported("Only weights of 4 or 8 bits are supported");
  return bits;
}

// Bytes that may hold two numbers each, as a tensor with a longer last axis.
Value Unpack(Value bytes, std::int64_t bits) {
  if (bytes.type() != ElementType::u8 || bits == 8) return bytes;
  const std::optional<Constant>& packed = bytes.info().constant;
  if (!packed) throw Unsupported("4-bit weights and zero points must be constants");
  Shape shape = bytes.shape();
  shape[bytes.Axis(-1)] *= 2;
  return bytes.builder().Const(packed->Reinterpreted({ElementType::u4, shape}));
}

// [rows, length], of levels in blocks along the rows.
Value WidenBlocks(Value levels, Value scales, Value packed_zeros, std::int64_t bits,
                  double usual_zero, std::int64_t rows, ElementType type) {
  scales = Reshape(scales, {rows, -1, 1});
  const Value steps = Reshape(levels, {rows, scales.dim(1), -1});
  Value zeros = levels.builder().Scalar(type, usual_zero);
  if (packed_zeros) {
    const Value all = Convert(Reshape(Unpack(packed_zeros, bits), {rows, -1, 1}), type);
    zeros = Slice(all, 1, 0, scales.dim(1));
  }
  return Reshape(Centred(steps, zeros, type) * scales, {rows, -1});
}

void MatMulNBits(Translation& t) {
  if (t.OptionalInput(4)) throw Unsupported("Weights that g_idx reorders are not supported");
  RefuseExtras(t, 6, {"weight_prepacked"});
  const std::int64_t bits = BitsOf(t);
  const Value x = t.Input(0);
  const Value weights = WidenBlocks(Unpack(t.Input(1), bits), t.Input(2), t.OptionalInput(3), bits,
                                    1 << (bits - 1), t.Int("N"), x.type());
  const std::int64_t k = t.Int("K");
  Require(x.dim(-1) == k && k <= weights.dim(1),
          "K is {}, but the rows have {} elements and the weights {}", k, x.dim(-1),
          weights.dim(1));
  // Zeros meet the rest of the last block, since only whole blocks stay narrow.
  Shape after(x.rank());
  after.back() = weights.dim(1) - k;
  const Value rows = Pad(x, Shape(x.rank()), after, graph::ops::PadMode::kConstant);
  t.SetOutput(PlusOptional(MatMul(rows, Transpose(weights, {1, 0})), t.OptionalInput(5)));
}

// Only the rows that are picked are widened.
void GatherBlockQuantized(Translation& t) {
  const std::int64_t bits = BitsOf(t);
  const Value table = Unpack(t.Input(0), bits);
  const Value indices = t.Input(1);
  const int gather_axis = table.Axis(t.Int("gather_axis", 0));
  int axis = table.Axis(t.Int("quantize_axis", 1));
  if (axis == gather_axis) throw Unsupported("Blocks along the gathered axis are not supported");
  const std::int64_t block = t.Int("block_size", 128);
  const double usual_zero = t.Input(0).type() == ElementType::u8 ? 1 << (bits - 1) : 0;
  // An embedding table is spelt as MatMulNBits's weights, which it may also be.
  const auto is_constant = [](Value x) { return !x || x.info().constant; };
  if (table.rank() == 2 && gather_axis == 0 && block > 0 && block % kShortestBlock == 0 &&
      table.dim(1) % block == 0 && t.Input(2).type() != ElementType::bf16 &&
      t.Input(2).count() == table.count() / block && is_constant(table) &&
      is_constant(t.Input(2)) && is_constant(t.OptionalInput(3))) {
    return t.SetOutput(Gather(WidenBlocks(table, t.Input(2), t.OptionalInput(3), bits, usual_zero,
                                          table.dim(0), t.Input(2).type()),
                              indices, 0));
  }
  if (axis > gather_axis) axis += indices.rank() - 1;

  const Value scales = Gather(t.Input(2), indices, gather_axis);
  const auto picked = [&](Value x) {
    return Convert(Gather(x, indices, gather_axis), scales.type());
  };
  const Value zeros = t.OptionalInput(3)
                          ? Slice(picked(Unpack(t.Input(3), bits)), axis, 0, scales.dim(axis))
                          : Fill(t.builder(), scales.info().type, usual_zero);
  const Value steps = picked(table);
  const Quantization q = InBlocks(steps, scales, zeros, axis, block);
  t.SetOutput(Reshape((q.x - q.zero) * q.scale, steps.shape()));
}

const TranslatorTable kTable(Dialect::kOnnx,
                             {{"com.microsoft.DynamicQuantizeMatMul", DynamicQuantizeMatMul},
                              {"com.microsoft.GatherBlockQuantized", GatherBlockQuantized},
                              {"com.microsoft.MatMulIntegerToFloat", MatMulIntegerToFloat},
                              {"com.microsoft.MatMulNBits", MatMulNBits},
                              {"com.microsoft.QGemm", QGemm},
                              {"com.microsoft.QLinearAdd", QLinearBinary<Function::kAdd>},
                              {"com.microsoft.QLinearAveragePool", QLinearAveragePool<false>},
                              {"com.microsoft.QLinearConcat", QLinearConcat},
                              {"com.microsoft.QLinearGlobalAveragePool", QLinearAveragePool<true>},
                              {"com.microsoft.QLinearLeakyRelu", QLinearLeakyRelu},
                              {"com.microsoft.QLinearMul", QLinearBinary<Function::kMul>},
                              {"com.microsoft.QLinearSigmoid", QLinearSigmoid},
                              {"com.microsoft.QLinearSoftmax", QLinearSoftmax},
                              {"com.microsoft.QLinearWhere", QLinearWhere}});

}  // namespace
}  // namespace tonnage::onnx
