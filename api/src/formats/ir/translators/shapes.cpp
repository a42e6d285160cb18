#include <algorithm>
#include <cmath>

#include "base/hash.hpp"
#include "formats/ir/translators/support.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/noise.hpp"
#include "graph/decompose/rearrange.hpp"
#include "graph/decompose/window.hpp"

namespace tonnage::ir {
namespace {

void ShapeOf(Translation& t) {
  t.SetOutput(Convert(t.ShapeOf(t.Input(0)), TypeAttribute(t, "output_type", "i64")));
}

void ReshapeOp(Translation& t) {
  const Value x = t.Input(0);
  Shape shape = t.Input(1).Ints();
  const bool copies_zeros = t.Flag("special_zero");
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (copies_zeros && shape[axis] == 0) shape[axis] = x.dim(axis);
  }
  // Beside a zero that is meant as it stands, OpenVINO takes -1 for 1.
  if (!copies_zeros && std::ranges::count(shape, 0) > 0) std::ranges::replace(shape, -1, 1);
  t.SetOutput(Reshape(x, shape));
}

// A listed axis whose extent is not 1 stays.
void SqueezeOp(Translation& t) {
  const Value x = t.Input(0);
  Ints axes = IntsOr(t, 1, {});
  if (axes.empty()) axes = AxisRange(0, x.rank());
  std::erase_if(axes, [&](std::int64_t axis) { return x.rank() == 0 || x.dim(axis) != 1; });
  t.SetOutput(Squeeze(x, axes));
}

void UnsqueezeOp(Translation& t) { t.SetOutput(Unsqueeze(t.Input(0), t.Input(1).Ints())); }

void TransposeOp(Translation& t) {
  Ints order = t.Input(1).Ints();
  if (order.empty()) {
    order = AxisRange(0, t.Input(0).rank());
    std::ranges::reverse(order);
  }
  t.SetOutput(Transpose(t.Input(0), order));
}

void ConcatOp(Translation& t) { t.SetOutput(Concat(t.Inputs(), t.Int("axis"))); }

void SetParts(Translation& t, const Ints& sizes) {
  const auto parts = Split(t.Input(0), t.Input(1).Int(), sizes);
  for (int i = 0; i < parts.size(); ++i) t.SetOutput(i, parts[i]);
}

void SplitOp(Translation& t) {
  const std::int64_t count = t.Int("num_splits");
  Require(count > 0 && count == t.OutputCount(), "There are {} outputs for {} parts",
          t.OutputCount(), count);
  SetParts(t, Ints(count, t.Input(0).dim(t.Input(1).Int()) / count));
}

void VariadicSplit(Translation& t) {
  Ints sizes = t.Input(2).Ints();
  std::int64_t rest = t.Input(0).dim(t.Input(1).Int());
  for (const auto size : sizes) rest = CheckedAdd(rest, -std::max<std::int64_t>(size, 0));
  std::ranges::replace(sizes, -1, rest);
  SetParts(t, sizes);
}

// Inputs from `first` on: starts, stops, steps and, optionally, axes.
Value SliceByInputs(Translation& t, Value x, int first) {
  const Ints starts = t.Input(first).Ints();
  const Ints stops = t.Input(first + 1).Ints();
  const Ints steps = t.Input(first + 2).Ints();
  const Ints axes = IntsOr(t, first + 3, AxisRange(0, starts.size()));
  Require(stops.size() == starts.size() && steps.size() == starts.size() &&
              axes.size() == starts.size(),
          "The starts, stops, steps and axes differ in number");
  for (std::size_t i = 0; i < axes.size(); ++i)
    x = Slice(x, axes[i], starts[i], stops[i], steps[i]);
  return x;
}

void SliceOp(Translation& t) { t.SetOutput(SliceByInputs(t, t.Input(0), 1)); }

void SliceScatter(Translation& t) {
  const Value x = t.Input(0);
  const Value places = SliceByInputs(t, Reshape(Iota(t.builder(), x.count()), x.shape()), 2);
  const Value flat =
      ScatterElements(Reshape(x, {-1}), Reshape(places, {-1}), Reshape(t.Input(1), {-1}), 0);
  t.SetOutput(Reshape(flat, x.shape()));
}

void StridedSlice(Translation& t) {
  const Ints begins = t.Input(1).Ints();
  const Ints ends = t.Input(2).Ints();
  const Ints strides = IntsOr(t, 3, Ints(begins.size(), 1));
  Require(ends.size() == begins.size() && strides.size() == begins.size(),
          "The begins, ends and strides differ in number");
  const auto mask = [&](std::string_view name) {
    Ints bits = t.IntList(name);
    bits.resize(begins.size());
    return bits;
  };
  const Ints from_first = mask("begin_mask");
  const Ints to_last = mask("end_mask");
  const Ints adds = mask("new_axis_mask");
  const Ints drops = mask("shrink_axis_mask");
  const Ints skips = mask("ellipsis_mask");

  Value x = t.Input(0);
  std::int64_t axis = 0;
  for (std::size_t i = 0; i < begins.size(); ++i) {
    if (skips[i]) {
      const auto later = std::count(adds.begin() + i + 1, adds.end(), 0);
      Require(x.rank() - later >= axis, "There are more indices than axes");
      axis = x.rank() - later;
    } else if (adds[i]) {
      x = Unsqueeze(x, {axis++});
    } else if (drops[i]) {
      const std::int64_t index = from_first[i] ? 0 : begins[i];
      x = Squeeze(Slice(Slice(x, axis, index, INT64_MAX), axis, 0, 1), {axis});
    } else {
      const bool forwards = strides[i] > 0;
      const std::int64_t begin = from_first[i] ? (forwards ? 0 : -1) : begins[i];
      const std::int64_t end = to_last[i] ? (forwards ? INT64_MAX : INT64_MIN) : ends[i];
      x = Slice(x, axis++, begin, end, strides[i]);
    }
  }
  t.SetOutput(x);
}

void Broadcast(Translation& t) {
  Value x = t.Input(0);
  const Shape target = t.Input(1).Ints();
  const std::string mode = Word(t, "mode", "numpy");
  if (mode == "explicit" || mode == "none") {
    const Ints mapping = t.Input(2).Ints();
    Require(x.count() == 1 || mapping.size() == x.rank(), "Not every axis is mapped");
    Shape shape(target.size(), 1);
    for (int axis = 0; axis < x.rank() && x.count() != 1; ++axis) {
      Require(mapping[axis] >= 0 && mapping[axis] < shape.size(), "An axis is mapped outside");
      shape[mapping[axis]] = x.dim(axis);
    }
    x = Reshape(x, shape);
  } else if (mode != "numpy" && mode != "bidirectional") {
    RejectSetting(t, "mode");
  }
  t.SetOutput(Expand(x, target));
}

void TileOp(Translation& t) {
  const Value x = t.Input(0);
  Ints repeats = t.Input(1).Ints();
  if (repeats.size() < x.rank()) repeats.insert(repeats.begin(), x.rank() - repeats.size(), 1);
  t.SetOutput(Tile(Unsqueeze(x, AxisRange(0, repeats.size() - x.rank())), repeats));
}

void PadOp(Translation& t) {
  using enum ops::PadMode;
  const auto mode = Lookup<ops::PadMode>(
      t, "pad_mode",
      {{"constant", kConstant}, {"edge", kEdge}, {"reflect", kReflect}, {"symmetric", kSymmetric}});
  const Shape before = t.Input(1).Ints();
  const Shape after = t.Input(2).Ints();
  if (mode == kConstant) {
    const Operand fill = t.InputCount() > 3 ? Operand(t.Input(3)) : 0.0;
    return t.SetOutput(Pad(t.Input(0), before, after, mode, fill));
  }
  // Unlike in ONNX, what is cropped at one end is still mirrored at the other.
  const auto limited = [](Shape amounts, std::int64_t low, std::int64_t high) {
    for (std::int64_t& amount : amounts) amount = std::clamp(amount, low, high);
    return amounts;
  };
  const Value padded =
      Pad(t.Input(0), limited(before, 0, INT64_MAX), limited(after, 0, INT64_MAX), mode);
  t.SetOutput(Pad(padded, limited(before, INT64_MIN, 0), limited(after, INT64_MIN, 0), mode));
}

void Range(Translation& t) {
  const ElementType type =
      t.Has("output_type") ? TypeAttribute(t, "output_type") : t.Input(0).type();
  const auto scalar = [&](int index) { return Convert(Reshape(t.Input(index), {}), type); };
  const double start = scalar(0).Float();
  const double stop = t.Input(1).Float();
  const double step = scalar(2).Float();
  const double count = std::ceil(((IsFloat(type) ? stop : std::trunc(stop)) - start) / step);
  Require(std::abs(count) < 0x1p62, "There is no range from {} to {} by {}", start, stop, step);
  const Value steps = Iota(t.builder(), static_cast<std::int64_t>(std::max(count, 0.0)));
  t.SetOutput(Convert(steps, type) * scalar(2) + scalar(0));
}

void Eye(Translation& t) {
  const std::int64_t row_count = t.Input(0).Int();
  const std::int64_t column_count = t.Input(1).Int();
  const Value rows = IotaAlong(t.builder(), row_count, 0, 2);
  const Value columns = Iota(t.builder(), column_count);
  const Value diagonal = Equal(columns - rows, Convert(Reshape(t.Input(2), {}), ElementType::i64));
  Shape shape = IntsOr(t, 3, {});
  shape.insert(shape.end(), {row_count, column_count});
  t.SetOutput(Expand(Convert(diagonal, TypeAttribute(t, "output_type")), shape));
}

void RandomUniform(Translation& t) {
  // Layers with no seed of their own must still differ from each other.
  const std::string seed = t.Text("global_seed", "") + t.Text("op_seed", "") + t.node().name;
  const auto hash = Hasher("noise").Bytes(seed.data(), seed.size()).value();
  const Value noise =
      UniformNoise(t.builder(), t.Input(0).Ints(), static_cast<std::uint32_t>(hash));
  const Value low = Reshape(t.Input(1), {});
  const Value above = noise * InF32(Reshape(t.Input(2), {}) - low);
  t.SetOutput(Convert(Convert(above, low.type()) + low, TypeAttribute(t, "output_type")));
}

void Roll(Translation& t) {
  Value x = t.Input(0);
  const Ints shifts = t.Input(1).Ints();
  const Ints axes = t.Input(2).Ints();
  Require(shifts.size() == 1 || shifts.size() == axes.size(), "Not every axis has a shift");
  for (std::size_t i = 0; i < axes.size() && x.count() > 0; ++i) {
    const std::int64_t cut = -(shifts[i % shifts.size()] % x.dim(axes[i]));
    x = Concat({Slice(x, axes[i], cut, INT64_MAX), Slice(x, axes[i], 0, cut)}, axes[i]);
  }
  t.SetOutput(x);
}

void Reverse(Translation& t) {
  Value x = t.Input(0);
  const bool is_mask = Lookup<bool>(t, "mode", {{"index", false}, {"mask", true}});
  const Ints entries = t.Input(1).Ints();
  for (std::int64_t i = 0; i < entries.size(); ++i) {
    if (!is_mask || entries[i]) x = Slice(x, is_mask ? i : entries[i], -1, INT64_MIN, -1);
  }
  t.SetOutput(x);
}

template <Value (*kRearrange)(Value, std::int64_t, bool)>
void ByBlocks(Translation& t) {
  const bool blocks_first =
      Lookup<bool>(t, "mode", {{"blocks_first", true}, {"depth_first", false}});
  t.SetOutput(kRearrange(t.Input(0), t.Int("block_size", 1), blocks_first));
}

// Gives an axis the extents `outer` and `inner`, of which one may be -1.
Value SplitAxis(Value x, int axis, std::int64_t outer, std::int64_t inner) {
  Shape shape = x.shape();
  shape[axis] = inner;
  shape.insert(shape.begin() + axis, outer);
  return Reshape(x, shape);
}

Value MergeWithNext(Value x, int axis) {
  Shape shape = x.shape();
  shape[axis + 1] *= shape[axis];
  shape.erase(shape.begin() + axis);
  return Reshape(x, shape);
}

void ShuffleChannels(Translation& t) {
  const int axis = t.Input(0).Axis(t.Int("axis", 1));
  const Value groups = SplitAxis(t.Input(0), axis, t.Int("group", 1), -1);
  t.SetOutput(MergeWithNext(SwapAxes(groups, axis, axis + 1), axis));
}

Ints BlocksOf(Translation& t) {
  Ints blocks = t.Input(1).Ints();
  Require(blocks.size() == t.Input(0).rank(), "Not every axis has a block size");
  return blocks;
}

void SpaceToBatch(Translation& t) {
  const Ints blocks = BlocksOf(t);
  const Shape before = t.Input(2).Ints();
  Value x = Pad(t.Input(0), before, t.Input(3).Ints(), ops::PadMode::kConstant);
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    x = MergeWithNext(MoveAxis(SplitAxis(x, axis, -1, blocks[axis]), axis + 1, 0), 0);
  }
  t.SetOutput(x);
}

