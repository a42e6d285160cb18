#include "formats/onnx/translators/support.hpp"
#include "graph/decompose/indexing.hpp"

namespace tonnage::onnx {
namespace {

using ops::Pooling;

void AveragePool(Translation& t) { t.SetOutput(AveragePooled(t, t.Input(0))); }

Value ToColumnMajor(Value position, const Shape& shape) {
  Value result = position * 0.0;
  for (std::size_t axis = shape.size() - 1; axis >= 2; --axis) {
    result = result * shape[axis] + Apply(Function::kRem, position, shape[axis]);
    position = position / shape[axis];
  }
  return result;
}

void MaxPool(Translation& t) {
  const Value x = t.Input(0);
  if (!t.NeedsOutput(1)) return t.SetOutput(Pooled(t, Pooling::kMax, x)[0]);
  const std::vector<Value> pooled = Pooled(t, Pooling::kMaxWithIndices, x);
  const Value in_plane = t.Flag("storage_order") ? ToColumnMajor(pooled[1], x.shape()) : pooled[1];
  Shape planes = {x.dim(0), x.dim(1)};
  planes.resize(x.rank(), 1);
  const Value plane = Reshape(Iota(t.builder(), ElementCount(planes)), planes);
  t.SetOutput(0, pooled[0]);
  t.SetOutput(1, plane * CountAxes(x.shape(), 2, x.rank()) + in_plane);
}

void MaxUnpool(Translation& t) {
  const Value x = t.Input(0);
  const Shape kernel = t.IntList("kernel_shape");
  const ops::Window window = ResolveWindow(WindowOf(t), x.shape(), kernel);
  Shape shape = x.shape();
  for (std::size_t i = 0; i < kernel.size(); ++i) {
    shape[i + 2] = CheckedAdd(CheckedMul(shape[i + 2] - 1, window.strides[i]),
                              kernel[i] - window.pads_before[i] - window.pads_after[i]);
  }
  const Value blank = Fill(t.builder(), {x.type(), {ElementCount(shape)}}, 0);
  const Value result = Reshape(ScatterSlices(blank, t.Input(1), x, 0), shape);
  Shape growth = t.OptionalInput(2) ? t.Input(2).Ints() : shape;
  Require(growth.size() == shape.size(), "The output shape {} has the wrong rank",
          ToString(growth));
  for (std::size_t i = 0; i < shape.size(); ++i) growth[i] = CheckedAdd(growth[i], -shape[i]);
  t.SetOutput(Pad(result, Shape(shape.size()), growth, ops::PadMode::kConstant));
}

Value Powers(Translation& t) {
  return Apply(Function::kPow, Apply(Function::kAbs, Widen(t.Input(0))), t.Int("p", 2));
}

void SetRoot(Translation& t, Value sum) {
  t.SetOutput(Convert(Apply(Function::kPow, sum, 1.0 / t.Int("p", 2)), t.Input(0).type()));
}

void LpPool(Translation& t) {
  // A mean over padding that covers every window wholly is a sum but for a constant.
  const Value powers = Powers(t);
  const Shape kernel = t.IntList("kernel_shape");
  const Shape output = Pooled(t, Pooling::kAverage, powers)[0].shape();
  ops::Pool pool{Pooling::kAverageWithPads, kernel,
                 ResolveWindow(WindowOf(t), powers.shape(), kernel),
                 Shape(output.begin() + 2, output.end())};
  for (std::size_t i = 0; i < kernel.size(); ++i)
    pool.window.pads_after[i] += pool.window.strides[i] - 1;
  SetRoot(t, Emit(pool, {powers}) * ElementCount(kernel));
}

Value OverSpace(Reduction reduction, Value x) {
  return Reduce(reduction, x, AxisRange(2, x.rank()), true);
}

void GlobalAveragePool(Translation& t) { t.SetOutput(OverSpace(Reduction::kMean, t.Input(0))); }

void GlobalMaxPool(Translation& t) { t.SetOutput(OverSpace(Reduction::kMax, t.Input(0))); }

void GlobalLpPool(Translation& t) { SetRoot(t, OverSpace(Reduction::kSum, Powers(t))); }

const TranslatorTable kTable(Dialect::kOnnx, {{"AveragePool", AveragePool},
                                              {"GlobalAveragePool", GlobalAveragePool},
                                              {"GlobalLpPool", GlobalLpPool},
                                              {"GlobalMaxPool", GlobalMaxPool},
                                              {"LpPool", LpPool},
                                              {"MaxPool", MaxPool},
                                              {"MaxUnpool", MaxUnpool}});

}  // namespace
}  // namespace tonnage::onnx
