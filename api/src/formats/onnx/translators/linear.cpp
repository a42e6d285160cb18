// Matrix products and convolutions.

#include "formats/onnx/translators/support.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/patches.hpp"
#include "graph/decompose/rearrange.hpp"

namespace tonnage::onnx {
namespace {

// Det unrolls its elimination.
constexpr std::int64_t kMaxDeterminantSize = 256;

void MatMulOp(Translation& t) { t.SetOutput(MatMul(t.Input(0), t.Input(1))); }

void Gemm(Translation& t) { t.SetOutput(GemmOf(t)); }

void EinsumOp(Translation& t) { t.SetOutput(Einsum(t.Text("equation"), t.Inputs())); }

// Gaussian elimination with partial pivoting, on all the matrices at once.
void Det(Translation& t) {
  const Value x = t.Input(0);
  const std::int64_t size = x.dim(-1);
  Require(x.dim(-2) == size, "The matrices of the shape {} are not square", ToString(x.shape()));
  if (size > kMaxDeterminantSize) {
    throw Unsupported(fmt::format("Det takes matrices of at most {} rows", kMaxDeterminantSize));
  }
  const Shape batch(x.shape().begin(), x.shape().end() - 2);
  Value rest = Reshape(Widen(x), {ElementCount(batch), size, size});
  Value product = Fill(t.builder(), {rest.type(), {rest.dim(0), 1, 1}}, 1);
  for (std::int64_t n = size; n > 0; --n) {
    const Value magnitudes = Apply(Function::kAbs, Slice(rest, 2, 0, 1));
    const Value best = Reduce(Reduction::kArgMax, magnitudes, {1}, true);
    const Value pivot_row = GatherElements(rest, Expand(best, {1, 1, n}), 1);
    const Value pivot = Slice(pivot_row, 2, 0, 1);
    product = product * Select(Apply(Function::kEqual, best, 0.0), pivot, -pivot);

    const Value is_best = Apply(Function::kEqual, IotaAlong(t.builder(), n, 1, 3), best);
    const Value below = Slice(Select(is_best, Slice(rest, 1, 0, 1), rest), 1, 1, n);
    const Value factors =
        Slice(below, 2, 0, 1) / Select(Apply(Function::kEqual, pivot, 0.0), 1.0, pivot);
    rest = Slice(below - factors * pivot_row, 2, 1, n);
  }
  t.SetOutput(Convert(Reshape(product, batch), x.type()));
}

void Conv(Translation& t) {
  const Value result = Convolve(t.Input(0), t.Input(1), WindowOf(t), t.Int("group", 1));
  t.SetOutput(AddChannelBias(result, t.OptionalInput(2)));
}

void ConvTranspose(Translation& t) {
  const Value x = t.Input(0);
  Shape extents = t.IntList("output_shape");
  if (extents.size() == x.rank() && x.rank() > 2)
    extents.erase(extents.begin(), extents.begin() + 2);
  const Value result = ConvolveTransposed(x, t.Input(1), WindowOf(t), t.Int("group", 1),
                                          t.IntList("output_padding"), extents);
  t.SetOutput(AddChannelBias(result, t.OptionalInput(2)));
}

void CausalConvWithState(Translation& t) {
  const Value x = t.Input(0);
  const Value weights = t.Input(1);
  const Shape state = {x.dim(0), x.dim(1), weights.dim(2) - 1};
  const Value past = t.OptionalInput(3) ? t.Input(3) : Fill(t.builder(), {x.type(), state}, 0);
  const Value padded = Concat({past, x}, 2);
  Value result = AddChannelBias(Convolve(padded, weights, {}, x.dim(1)), t.OptionalInput(2));
  if (Choose<bool>(t, "activation", {{"none", false}, {"silu", true}, {"swish", true}})) {
    result = result * Apply(Function::kSigmoid, result);
  }
  t.SetOutput(0, result);
  t.SetOutput(1, Slice(padded, 2, x.dim(2), padded.dim(2)));
}

void DeformConv(Translation& t) {
  const Deformation deformation{t.Input(2), t.OptionalInput(4), t.Int("offset_group", 1)};
  const Value result =
      ConvolveDeformed(t.Input(0), t.Input(1), deformation, WindowOf(t), t.Int("group", 1));
  t.SetOutput(AddChannelBias(result, t.OptionalInput(3)));
}

void Col2Im(Translation& t) {
  const Shape extents = t.Input(1).Ints();
  t.SetOutput(ColumnsToImage(t.Input(0), extents, t.Input(2).Ints(), WindowOf(t)));
}

const TranslatorTable kTable(Dialect::kOnnx, {{"CausalConvWithState", CausalConvWithState},
                                              {"Col2Im", Col2Im},
                                              {"Conv", Conv},
                                              {"ConvTranspose", ConvTranspose},
                                              {"DeformConv", DeformConv},
                                              {"Det", Det},
                                              {"Einsum", EinsumOp},
                                              {"Gemm", Gemm},
                                              {"MatMul", MatMulOp}});

}  // namespace
}  // namespace tonnage::onnx
