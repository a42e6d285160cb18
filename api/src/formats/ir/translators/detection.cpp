#include "graph/decompose/detection.hpp"

#include <cmath>

#include "formats/ir/translators/support.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/rearrange.hpp"

namespace tonnage::ir {
namespace {

// Moves priors by offsets [images, priors * (1 or classes) * 4].
Value MoveBoxes(Translation& t, Value priors, Value variances, Value stated) {
  Value offsets = SwapAxes(Reshape(InF32(stated), {stated.dim(0), priors.dim(2), -1, 4}), 1, 2);
  if (variances) offsets = offsets * variances;
  const bool by_corners = Lookup<bool>(
      t, "code_type",
      {{"caffe.priorboxparameter.corner", true}, {"caffe.priorboxparameter.center_size", false}});
  Value boxes = priors + offsets;
  if (!by_corners) {
    const Value low = Slice(priors, 3, 0, 2);
    const Value high = Slice(priors, 3, 2, 4);
    const Value centre = Slice(offsets, 3, 0, 2) * (high - low) + (low + high) * 0.5;
    const Value half = Apply(Function::kExp, Slice(offsets, 3, 2, 4)) * ((high - low) * 0.5);
    boxes = Concat({centre - half, centre + half}, 3);
  }
  return t.Flag("clip_before_nms") ? Clamp(boxes, 0.0, 1.0) : boxes;
}

// Gives [images, 1 or classes, priors, 4] as corners.
Value DecodeBoxes(Translation& t) {
  const Value stated = InF32(InputOfRank(t, 2, 3));
  const bool is_normalized = t.Flag("normalized");
  // Priors in pixels have the image's index before each.
  const Value rows = Reshape(Slice(stated, 1, 0, 1), {stated.dim(0), 1, -1, is_normalized ? 4 : 5});
  const std::int64_t count = rows.dim(2);
  Value priors = Slice(rows, 3, -4, INT64_MAX);
  if (!is_normalized) {
    const double width = t.Float("input_width", 1);
    const double height = t.Float("input_height", 1);
    priors = priors / Floats(t.builder(), {width, height, width, height});
  }
  Value variances;
  if (!t.Flag("variance_encoded_in_target")) {
    variances = Reshape(Slice(Slice(stated, 1, 1, 2), 2, 0, 4 * count), priors.shape());
  }
  // RefineDet moves the priors once before.
  if (const Value refinement = t.OptionalInput(4))
    priors = MoveBoxes(t, priors, variances, refinement);
  return MoveBoxes(t, priors, variances, t.Input(0));
}

// Which elements are among the k largest along an axis.
Value IsAmongBest(Value scores, std::int64_t k, int axis) {
  Builder& builder = scores.builder();
  if (k < 0 || k >= scores.dim(axis)) return builder.Scalar(ElementType::boolean, 1);
  const Value best = TopK(scores, k, axis, true).indices;
  const Value marks = ScatterElements(Fill(builder, {ElementType::i32, scores.shape()}, 0), best,
                                      Fill(builder, {ElementType::i32, best.shape()}, 1), axis);
  return Equal(marks, 1);
}

// Gives [images, classes, priors], with -inf for those that do not compete.
Value CandidateScores(Translation& t, std::int64_t priors) {
  Value scores = SwapAxes(Reshape(InF32(t.Input(1)), {t.Input(1).dim(0), priors, -1}), 1, 2);
  const Value label = IotaAlong(t.builder(), scores.dim(1), 1, 3);
  if (const Value objectness = t.OptionalInput(3)) {
    const Value is_object =
        Slice(Reshape(InF32(objectness), {scores.dim(0), 1, priors, 2}), 3, 1, 2);
    scores = Select(Less(Squeeze(is_object, {3}), t.Float("objectness_score", 0)), 0.0, scores);
  }
  scores = Select(Equal(label, t.Int("background_label_id", 0)), -INFINITY, scores);
  if (!t.Flag("decrease_label_id")) return scores;
  // In MXNet's form, a prior competes in its best class only, and top_k is for all classes.
  const Value is_best = Equal(label, Reduce(Reduction::kArgMax, scores, {1}, true));
  const Value best = Reduce(Reduction::kMax, scores, {1}, true);
  return Select(And(is_best, IsAmongBest(best, t.Int("top_k", -1), 2)), scores, -INFINITY);
}

// Rows of (image, label, score, box) by image, label and falling score, then one of image -1.
void DetectionOutput(Translation& t) {
  Builder& builder = t.builder();
  Value boxes = DecodeBoxes(t);
  const Value scores = CandidateScores(t, boxes.dim(2));
  const std::int64_t images = scores.dim(0);
  const std::int64_t classes = scores.dim(1);
  const std::int64_t top_k = t.Int("top_k", -1);
  const Ints limits = t.IntList("keep_top_k");
  const std::int64_t keep = limits.empty() ? -1 : limits.front();
  if (boxes.dim(1) == 1) boxes = Squeeze(boxes, {1});

  const Value kept = Suppress(
      boxes, scores,
      {.max_kept = keep > 0 ? keep : INT64_MAX,
       .iou_threshold = builder.Scalar(ElementType::f32, t.Float("nms_threshold")),
       .score_threshold = builder.Scalar(ElementType::f32, t.Float("confidence_threshold", 0)),
       .max_candidates = top_k});
  const Value is_kept = Less(-1.0, kept);
  const Value kept_scores = Select(is_kept, GatherElements(scores, kept, 2), -INFINITY);
  const Value is_reported =
      And(Reshape(is_kept, {images, -1}), IsAmongBest(Reshape(kept_scores, {images, -1}), keep, 1));
  const auto found = TruePositions(is_reported);

  const std::int64_t per_image =
      keep > 0 ? keep : CheckedMul(classes, top_k > 0 ? top_k : scores.dim(2));
  const std::int64_t count = CheckedMul(images, per_image);
  const Value place = WithRows(found[0], count, 0);
  const Value list = place / kept.dim(2);
  const Value image = list / classes;
  const Value label = Apply(Function::kRem, list, classes) - t.Flag("decrease_label_id");
  const Value prior = Gather(Reshape(kept, {-1}), place, 0);
  const Value box_index = (boxes.rank() == 3 ? image : list) * scores.dim(2) + prior;
  Value box = Gather(Reshape(boxes, {-1, 4}), box_index, 0);
  if (t.Flag("clip_after_nms")) box = Clamp(box, 0.0, 1.0);
  const Value score = Gather(Reshape(kept_scores, {-1}), place, 0);
  const Value rows = Concat({Stack({InF32(image), InF32(label), score}, 1), box}, 1);

  const Value row = IotaAlong(builder, count, 0, 2);
  const Value total = Convert(found[1], ElementType::i64);
  const Value end_mark = Select(Equal(row, total), Floats(builder, {-1, 0, 0, 0, 0, 0, 0}), 0.0);
  t.SetOutput(
      Convert(Unsqueeze(Select(Less(row, total), rows, end_mark), {0, 1}), t.Input(0).type()));
}

// {rows of (image, class, box), their scores, count}, padded.
std::vector<Value> SelectBoxes(Translation& t, std::int64_t max_kept) {
  const auto threshold = [&](int index) {
    return t.InputCount() > index ? t.Input(index) : t.builder().Scalar(ElementType::f32, 0);
  };
  const bool by_centre = Lookup<bool>(t, "box_encoding", {{"corner", false}, {"center", true}});
  const Value boxes = by_centre ? CornersFromCentres(t.Input(0)) : t.Input(0);
  const auto listed =
      ListKeptBoxes(Suppress(boxes, t.Input(1), {max_kept, threshold(3), threshold(4)}));
  const Value scores = GatherNd(t.Input(1), listed[0], 0);
  if (!t.Flag("sort_result_descending", true)) return {listed[0], scores, listed[1]};
  const Value is_real =
      Less(Iota(t.builder(), scores.count()), Convert(listed[1], ElementType::i64));
  const Ranked sorted = TopK(Select(is_real, scores, -INFINITY), scores.count(), 0, true);
  return {Gather(listed[0], sorted.indices, 0), sorted.values, listed[1]};
}

void NonMaxSuppression(Translation& t) {
  if (t.InputCount() > 5 && t.Input(5).Float() != 0) throw Unsupported("Soft NMS is not supported");
  const std::int64_t max_kept = t.InputCount() > 2 ? t.Input(2).Int() : 0;
  const ElementType type = TypeAttribute(t, "output_type", "i64");
  if (t.version() < 5) {
    // These versions have a fixed number of rows, padded with -1.
    const auto selected = SelectBoxes(t, max_kept);
    const Value row = IotaAlong(t.builder(), selected[0].dim(0), 0, 2);
    const Value rows = Select(Less(row, Convert(selected[2], ElementType::i64)), selected[0], -1.0);
    const std::int64_t boxes = t.Input(1).dim(2);
    const std::int64_t early_count =
        std::min(boxes, std::clamp<std::int64_t>(max_kept, 0, boxes) * t.Input(1).dim(1));
    return t.SetOutput(Convert(t.version() < 4 ? WithRows(rows, early_count, -1) : rows, type));
  }
  const auto selected = t.Counted(0, [&] { return SelectBoxes(t, max_kept); });
  const Value lists = Convert(Slice(selected[0], 1, 0, 2), selected[1].type());
  t.SetOutput(0, Convert(selected[0], type));
  t.SetOutput(1, Concat({lists, Unsqueeze(selected[1], {1})}, 1));
  t.SetOutput(2, Convert(t.ShapeOf(selected[1]), type));
}

// Each region has coordinates, an objectness and class scores, of which width and height stay raw.
void RegionYolo(Translation& t) {
  const Value x = InputOfRank(t, 0, 4);
  const std::int64_t coordinates = t.Int("coords");
  const std::int64_t entries = CheckedAdd(CheckedAdd(coordinates, 1), t.Int("classes"));
  const Value regions = Reshape(x, {x.dim(0), -1, entries, x.dim(2) * x.dim(3)});
  const auto parts = Split(regions, 2, {2, CheckedAdd(coordinates, -2), 1, t.Int("classes")});
  const auto logistic = [](Value part) { return Apply(Function::kSigmoid, part); };
  const bool is_version_2 = t.Flag("do_softmax", true);
  const Value classes = is_version_2 ? Softmax(parts[3], 2) : logistic(parts[3]);
  Shape shape = x.shape();
  if (is_version_2) {
    const int first = x.Axis(t.Int("axis"));
    const int last = std::max(first, x.Axis(t.Int("end_axis")));
    shape.erase(shape.begin() + first, shape.begin() + last);
    shape[first] = -1;
  }
  t.SetOutput(
      Reshape(Concat({logistic(parts[0]), parts[1], logistic(parts[2]), classes}, 2), shape));
}

// Darknet reads the input as an image with fewer channels, and so does not just move blocks.
void ReorgYolo(Translation& t) {
  const Value x = InputOfRank(t, 0, 4);
  const Ints strides = t.IntList("stride");
  Require(!strides.empty() && strides[0] > 0, "The stride is not positive");
  const std::int64_t stride = strides[0];
  const Value image =
      Reshape(x, {x.dim(0), -1, CheckedMul(x.dim(2), stride), CheckedMul(x.dim(3), stride)});
  t.SetOutput(Reshape(SpaceToDepth(image, stride, true),
                      {x.dim(0), -1, x.dim(2) / stride, x.dim(3) / stride}));
}

const TranslatorTable kTable(Dialect::kIr, {
                                               {"DetectionOutput", DetectionOutput},
                                               {"NonMaxSuppression", NonMaxSuppression},
                                               {"RegionYolo", RegionYolo},
                                               {"ReorgYolo", ReorgYolo},
                                           });

}  // namespace
}  // namespace tonnage::ir
