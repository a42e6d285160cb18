// Resampling and detection.

#include <algorithm>
#include <cmath>

#include "formats/onnx/translators/support.hpp"
#include "graph/decompose/detection.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/rearrange.hpp"
#include "graph/decompose/resize.hpp"

namespace tonnage::onnx {
namespace {

using ops::Filter;

Filter FilterOf(Translation& t, const char* fallback) {
  const std::string mode = t.Text("mode", fallback);
  if (mode == "nearest") return Filter::kNearest;
  if (mode == "linear" || mode == "bilinear") return Filter::kLinear;
  if (mode == "cubic" || mode == "bicubic") return Filter::kCubic;
  Reject("'{}' is not an interpolation mode", mode);
}

bool IsGiven(Value input) { return input && input.count() > 0; }

std::vector<ResizeTarget> TargetsByScale(Value x, const Ints& axes,
                                         const std::vector<double>& scales) {
  Require(scales.size() == axes.size(), "There are {} scales for {} axes", scales.size(),
          axes.size());
  std::vector<ResizeTarget> targets;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    targets.push_back({axes[i], ScaledExtent(x.dim(axes[i]), scales[i]), scales[i]});
  }
  return targets;
}

std::vector<ResizeTarget> TargetsBySize(Translation& t, const Ints& axes, const Ints& sizes) {
  Require(sizes.size() == axes.size(), "There are {} sizes for {} axes", sizes.size(), axes.size());
  const Value x = t.Input(0);
  std::vector<ResizeTarget> targets;
  std::vector<double> scales;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    targets.push_back({axes[i], sizes[i]});
    scales.push_back(static_cast<double>(sizes[i]) / x.dim(axes[i]));
  }
  const std::string policy = t.Text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || axes.empty()) return targets;
  Require(policy == "not_larger" || policy == "not_smaller", "'{}' is not an aspect policy",
          policy);
  const double scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
  for (ResizeTarget& target : targets) {
    target.scale = scale;
    target.size = std::llround(scale * x.dim(target.axis));
  }
  return targets;
}

void Upsample(Translation& t) {
  const Value x = t.Input(0);
  const auto scales = t.Has("scales") ? t.FloatList("scales") : t.Input(1).Floats();
  t.SetOutput(Resize(x, {TargetsByScale(x, AxisRange(0, x.rank()), scales), FilterOf(t, "nearest"),
                         CoordinateMode::kAsymmetric, NearestMode::kSimple}));
}

void ResizeOp(Translation& t) {
  if (t.version() < 11) return Upsample(t);
  const Value x = t.Input(0);
  const Ints axes = t.Has("axes") ? t.IntList("axes") : AxisRange(0, x.rank());
  ResizeSpec spec{IsGiven(t.OptionalInput(3)) ? TargetsBySize(t, axes, t.Input(3).Ints())
                                              : TargetsByScale(x, axes, t.Input(2).Floats()),
                  FilterOf(t, "nearest"),
                  ParseCoordinateMode(t.Text("coordinate_transformation_mode", "half_pixel")),
                  ParseNearestMode(t.Text("nearest_mode", "round_prefer_floor")),
                  t.Float("cubic_coeff_a", -0.75),
                  t.Flag("antialias"),
                  t.Flag("exclude_outside"),
                  t.Float("extrapolation_value", 0)};
  // Opset 19 spelt this out. Before it, exporters and runtimes agree on the whole number.
  spec.fractional_sizes = t.version() >= 19;
  if (spec.coordinates == CoordinateMode::kCropAndResize) {
    const std::vector<double> roi = t.Input(1).Floats();
    Require(roi.size() == 2 * axes.size(), "The roi has {} numbers for {} axes", roi.size(),
            axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i) {
      spec.targets[i].crop_start = roi[i];
      spec.targets[i].crop_end = roi[i + axes.size()];
    }
  }
  t.SetOutput(Resize(x, spec));
}