void BatchToSpace(Translation& t) {
  const Ints blocks = BlocksOf(t);
  Value x = t.Input(0);
  for (int axis = 1; axis < x.rank(); ++axis) {
    x = MergeWithNext(MoveAxis(SplitAxis(x, 0, blocks[axis], -1), 0, axis + 1), axis);
  }
  const Shape before = (-t.Input(2)).Ints();
  t.SetOutput(Pad(x, before, (-t.Input(3)).Ints(), ops::PadMode::kConstant));
}

// clang-format off
const TranslatorTable kTable(Dialect::kIr, {
    {"ShapeOf", ShapeOf}, {"Reshape", ReshapeOp}, {"Squeeze", SqueezeOp},
    {"Unsqueeze", UnsqueezeOp}, {"Transpose", TransposeOp},
    {"Concat", ConcatOp}, {"Split", SplitOp}, {"VariadicSplit", VariadicSplit},
    {"Slice", SliceOp}, {"StridedSlice", StridedSlice}, {"SliceScatter", SliceScatter},
    {"Broadcast", Broadcast}, {"Tile", TileOp}, {"Pad", PadOp}, {"Range", Range}, {"Eye", Eye},
    {"RandomUniform", RandomUniform},
    {"Roll", Roll}, {"Reverse", Reverse}, {"ShuffleChannels", ShuffleChannels},
    {"DepthToSpace", ByBlocks<DepthToSpace>}, {"SpaceToDepth", ByBlocks<SpaceToDepth>},
    {"SpaceToBatch", SpaceToBatch}, {"BatchToSpace", BatchToSpace},
});
// clang-format on

}  // namespace
}  // namespace tonnage::ir
