// Matrix products and convolutions.

#include "graph/decompose/indexing.hpp"
#include "graph/decompose/rearrange.hpp"
#include "graph/ops/sampling.hpp"
#include "onnx/translators/support.hpp"

namespace tonnage::onnx {
namespace {

// Det unrolls its elimination.
constexpr std::int64_t kMaxDeterminantSize = 256;

void MatMulOp(Translation& t) { t.SetOutput(MatMul(t.Input(0), t.Input(1))); }

Value Scaled(Value x, double factor) { return factor == 1 ? x : x * factor; }

void Gemm(Translation& t) {
  const Value a = Transpose(t.Input(0), t.Flag("transA") ? Ints{1, 0} : Ints{0, 1});
  const Value b = Transpose(t.Input(1), t.Flag("transB") ? Ints{1, 0} : Ints{0, 1});
  const Value product = Scaled(MatMul(a, b), t.Float("alpha", 1));
  const Value c = t.OptionalInput(2);
  const double beta = t.Float("beta", 1);
  t.SetOutput(c && beta != 0 ? product + Scaled(c, beta) : product);
}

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

// Where each tap of each window lies on one spatial axis: [kernel, windows] as i64.
Value TapPositions(Builder& builder, const ops::Window& window, int axis, std::int64_t kernel,
                   std::int64_t windows) {
  return IotaAlong(builder, kernel, 0, 2) * window.dilations[axis] +
         Iota(builder, windows) * window.strides[axis] - window.pads_before[axis];
}

// Samples every tap of every window, and then multiplies the samples by the weights.
void DeformConv(Translation& t) {
  const Value x = t.Input(0);
  const Value weights = t.Input(1);
  if (x.rank() != 4) throw Unsupported("DeformConv supports two spatial axes only");
  const Shape kernel = {weights.dim(2), weights.dim(3)};
  const Shape output = {t.Input(2).dim(2), t.Input(2).dim(3)};
  const ops::Window window = ResolveWindow(WindowOf(t), x.shape(), kernel);
  const std::int64_t images = CheckedMul(x.dim(0), t.Int("offset_group", 1));
  const std::int64_t taps = ElementCount(kernel);
  const std::int64_t windows = ElementCount(output);
  const Value offsets =
      Reshape(Widen(t.Input(2)), {images, kernel[0], kernel[1], 2, output[0], output[1]});

  const auto coordinates = [&](int axis) {
    const Value regular = TapPositions(t.builder(), window, axis, kernel[axis], output[axis]);
    const Value spread = Unsqueeze(Convert(regular, offsets.type()), {1 - axis, 3 - axis});
    const Value pixels = Reshape(Pick(offsets, 3, axis) + spread, {images, taps, windows});
    return (pixels * 2.0 + 1.0) / x.dim(axis + 2) - 1.0;
  };
  const Value grid = Stack({coordinates(1), coordinates(0)}, -1);
  Value samples = Emit(ops::GridSample{}, {Reshape(x, {images, -1, x.dim(2), x.dim(3)}), grid});
  if (const Value mask = t.OptionalInput(4)) {
    samples = samples * Reshape(mask, {images, 1, taps, windows});
  }
  const Value result =
      Convolve(Reshape(samples, {x.dim(0), -1, output[0], output[1]}),
               Reshape(weights, {weights.dim(0), -1, 1, 1}), {}, t.Int("group", 1));
  t.SetOutput(AddChannelBias(result, t.OptionalInput(3)));
}

// Adds each column element to the pixel that it was taken from.
void Col2Im(Translation& t) {
  const Value columns = t.Input(0);
  const Shape kernel = t.Input(2).Ints();
  const std::int64_t taps = ElementCount(kernel);
  Require(taps > 0, "The block shape {} is empty", ToString(kernel));
  Shape image = t.Input(1).Ints();
  image.insert(image.begin(), {columns.dim(0), columns.dim(1) / taps});
  ElementCount(image);
  const ops::Window window = ResolveWindow(WindowOf(t), image, kernel);

  const int axes = std::ssize(kernel);
  Shape padded = image;
  Shape crop_before = {0, 0};
  Shape crop_after = {0, 0};
  Value pixel = t.builder().Scalar(ElementType::i64, 0);
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t extent = padded[axis + 2] +=
        window.pads_before[axis] + window.pads_after[axis];
    const std::int64_t span = (kernel[axis] - 1) * window.dilations[axis] + 1;
    Shape view(2 * axes, 1);
    view[axis] = kernel[axis];
    view[axes + axis] = (extent - span) / window.strides[axis] + 1;
    const Value positions = TapPositions(t.builder(), window, axis, view[axis], view[axes + axis]);
    pixel = pixel * extent + Reshape(positions + window.pads_before[axis], view);
    crop_before.push_back(-window.pads_before[axis]);
    crop_after.push_back(-window.pads_after[axis]);
  }
  const std::int64_t planes = image[0] * image[1];
  const Value updates = Reshape(columns, {planes, pixel.count()});
  const Value blank =
      Fill(t.builder(), {columns.type(), {planes, CountAxes(padded, 2, axes + 2)}}, 0);
  const Value sums = ScatterElements(blank, Expand(Reshape(pixel, {-1}), updates.shape()), updates,
                                     1, ScatterMode::kAdd);
  t.SetOutput(Pad(Reshape(sums, padded), crop_before, crop_after, ops::PadMode::kConstant));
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
