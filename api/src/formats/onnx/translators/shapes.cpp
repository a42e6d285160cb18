// Ops that move elements without changing them.

#include <algorithm>

#include "formats/onnx/translators/support.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/rearrange.hpp"

namespace tonnage::onnx {
namespace {

void ShapeOp(Translation& t) {
  t.SetOutput(Slice(t.ShapeOf(t.Input(0)), 0, t.Int("start", 0), t.Int("end", INT64_MAX)));
}

void Size(Translation& t) {
  t.SetOutput(Reshape(t.ShapeOf(Reshape(t.Input(0), {t.Input(0).count()})), {}));
}

void ReshapeOp(Translation& t) {
  const Value x = t.Input(0);
  Shape shape = t.Has("shape") ? t.IntList("shape") : t.Input(1).Ints();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && !t.Flag("allowzero")) shape[axis] = x.dim(axis);
  }
  t.SetOutput(Reshape(x, shape));
}

void Flatten(Translation& t) {
  const Value x = t.Input(0);
  const std::int64_t given = t.Int("axis", 1);
  const int axis = given == x.rank() ? x.rank() : x.Axis(given);
  t.SetOutput(Reshape(x, {CountAxes(x.shape(), 0, axis), CountAxes(x.shape(), axis, x.rank())}));
}

void SqueezeOp(Translation& t) {
  const Value x = t.Input(0);
  const Ints axes = ListFrom(t, "axes", 1).value_or(Ints());
  if (!axes.empty()) return t.SetOutput(Squeeze(x, axes));
  Shape shape = x.shape();
  std::erase(shape, 1);
  t.SetOutput(Reshape(x, shape));
}

void UnsqueezeOp(Translation& t) {
  t.SetOutput(Unsqueeze(t.Input(0), t.Has("axes") ? t.IntList("axes") : t.Input(1).Ints()));
}

void TransposeOp(Translation& t) {
  Ints reversed = AxisRange(0, t.Input(0).rank());
  std::ranges::reverse(reversed);
  t.SetOutput(Transpose(t.Input(0), t.Has("perm") ? t.IntList("perm") : reversed));
}

void ExpandOp(Translation& t) { t.SetOutput(Expand(t.Input(0), t.Input(1).Ints())); }

void TileOp(Translation& t) { t.SetOutput(Tile(t.Input(0), t.Input(1).Ints())); }

void ConcatOp(Translation& t) { t.SetOutput(Concat(t.Inputs(), t.Int("axis"))); }

void SplitOp(Translation& t) {
  const Value x = t.Input(0);
  const std::int64_t axis = t.Int("axis", 0);
  const std::int64_t count = t.OutputCount();
  Ints sizes = ListFrom(t, "split", 1).value_or(Ints());
  if (sizes.empty()) {
    for (std::int64_t left = x.dim(axis); std::ssize(sizes) < count; left -= sizes.back()) {
      sizes.push_back(std::min((x.dim(axis) + count - 1) / count, left));
    }
  }
  Require(std::ssize(sizes) == count, "There are {} sizes for {} outputs", sizes.size(), count);
  const std::vector<Value> parts = Split(x, axis, sizes);
  for (int i = 0; i < count; ++i) t.SetOutput(i, parts[i]);
}

void SliceOp(Translation& t) {
  const Ints starts = t.Has("starts") ? t.IntList("starts") : t.Input(1).Ints();
  const Ints ends = t.Has("ends") ? t.IntList("ends") : t.Input(2).Ints();
  const Ints axes = ListFrom(t, "axes", 3).value_or(AxisRange(0, std::ssize(starts)));
  const Ints steps = ListFrom(t, "steps", 4).value_or(Ints(starts.size(), 1));
  Require(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "The starts, ends, axes and steps differ in length");
  Value x = t.Input(0);
  for (std::size_t i = 0; i < starts.size(); ++i) {
    // Unlike Python, ONNX moves a start before the first element onto it when stepping back.
    const std::int64_t start = std::max(starts[i], -x.dim(axes[i]));
    // Converters write the largest integer for "to the end" in either direction.
    const bool runs_out = steps[i] < 0 && (ends[i] == INT32_MAX || ends[i] == INT64_MAX);
    x = Slice(x, axes[i], start, runs_out ? INT64_MIN : ends[i], steps[i]);
  }
  t.SetOutput(x);
}

