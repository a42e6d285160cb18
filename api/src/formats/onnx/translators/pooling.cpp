#include <algorithm>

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

// The coordinates of row-major positions in a shape. The first is not limited to its axis.
std::vector<Value> Unravel(Value position, const Shape& shape) {
  std::vector<Value> coordinates(shape.size());
  for (std::size_t axis = shape.size() - 1; axis > 0; --axis) {
    coordinates[axis] = Apply(Function::kRem, position, shape[axis]);
    position = position / shape[axis];
  }
  coordinates[0] = position;
  return coordinates;
}

// Whether MaxPool could have given these indices for an input of this shape: each lies in the
// window that its own place stands for.
Value AreInOwnWindows(Value indices, const Shape& shape, const Shape& kernel,
                      const ops::Window& window) {
  const std::vector<Value> coordinates = Unravel(indices, shape);
  Value inside = indices.builder().Scalar(ElementType::boolean, 1);
  for (int axis = 0; axis < indices.rank(); ++axis) {
    Value start = IotaAlong(indices.builder(), indices.dim(axis), axis, indices.rank());
    if (axis >= 2) start = start * window.strides[axis - 2] - window.pads_before[axis - 2];
    const Value tap = coordinates[axis] - start;
    inside =
        Apply(Function::kAnd, inside,
              Apply(Function::kEqual, tap, Clamp(tap, 0, axis < 2 ? 0 : kernel[axis - 2] - 1)));
  }
  return Reduce(Reduction::kMin, inside, AxisRange(0, indices.rank()), false);
}

// MaxPool's indices count in its input, whose shape is the one to restore. But ONNX's own example
// has them count in the smallest input that would do, and pads that. Where they come from outside
// the model, only their values show which it is.
Value PlacesIn(const Shape& shape, Value indices, const Shape& smallest, const Shape& kernel,
               const ops::Window& window) {
  const bool can_pad = shape != smallest && std::ranges::equal(smallest, shape, std::less_equal());
  if (!can_pad || indices.builder().Producer(indices)) return indices;
  const std::vector<Value> coordinates = Unravel(indices, smallest);
  Value moved = coordinates[0];
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    moved = moved * shape[axis] + coordinates[axis];
  }
  const Value is_padded =
      Apply(Function::kAnd, AreInOwnWindows(indices, smallest, kernel, window),
            Apply(Function::kNot, AreInOwnWindows(indices, shape, kernel, window)));
  return Select(is_padded, moved, indices);
}

void MaxUnpool(Translation& t) {
  const Value x = t.Input(0);
  const Shape kernel = t.IntList("kernel_shape");
  const ops::Window window = ResolveWindow(WindowOf(t), x.shape(), kernel);
  Shape smallest = x.shape();
  for (std::size_t i = 0; i < kernel.size(); ++i) {
    smallest[i + 2] = CheckedAdd(CheckedMul(x.dim(i + 2) - 1, window.strides[i]),
                                 kernel[i] - window.pads_before[i] - window.pads_after[i]);
  }
  const Shape shape = t.OptionalInput(2) ? t.Input(2).Ints() : smallest;
  Require(shape.size() == smallest.size(), "The output shape {} has the wrong rank",
          ToString(shape));
  const Value places = PlacesIn(shape, t.Input(1), smallest, kernel, window);
  const Value blank = Fill(t.builder(), {x.type(), {ElementCount(shape)}}, 0);
  t.SetOutput(Reshape(ScatterSlices(blank, places, x, 0), shape));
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
