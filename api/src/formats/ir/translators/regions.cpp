// Two-stage detectors: proposing regions, and pooling the features inside them.

#include <cmath>

#include "formats/ir/translators/support.hpp"
#include "graph/decompose/detection.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/rearrange.hpp"
#include "graph/ops/pool_bins.hpp"
#include "graph/ops/sampling.hpp"

namespace tonnage::ir {
namespace {

using enum Function;

constexpr std::int64_t kMaxSpatialBins = 256;
constexpr std::size_t kMaxAnchors = 1 << 16;

Value Pair(Value a, Value b) { return Concat({a, b}, -1); }
Value LowCorner(Value boxes) { return Slice(boxes, -1, 0, 2); }
Value HighCorner(Value boxes) { return Slice(boxes, -1, 2, 4); }

// Caffe counts both edge pixels in a box's size. TensorFlow does not, and has rows before columns.
bool IsTensorFlow(Translation& t) {
  return Lookup<bool>(t, "framework", {{"", false}, {"tensorflow", true}});
}

Value BaseAnchors(Translation& t) {
  const bool is_tensorflow = IsTensorFlow(t);
  const double base = t.Float("base_size");
  const double centre = is_tensorflow ? 0 : (base - 1) / 2;
  const double edge = is_tensorflow ? 0 : 1;
  const auto rounded = [&](double size) { return is_tensorflow ? size : std::round(size); };
  const auto ratios = t.FloatList("ratio");
  const auto scales = t.FloatList("scale");
  Require(ratios.size() * scales.size() <= kMaxAnchors, "A cell has more than {} boxes",
          kMaxAnchors);
  std::vector<double> corners;
  for (const double ratio : ratios) {
    const double width = rounded(base / std::sqrt(ratio));
    for (const double scale : scales) {
      const double x = (width * scale - edge) / 2;
      const double y = (rounded(width * ratio) * scale - edge) / 2;
      corners.insert(corners.end(), {centre - x, centre - y, centre + x, centre + y});
    }
  }
  return Reshape(Floats(t.builder(), corners), {-1, 4});
}

// Gives [images, rows * columns * anchors, 4]. `image` is its size, in the order of a corner.
Value ProposedBoxes(Translation& t, Value image) {
  Builder& builder = t.builder();
  const bool is_tensorflow = IsTensorFlow(t);
  const double edge = is_tensorflow ? 0 : 1;
  const Value deltas = InF32(MoveAxis(InputOfRank(t, 1, 4), 1, 3));
  const auto shifts = [&](int axis, bool is_first) {
    const double step = t.Float("feat_stride");
    return InF32(IotaAlong(builder, deltas.dim(axis + 1), axis, 4)) *
           Floats(builder,
                  is_first ? std::vector{step, 0.0, step, 0.0} : std::vector{0.0, step, 0.0, step});
  };
  Value anchors =
      Reshape(shifts(0, is_tensorflow) + shifts(1, !is_tensorflow) + BaseAnchors(t), {-1, 4});
  if (is_tensorflow) anchors = Clamp(anchors, 0.0, Pair(image, image));

  const Value offsets = Reshape(deltas, {deltas.dim(0), anchors.dim(0), 4});
  const Value size = HighCorner(anchors) - LowCorner(anchors) + edge;
  const Value centre =
      (LowCorner(offsets) / t.Float("box_coordinate_scale", 1) + 0.5) * size + LowCorner(anchors);
  const Value half = Apply(kExp, HighCorner(offsets) / t.Float("box_size_scale", 1)) * size * 0.5;
  const Value boxes = Pair(centre - half, centre + half);
  return t.Flag("clip_before_nms", true) ? Clamp(boxes, 0.0, Pair(image, image) - edge) : boxes;
}

// For each image, rows of (image, box), the best first, then one of image -1 if there is room.
void Proposal(Translation& t) {
  Builder& builder = t.builder();
  const double edge = IsTensorFlow(t) ? 0 : 1;
  // Height, width, and one scale or one for each.
  const Value info = InF32(Reshape(t.Input(2), {-1}));
  const Value image =
      IsTensorFlow(t) ? Slice(info, 0, 0, 2) : Gather(info, builder.Ints({1, 0}), 0);
  const Value scale = Gather(info, builder.Ints({info.count() > 3 ? 3 : 2, 2}), 0);
  const Value boxes = ProposedBoxes(t, image);
  const std::int64_t images = boxes.dim(0);

  const Value both = InF32(InputOfRank(t, 0, 4));
  const Value objects = MoveAxis(Slice(both, 1, both.dim(1) / 2, INT64_MAX), 1, 3);
  const Value is_small =
      Less(HighCorner(boxes) - LowCorner(boxes) + edge, scale * t.Float("min_size"));
  const Value scores =
      Select(Reduce(Reduction::kMax, is_small, {2}, false), 0.0, Reshape(objects, {images, -1}));

  const std::int64_t count = t.Int("post_nms_topn");
  Require(count > 0, "post_nms_topn is {}", count);
  const Value best =
      Suppress(boxes + Floats(builder, {0, 0, edge, edge}), Unsqueeze(scores, {1}),
               {.max_kept = count,
                .iou_threshold = builder.Scalar(ElementType::f32, t.Float("nms_thresh")),
                .max_candidates = t.Int("pre_nms_topn")});
  const Value kept =
      Pad(Squeeze(best, {1}), {0, 0}, {0, count - best.dim(2)}, ops::PadMode::kConstant, -1.0);
  Value chosen = GatherBatched(boxes, kept, 1, 1);
  if (t.Flag("clip_after_nms")) chosen = Clamp(chosen, 0.0, Pair(image, image));
  if (t.Flag("normalize")) chosen = chosen / Pair(image, image);

  const Value is_real = Unsqueeze(Less(-1.0, kept), {2});
  const Value follows_real = Pad(is_real, {0, 1, 0}, {0, -1, 0}, ops::PadMode::kConstant, 1.0);
  const Value number =
      Select(is_real, InF32(IotaAlong(builder, images, 0, 3)), Select(follows_real, -1.0, 0.0));
  const Value rows = Pair(number, Select(is_real, chosen, 0.0));
  t.SetOutput(0, Convert(Reshape(rows, {-1, 5}), t.Input(0).type()));
  const Value kept_scores = Select(Less(-1.0, kept), GatherElements(scores, kept, 1), 0.0);
  t.SetOutput(1, Convert(Reshape(kept_scores, {-1}), t.Input(0).type()));
}

// An input whose rows are (image, x1, y1, x2, y2).
struct Regions {
  explicit Regions(Translation& t) {
    const Value rows = InF32(InputOfRank(t, 1, 2));
    Require(rows.dim(1) == 5, "A region has {} numbers, not 5", rows.dim(1));
    images = Convert(Pick(rows, 1, 0), ElementType::i64);
    boxes = Slice(rows, 1, 1, 5);
  }

