#include <cmath>

#include "formats/ir/translators/support.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/patches.hpp"

namespace tonnage::ir {
namespace {

using ops::Pooling;

// Some converters write these integers as "1.0,1.0".
Shape Extents(Translation& t, std::string_view name) {
  Shape extents;
  for (const double number : t.FloatList(name)) {
    Require(std::abs(number) <= INT32_MAX && number == std::trunc(number),
            "The attribute '{}' holds {}", name, number);
    extents.push_back(static_cast<std::int64_t>(number));
  }
  return extents;
}

WindowSpec WindowOf(Translation& t) {
  WindowSpec spec{Extents(t, "strides"), Extents(t, "dilations")};
  spec.auto_pad = ParseAutoPad(t.Text("auto_pad", "explicit"));
  if (spec.auto_pad == AutoPad::kExplicit) {
    spec.pads_before = Extents(t, "pads_begin");
    spec.pads_after = Extents(t, "pads_end");
  }
  return spec;
}

struct GroupedWeights {
  Value weights;
  std::int64_t groups = 1;
};

GroupedWeights WeightsOf(Translation& t, bool grouped) {
  const Value weights = InputOfRank(t, 1, t.Input(0).rank() + grouped);
  if (!grouped) return {weights};
  Shape shape(weights.shape().begin() + 1, weights.shape().end());
  Require(!shape.empty(), "The input is a scalar");
  shape[0] *= weights.dim(0);
  return {Reshape(weights, shape), weights.dim(0)};
}

template <bool kGrouped>
void Convolution(Translation& t) {
  const auto [weights, groups] = WeightsOf(t, kGrouped);
  t.SetOutput(Convolve(t.Input(0), weights, WindowOf(t), groups));
}

template <bool kGrouped>
void BackpropData(Translation& t) {
  const auto [weights, groups] = WeightsOf(t, kGrouped);
  WindowSpec spec = WindowOf(t);
  const Shape extra = Extents(t, "output_padding");
  const Shape extents = IntsOr(t, 2, {});
  const bool is_same = spec.auto_pad == AutoPad::kSameUpper || spec.auto_pad == AutoPad::kSameLower;
  if (is_same && !extents.empty()) {
    // Here an odd element is cut from the other end than in ONNX.
    spec.auto_pad =
        spec.auto_pad == AutoPad::kSameUpper ? AutoPad::kSameLower : AutoPad::kSameUpper;
    return t.SetOutput(ConvolveTransposed(t.Input(0), weights, spec, groups, extra, extents));
  }
  // Without output extents to aim for, automatic padding is none.
  spec.auto_pad = AutoPad::kExplicit;
  if (extents.empty()) {
    return t.SetOutput(ConvolveTransposed(t.Input(0), weights, spec, groups, extra));
  }
  spec.pads_after.clear();
  const Value whole = ConvolveTransposed(t.Input(0), weights, spec, groups);
  Require(extents.size() + 2 == whole.rank(), "Not every spatial axis has an output extent");
  Shape after(whole.rank());
  for (int axis = 2; axis < whole.rank(); ++axis) {
    after[axis] = CheckedAdd(extents[axis - 2], -whole.dim(axis));
  }
  t.SetOutput(Pad(whole, Shape(whole.rank()), after, ops::PadMode::kConstant));
}

void DeformableConvolution(Translation& t) {
  const Deformation deformation{t.Input(1), t.OptionalInput(3), t.Int("deformable_group", 1),
                                t.Flag("bilinear_interpolation_pad")};
  t.SetOutput(
      ConvolveDeformed(t.Input(0), t.Input(2), deformation, WindowOf(t), t.Int("group", 1)));
}

void Col2Im(Translation& t) {
  const bool has_batch = t.Input(0).rank() == 3;
  const Shape extents = t.Input(1).Ints();
  const Value image = ColumnsToImage(has_batch ? t.Input(0) : Unsqueeze(t.Input(0), {0}), extents,
                                     t.Input(2).Ints(), WindowOf(t));
  t.SetOutput(has_batch ? image : Squeeze(image, {0}));
}

void ExtractImagePatches(Translation& t) {
  const Value x = InputOfRank(t, 0, 4);
  const Shape kernel = Extents(t, "sizes");
  WindowSpec spec = WindowOf(t);
  spec.dilations = Extents(t, "rates");
  const ops::Window window = ResolveWindow(spec, x.shape(), kernel);
  Value patches = x;
  for (const int axis : {1, 0}) {
    const std::int64_t extent = x.dim(axis + 2);
    const std::int64_t room = extent + window.pads_before[axis] + window.pads_after[axis] -
                              (kernel[axis] - 1) * window.dilations[axis] - 1;
    const Value taps = TapPositions(t.builder(), window, axis, kernel[axis],
                                    room < 0 ? 0 : room / window.strides[axis] + 1);
    // An index past the end gathers a zero.
    patches = Gather(patches, Select(Less(taps, 0.0), extent, taps), axis + 2);
  }
  t.SetOutput(Reshape(
      Transpose(patches, {0, 2, 4, 1, 3, 5}),
      {x.dim(0), CheckedMul(x.dim(1), ElementCount(kernel)), patches.dim(3), patches.dim(5)}));
}

std::vector<Value> PoolBy(Translation& t, Pooling pooling, Value x) {
  const auto rounding = Lookup<Rounding>(t, "rounding_type",
                                         {{"floor", Rounding::kFloor},
                                          {"ceil", Rounding::kCeil},
                                          {"ceil_torch", Rounding::kCeilInside}});
  return Pool(pooling, x, Extents(t, "kernel"), WindowOf(t), rounding);
}

// Integers are averaged as floats, and rounded.
template <Value (*kAverage)(Translation&, Value)>
void InFloats(Translation& t) {
  const Value x = t.Input(0);
  if (IsFloat(x.type())) return t.SetOutput(kAverage(t, x));
  t.SetOutput(Convert(Apply(Function::kRoundEven, kAverage(t, InF32(x))), x.type()));
}

Value AvgPool(Translation& t, Value x) {
  const Value without_pads = PoolBy(t, Pooling::kAverage, x)[0];
  if (t.Flag("exclude-pad", t.Flag("exclude_pad")) || without_pads.count() == 0) {
    return without_pads;
  }
  // OpenVINO counts what a window overhangs too, so that becomes padding.
  ops::Pool pool{Pooling::kAverageWithPads, Extents(t, "kernel")};
  ops::Window& window = pool.window = ResolveWindow(WindowOf(t), x.shape(), pool.kernel);
  pool.output.assign(without_pads.shape().begin() + 2, without_pads.shape().end());
  for (std::size_t i = 0; i < pool.output.size(); ++i) {
    const std::int64_t end =
        (pool.output[i] - 1) * window.strides[i] + (pool.kernel[i] - 1) * window.dilations[i] + 1;
    window.pads_after[i] =
        std::max(window.pads_after[i], end - window.pads_before[i] - x.dim(i + 2));
  }
  return Emit(pool, {x});
}

void MaxPool(Translation& t) {
  const Value x = t.Input(0);
  const auto results = PoolBy(t, t.NeedsOutput(1) ? Pooling::kMaxWithIndices : Pooling::kMax, x);
  t.SetOutput(0, results[0]);
  if (!t.NeedsOutput(1)) return;
  Shape planes(x.rank(), 1);
  std::copy_n(x.shape().begin(), 2, planes.begin());
  const Value plane = Reshape(Iota(t.builder(), planes[0] * planes[1]), planes);
  const Value flat = plane * CountAxes(x.shape(), 2, x.rank()) + results[1];
  const std::int64_t period = CountAxes(x.shape(), x.Axis(t.Int("axis", 0)), x.rank());
  t.SetOutput(1, Convert(Apply(Function::kRem, flat, period),
                         TypeAttribute(t, "index_element_type", "i64")));
}

// Bins that overlap or differ in size: each is gathered to the size of the largest.
Value PoolUnevenBins(Value x, int axis, std::int64_t bins, Reduction reduction) {
  const std::int64_t extent = x.dim(axis);
  const Value bin = IotaAlong(x.builder(), bins, 0, 2);
  const Value first = bin * extent / bins;
  const Value end = ((bin + 1) * extent + (bins - 1)) / bins;
  const Value places = first + Iota(x.builder(), extent / bins + 2);
  if (reduction == Reduction::kMax) {
    const Value repeating = Apply(Function::kMin, places, end - 1);
    return Reduce(reduction, Gather(x, repeating, axis), {axis + 1}, false);
  }
  // An index out of range gathers a zero.
  const Value padded = Gather(x, Select(Less(places, end), places, extent), axis);
  return Reduce(Reduction::kSum, padded, {axis + 1}, false) /
         AlongAxis(Convert(end - first, x.type()), axis, x.rank());
}

template <Reduction kReduction>
Value AdaptivePool(Translation& t, Value x) {
  const Shape bins = t.Input(1).Ints();
  Require(bins.size() + 2 == x.rank(), "Not every spatial axis has an output extent");
  Shape kernel(bins.size(), 1);
  for (int i = 0; i < bins.size(); ++i) {
    Require(bins[i] > 0, "An output extent is {}", bins[i]);
    if (x.dim(i + 2) % bins[i] != 0) x = PoolUnevenBins(x, i + 2, bins[i], kReduction);
    kernel[i] = x.dim(i + 2) / bins[i];
  }
  const Pooling pooling = kReduction == Reduction::kMax ? Pooling::kMax : Pooling::kAverage;
  const bool is_global = ElementCount(bins) == 1;
  return is_global ? Reduce(kReduction, x, AxisRange(2, x.rank()), true)
                   : Pool(pooling, x, kernel, {.strides = kernel}, Rounding::kFloor)[0];
}

void AdaptiveMaxPool(Translation& t) { t.SetOutput(AdaptivePool<Reduction::kMax>(t, t.Input(0))); }

void Lrn(Translation& t) {
  const Ints axes = t.Input(1).Ints();
  const std::int64_t size = t.Int("size");
  const double alpha = t.Float("alpha") / std::pow(size, axes.size());
  // The window is centred, so an even size loses an element.
  const std::int64_t window = size > 0 && size % 2 == 0 ? size - 1 : size;
  t.SetOutput(LocalResponseNorm(t.Input(0), axes, window, alpha, t.Float("beta"), t.Float("bias")));
}

// clang-format off
const TranslatorTable kTable(Dialect::kIr, {
    {"Convolution", Convolution<false>}, {"GroupConvolution", Convolution<true>},
    {"ConvolutionBackpropData", BackpropData<false>},
    {"GroupConvolutionBackpropData", BackpropData<true>},
    {"DeformableConvolution", DeformableConvolution},
    {"Col2Im", Col2Im}, {"ExtractImagePatches", ExtractImagePatches},
    {"AvgPool", InFloats<AvgPool>}, {"MaxPool", MaxPool}, {"LRN", Lrn},
    {"AdaptiveAvgPool", InFloats<AdaptivePool<Reduction::kMean>>},
    {"AdaptiveMaxPool", AdaptiveMaxPool},
});
// clang-format on

}  // namespace
}  // namespace tonnage::ir