void PadOp(Translation& t) {
  using enum ops::PadMode;
  const Value x = t.Input(0);
  const Ints pads = t.Has("pads") ? t.IntList("pads") : t.Input(1).Ints();
  const Ints axes = ListFrom(t, "axes", 3).value_or(AxisRange(0, x.rank()));
  Require(pads.size() == 2 * axes.size(), "There are {} pads for {} axes", pads.size(),
          axes.size());
  Shape before(x.rank()), after(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    before[x.Axis(axes[i])] = pads[i];
    after[x.Axis(axes[i])] = pads[i + axes.size()];
  }
  const auto mode = Choose<ops::PadMode>(
      t, "mode",
      {{"constant", kConstant}, {"edge", kEdge}, {"reflect", kReflect}, {"wrap", kWrap}});
  const Value fill = t.OptionalInput(2);
  t.SetOutput(Pad(x, before, after, mode,
                  fill && fill.count() > 0 ? Operand(Reshape(fill, {})) : t.Float("value", 0)));
}

void CenterCropPad(Translation& t) {
  const Value x = t.Input(0);
  const Ints extents = t.Input(1).Ints();
  const Ints axes = t.Has("axes") ? t.IntList("axes") : AxisRange(0, x.rank());
  Require(extents.size() == axes.size(), "There are {} extents for {} axes", extents.size(),
          axes.size());
  Shape before(x.rank()), after(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = x.Axis(axes[i]);
    const std::int64_t growth = CheckedAdd(extents[i], -x.dim(axis));
    before[axis] = growth / 2;
    after[axis] = growth - growth / 2;
  }
  t.SetOutput(Pad(x, before, after, ops::PadMode::kConstant));
}

template <Value (*kMove)(Value, std::int64_t, bool)>
void MoveBlocks(Translation& t) {
  const bool blocks_first = Choose<bool>(t, "mode", {{"DCR", true}, {"CRD", false}});
  t.SetOutput(kMove(t.Input(0), t.Int("blocksize"), blocks_first));
}

// An optional that is not an input of the model is a plain tensor, or is left out.
void OptionalHasElement(Translation& t) {
  t.SetOutput(t.builder().Scalar(ElementType::boolean, t.OptionalInput(0) ? 1 : 0));
}

void OptionalGetElement(Translation& t) { t.SetOutput(t.Input(0)); }

const TranslatorTable kTable(Dialect::kOnnx, {{"CenterCropPad", CenterCropPad},
                                              {"Concat", ConcatOp},
                                              {"DepthToSpace", MoveBlocks<DepthToSpace>},
                                              {"DynamicSlice", SliceOp},
                                              {"Expand", ExpandOp},
                                              {"Flatten", Flatten},
                                              {"OptionalGetElement", OptionalGetElement},
                                              {"OptionalHasElement", OptionalHasElement},
                                              {"Pad", PadOp},
                                              {"Reshape", ReshapeOp},
                                              {"Shape", ShapeOp},
                                              {"Size", Size},
                                              {"Slice", SliceOp},
                                              {"SpaceToDepth", MoveBlocks<SpaceToDepth>},
                                              {"Split", SplitOp},
                                              {"Squeeze", SqueezeOp},
                                              {"Tile", TileOp},
                                              {"Transpose", TransposeOp},
                                              {"Unsqueeze", UnsqueezeOp}});

}  // namespace
}  // namespace tonnage::onnx