  Value images, boxes;
};

// TensorFlow's crop_and_resize, of boxes in parts of the image: the corners are samples too.
Value CropAndResize(Value x, Value images, Value boxes, std::int64_t height, std::int64_t width) {
  Builder& builder = x.builder();
  const auto pair = [&](double across, double down) { return Floats(builder, {across, down}); };
  const Value last = pair(x.dim(3) - 1, x.dim(2) - 1);
  const Value span = (HighCorner(boxes) - LowCorner(boxes)) * last;
  const Value step =
      span * pair(width > 1 ? 1.0 / (width - 1) : 0, height > 1 ? 1.0 / (height - 1) : 0);
  const Value first =
      LowCorner(boxes) * last + span * pair(width > 1 ? 0 : 0.5, height > 1 ? 0 : 0.5);
  const Value start = first - step * 0.5;
  const Value samples = Emit(ops::RoiAlign{height, width, 1},
                             {x, Pair(start, start + step * pair(width, height)), images});
  const auto is_inside = [&](int coordinate, int axis) {
    const auto of_region = [&](Value both) { return AlongAxis(Pick(both, 1, coordinate), 0, 4); };
    const Value place =
        InF32(IotaAlong(builder, samples.dim(axis), axis, 4)) * of_region(step) + of_region(first);
    // The margin keeps the last sample of a box that ends on the image's edge.
    return And(Less(-1e-4, place), Less(place, x.dim(axis) - 1 + 1e-4));
  };
  return Select(And(is_inside(0, 3), is_inside(1, 2)), samples, 0.0);
}

// The first and the end pixel of `count` equal bins: [regions, count, 2].
Value BinEdges(Value start, Value size, std::int64_t count) {
  const Value bins = InF32(IotaAlong(start.builder(), count, 1, 3));
  const auto edge = [&](Value index) {
    return AlongAxis(start, 0, 3) + index * AlongAxis(size, 0, 3) / count;
  };
  return Convert(Pair(Apply(kFloor, edge(bins)), Apply(kCeil, edge(bins + 1.0))), ElementType::i64);
}

void RoiPooling(Translation& t) {
  const Value x = InputOfRank(t, 0, 4);
  const Regions regions(t);
  const std::int64_t height = t.Int("pooled_h");
  const std::int64_t width = t.Int("pooled_w");
  Require(height > 0 && width > 0, "The output is {} by {}", height, width);
  if (Lookup<bool>(t, "method", {{"max", false}, {"bilinear", true}})) {
    return t.SetOutput(CropAndResize(x, regions.images, regions.boxes, height, width));
  }
  t.SetOutput(
      MaxOverRegions(x, regions.images, regions.boxes * t.Float("spatial_scale"), height, width));
}

// The mean of crops from a grid of parts of each region, of which each has channels of its own.
Value PoolPartsBilinearly(Translation& t, Value x, const Regions& regions) {
  const std::int64_t size = t.Int("group_size", 1);
  const std::int64_t across = t.Int("spatial_bins_x", 1);
  const std::int64_t down = t.Int("spatial_bins_y", 1);
  const std::int64_t parts = CheckedMul(across, down);
  Require(size > 0 && across > 0 && down > 0 && parts <= kMaxSpatialBins,
          "A grid of {} by {} parts of {} samples is not valid", across, down, size);
  const auto channels = Split(x, 1, Ints(parts, x.dim(1) / parts));
  const Value boxes = regions.boxes * t.Float("spatial_scale");
  const Value step = (HighCorner(boxes) - LowCorner(boxes)) /
                     Floats(t.builder(), {static_cast<double>(across), static_cast<double>(down)});
  Value sum;
  for (std::int64_t part = 0; part < parts; ++part) {
    const Value low =
        LowCorner(boxes) + step * InF32(t.builder().Ints({part % across, part / across}));
    const Value crop =
        CropAndResize(channels[part], regions.images, Pair(low, low + step), size, size);
    sum = sum ? sum + crop : crop;
  }
  return sum / parts;
}

void PositionSensitiveRoiPooling(Translation& t) {
  const Value x = InputOfRank(t, 0, 4);
  const Regions regions(t);
  if (Lookup<bool>(t, "mode", {{"average", false}, {"bilinear", true}})) {
    return t.SetOutput(PoolPartsBilinearly(t, x, regions));
  }
  const Value corners = (Apply(kRoundAway, regions.boxes) + Floats(t.builder(), {0, 0, 1, 1})) *
                        t.Float("spatial_scale");
  const Value size = Apply(kMax, HighCorner(corners) - LowCorner(corners), 0.1);
  const auto edges = [&](int coordinate) {
    return BinEdges(Pick(corners, 1, coordinate), Pick(size, 1, coordinate),
                    t.Int("group_size", 1));
  };
  t.SetOutput(Emit(ops::PoolBins{true, true}, {x, regions.images, edges(1), edges(0)}));
}

// Each region is aligned on the level of a feature pyramid that suits its area.
void RoiFeatureExtractor(Translation& t) {
  constexpr double kSideOfLevelTwo = 224;
  const Value boxes = InF32(InputOfRank(t, 0, 2));
  const Ints strides = t.IntList("pyramid_scales");
  const int levels = t.InputCount() - 1;
  Require(levels > 0 && strides.size() >= levels, "Not every level has a scale");
  const Value area = Reduce(Reduction::kProduct, HighCorner(boxes) - LowCorner(boxes), {1}, false);
  const Value octaves = Apply(kLog, Apply(kSqrt, area) / kSideOfLevelTwo + 1e-6) / std::log(2.0);
  const Value level =
      Select(Less(0.0, area), Clamp(Apply(kFloor, octaves + 2.0), 0.0, levels - 1), -1.0);
  const ops::RoiAlign align{t.Int("output_size"), t.Int("output_size"), t.Int("sampling_ratio"),
                            ops::RoiPooling::kAverage, true};
  Value sum;
  for (int i = 0; i < levels; ++i) {
    // A region of image -1 gives zeros.
    const Value images = Convert(Equal(level, i), ElementType::i64) - 1.0;
    const Value pixels = boxes / strides[i] - (t.Flag("aligned") ? 0.5 : 0);
    const Value features = Emit(align, {t.Input(i + 1), pixels, images});
    sum = sum ? sum + features : features;
  }
  t.SetOutput(0, sum);
  t.SetOutput(1, t.Input(0));
}

void PriorGridGenerator(Translation& t) {
  const Value priors = InputOfRank(t, 0, 2);
  const auto centres = [&](int axis, std::string_view cells_name, std::string_view stride_name) {
    const std::int64_t cells = t.Input(1).dim(axis + 2);
    if (t.Int(cells_name, 0) != 0 && t.Int(cells_name) != cells) RejectSetting(t, cells_name);
    const double stated = t.Float(stride_name, 0);
    const double step =
        stated != 0 ? stated : static_cast<double>(t.Input(2).dim(axis + 2)) / cells;
    const std::vector<double> steps = {axis * step, (1 - axis) * step};
    return (InF32(IotaAlong(t.builder(), cells, axis, 4)) + 0.5) * Floats(t.builder(), steps);
  };
  const Value centre = centres(0, "h", "stride_y") + centres(1, "w", "stride_x");
  const Value grid = Convert(Pair(centre, centre) + InF32(priors), priors.type());
  t.SetOutput(t.Flag("flatten", true) ? Reshape(grid, {-1, 4}) : grid);
}

void TopKRois(Translation& t) {
  const Value scores = InputOfRank(t, 1, 1);
  const std::int64_t count = t.Int("max_rois");
  const Value best = TopK(scores, std::min(count, scores.count()), 0, true).indices;
  t.SetOutput(WithRows(Gather(t.Input(0), best, 0), count, 0));
}

// clang-format off
const TranslatorTable kTable(Dialect::kIr, {
    {"Proposal", Proposal}, {"ROIPooling", RoiPooling},
    {"PSROIPooling", PositionSensitiveRoiPooling},
    {"ExperimentalDetectronROIFeatureExtractor", RoiFeatureExtractor},
    {"ExperimentalDetectronPriorGridGenerator", PriorGridGenerator},
    {"ExperimentalDetectronTopKROIs", TopKRois},
});
// clang-format on

}  // namespace
}  // namespace tonnage::ir