void GridSample(Translation& t) {
  using enum ops::Border;
  const auto border = Choose<ops::Border>(
      t, "padding_mode", {{"zeros", kZeros}, {"border", kEdge}, {"reflection", kReflect}});
  t.SetOutput(Emit(ops::GridSample{FilterOf(t, "linear"), border, t.Flag("align_corners")},
                   {t.Input(0), t.Input(1)}));
}

void AffineGrid(Translation& t) {
  const Value theta = t.Input(0);
  const Shape size = t.Input(1).Ints();
  const int axes = std::ssize(size) - 2;
  Require((axes == 2 || axes == 3) && theta.shape() == Shape{size[0], axes, axes + 1},
          "The matrices {} do not suit the size {}", ToString(theta.shape()), ToString(size));
  Shape column_view(axes + 2, 1);
  column_view.front() = size[0];
  column_view.back() = axes;
  const auto column = [&](int index) { return Reshape(Pick(theta, 2, index), column_view); };
  Value grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const double extent = size[axis + 2];
    const Value twice =
        Convert(IotaAlong(t.builder(), size[axis + 2], axis + 1, axes + 2), theta.type()) * 2.0;
    // A single point has no corners to align, and lies in the middle.
    const Value position =
        t.Flag("align_corners") && extent > 1 ? twice / (extent - 1) : (twice + 1.0) / extent;
    grid = grid + (position - 1.0) * column(axes - 1 - axis);
  }
  t.SetOutput(grid);
}

void RoiAlign(Translation& t) {
  using enum ops::RoiPooling;
  const char* fallback = t.version() < 16 ? "output_half_pixel" : "half_pixel";
  const bool centred = t.Text("coordinate_transformation_mode", fallback) == "half_pixel";
  const Value regions = Widen(t.Input(1)) * t.Float("spatial_scale", 1) - (centred ? 0.5 : 0.0);
  const ops::RoiAlign align{
      t.Int("output_height", 1), t.Int("output_width", 1), t.Int("sampling_ratio", 0),
      Choose<ops::RoiPooling>(t, "mode", {{"avg", kAverage}, {"max", kMaxOfTerms}}), !centred};
  t.SetOutput(Emit(align, {t.Input(0), regions, t.Input(2)}));
}

void MaxRoiPool(Translation& t) {
  const Value regions = Widen(t.Input(1));
  const Ints size = t.IntList("pooled_shape");
  Require(size.size() == 2 && size[0] > 0 && size[1] > 0, "The pooled shape is {}", ToString(size));
  t.SetOutput(MaxOverRegions(t.Input(0), Convert(Pick(regions, 1, 0), ElementType::i64),
                             Slice(regions, 1, 1, 5) * t.Float("spatial_scale", 1), size[0],
                             size[1]));
}

void NonMaxSuppression(Translation& t) {
  const SuppressionSpec spec{
      IsGiven(t.OptionalInput(2)) ? t.Input(2).Int() : 0,
      IsGiven(t.OptionalInput(3)) ? t.Input(3) : t.builder().Scalar(ElementType::f32, 0),
      IsGiven(t.OptionalInput(4)) ? t.Input(4) : Value()};
  t.SetOutput(t.Counted(0, [&] {
    const Value boxes = t.Flag("center_point_box") ? CornersFromCentres(t.Input(0)) : t.Input(0);
    return ListKeptBoxes(Suppress(boxes, t.Input(1), spec));
  })[0]);
}

const TranslatorTable kTable(Dialect::kOnnx, {{"AffineGrid", AffineGrid},
                                              {"GridSample", GridSample},
                                              {"MaxRoiPool", MaxRoiPool},
                                              {"NonMaxSuppression", NonMaxSuppression},
                                              {"Resize", ResizeOp},
                                              {"RoiAlign", RoiAlign},
                                              {"Upsample", Upsample},
                                              {"com.microsoft.GridSample", GridSample}});

}  // namespace
}  // namespace tonnage::onnx
