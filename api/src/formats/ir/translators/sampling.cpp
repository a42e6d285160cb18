#include "formats/ir/translators/support.hpp"
#include "graph/decompose/resize.hpp"
#include "graph/decompose/window.hpp"

namespace tonnage::ir {
namespace {

using ops::Filter;

ResizeSpec FilterOf(Translation& t) {
  ResizeSpec spec;
  spec.filter = Lookup<Filter>(t, "mode",
                               {{"nearest", Filter::kNearest},
                                {"linear", Filter::kLinear},
                                {"linear_onnx", Filter::kLinear},
                                {"bilinear_pillow", Filter::kLinear},
                                {"cubic", Filter::kCubic},
                                {"bicubic_pillow", Filter::kCubic}});
  spec.cubic_coefficient = t.Float("cube_coeff", -0.75);
  const std::string mode = Word(t, "mode", "");
  if (mode.ends_with("pillow")) {
    spec.antialias = spec.exclude_outside = true;
  } else if (t.version() < 4) {
    const bool aligns = t.Flag("align_corners", true);
    spec.coordinates = aligns ? CoordinateMode::kAlignCorners : CoordinateMode::kAsymmetric;
    spec.nearest = NearestMode::kSimple;
  } else {
    spec.coordinates = ParseCoordinateMode(Word(t, "coordinate_transformation_mode", "half_pixel"));
    spec.nearest = ParseNearestMode(Word(t, "nearest_mode", "round_prefer_floor"));
    spec.antialias = spec.exclude_outside = mode == "linear" && t.Flag("antialias");
  }
  return spec;
}

Value PaddedInput(Translation& t) {
  const Value x = t.Input(0);
  Shape before = t.IntList("pads_begin");
  Shape after = t.IntList("pads_end");
  before.resize(x.rank());
  after.resize(x.rank());
  return Pad(x, before, after, ops::PadMode::kConstant);
}

void Interpolate(Translation& t) {
  const Value x = PaddedInput(t);
  const bool has_both = t.version() >= 4 && t.version() < 11;
  const bool by_scales = Word(t, "shape_calculation_mode", "sizes") == "scales";
  const auto numbers = t.Input(by_scales && has_both ? 2 : 1).Floats();
  const Ints axes =
      t.version() < 4 ? t.IntList("axes") : IntsOr(t, has_both ? 3 : 2, AxisRange(0, x.rank()));
  Require(numbers.size() >= axes.size(), "There are {} sizes or scales for {} axes", numbers.size(),
          axes.size());
  ResizeSpec spec = FilterOf(t);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    // The margin lets a scale such as 1/3, rounded to f32, give the extent that it stands for.
    const double extent = by_scales ? x.dim(axes[i]) * (numbers[i] + 1e-6) : numbers[i];
    spec.targets.push_back(
        {axes[i], extent == 0 ? 0 : ScaledExtent(1, extent), by_scales ? numbers[i] : 0});
  }
  t.SetOutput(Resize(x, spec));
}

void GridSample(Translation& t) {
  using ops::Border;
  const ops::GridSample op{
      Lookup<Filter>(t, "mode",
                     {{"bilinear", Filter::kLinear},
                      {"bicubic", Filter::kCubic},
                      {"nearest", Filter::kNearest}}),
      Lookup<Border>(
          t, "padding_mode",
          {{"zeros", Border::kZeros}, {"border", Border::kEdge}, {"reflection", Border::kReflect}}),
      t.Flag("align_corners")};
  t.SetOutput(Emit(op, {t.Input(0), t.Input(1)}));
}

void RoiAlign(Translation& t) {
  using enum ops::RoiPooling;
  const double scale = t.Float("spatial_scale");
  const double shift = Lookup<double>(
      t, "aligned_mode",
      {{"asymmetric", 0}, {"half_pixel_for_nn", -0.5}, {"half_pixel", 0.5 * scale - 0.5}});
  const ops::RoiAlign op{
      .height = t.Int("pooled_h"),
      .width = t.Int("pooled_w"),
      .samples = t.Int("sampling_ratio"),
      .pooling = Lookup<ops::RoiPooling>(t, "mode", {{"avg", kAverage}, {"max", kMaxOfSamples}}),
      .at_least_one_pixel = Word(t, "aligned_mode", "asymmetric") == "asymmetric"};
  const Value pooled = Emit(op, {t.Input(0), t.Input(1) * scale + shift, t.Input(2)});
  // OpenVINO's maximum starts from zero.
  t.SetOutput(op.pooling == kAverage ? pooled : Apply(Function::kRelu, pooled));
}

const TranslatorTable kTable(Dialect::kIr, {
                                               {"Interpolate", Interpolate},
                                               {"GridSample", GridSample},
                                               {"ROIAlign", RoiAlign},
                                           });

}  // namespace
}  // namespace tonnage::ir
