#include "graph/decompose/indexing.hpp"

#include "formats/onnx/translators/support.hpp"
#include "graph/decompose/rearrange.hpp"

namespace tonnage::onnx {
namespace {

void GatherOp(Translation& t) { t.SetOutput(Gather(t.Input(0), t.Input(1), t.Int("axis", 0))); }

void GatherElementsOp(Translation& t) {
  t.SetOutput(GatherElements(t.Input(0), t.Input(1), t.Int("axis", 0)));
}

void GatherNdOp(Translation& t) {
  t.SetOutput(GatherNd(t.Input(0), t.Input(1), t.Int("batch_dims", 0)));
}

ScatterMode ModeOf(Translation& t) {
  using enum ScatterMode;
  return Choose<ScatterMode>(
      t, "reduction",
      {{"none", kReplace}, {"add", kAdd}, {"mul", kMultiply}, {"min", kMin}, {"max", kMax}});
}

void ScatterElementsOp(Translation& t) {
  t.SetOutput(ScatterElements(t.Input(0), t.Input(1), t.Input(2), t.Int("axis", 0), ModeOf(t)));
}

void ScatterNdOp(Translation& t) {
  t.SetOutput(ScatterNd(t.Input(0), t.Input(1), t.Input(2), ModeOf(t)));
}

void TensorScatter(Translation& t) {
  const Value cache = t.Input(0);
  const Value update = t.Input(1);
  const int axis = cache.Axis(t.Int("axis", -2));
  Value places = IotaAlong(t.builder(), update.dim(axis), axis, cache.rank());
  if (const Value starts = t.OptionalInput(2)) places = places + AlongAxis(starts, 0, cache.rank());
  if (Choose<bool>(t, "mode", {{"linear", false}, {"circular", true}})) {
    places = Apply(Function::kMod, places, cache.dim(axis));
  }
  t.SetOutput(ScatterElements(cache, Expand(places, update.shape()), update, axis));
}

void OneHotOp(Translation& t) {
  const std::int64_t depth = Convert(t.Input(1), ElementType::i64).Int();
  Value indices = Convert(t.Input(0), ElementType::i64);
  indices = Select(Apply(Function::kLess, indices, 0.0), indices + depth, indices);
  const Value values = t.Input(2);
  t.SetOutput(OneHot(indices, depth, Pick(values, 0, 1), Pick(values, 0, 0), t.Int("axis", -1)));
}

void ReverseSequenceOp(Translation& t) {
  t.SetOutput(
      ReverseSequence(t.Input(0), t.Input(1), t.Int("batch_axis", 1), t.Int("time_axis", 0)));
}

void TopKOp(Translation& t) {
  const std::int64_t k = t.Has("k") ? t.Int("k") : t.Input(1).Int();
  const Ranked top =
      TopK(t.Input(0), k, t.Int("axis", -1), t.Flag("largest", true), t.NeedsOutput(1));
  t.SetOutput(0, top.values);
  if (top.indices) t.SetOutput(1, top.indices);
}

void NonZeroOp(Translation& t) {
  const Value positions = t.Counted(0, [&] { return TruePositions(t.Input(0)); })[0];
  t.SetOutput(Coordinates(positions, t.Input(0).shape()));
}

void Compress(Translation& t) {
  const Value x = t.Has("axis") ? t.Input(0) : Flat(t.Input(0));
  const std::int64_t axis = t.Int("axis", 0);
  const auto find = [&] { return TruePositions(Slice(Flat(t.Input(1)), 0, 0, x.dim(axis))); };
  t.SetOutput(Gather(x, t.Counted(0, find)[0], axis));
}

void Unique(Translation& t) {
  const Value x = t.Has("axis") ? t.Input(0) : Flat(t.Input(0));
  const std::int64_t axis = t.Int("axis", 0);
  const auto find = [&](Value* inverse) {
    return UniqueRows(MoveAxis(x, axis, 0), t.Flag("sorted", true), inverse);
  };
  const std::vector<Value> unique = t.Counted(0, [&] { return find(nullptr); });
  t.SetOutput(0, Gather(x, unique[0], axis));
  t.SetOutput(1, unique[0]);
  t.SetOutput(3, unique[1]);
  if (!t.NeedsOutput(2)) return;
  // Only counted results outlive the wait for the count, so this one is computed again.
  Value inverse;
  find(&inverse);
  t.SetOutput(2, inverse);
}

void ArrayFeatureExtractor(Translation& t) {
  const Value picked = Gather(t.Input(0), Flat(t.Input(1)), -1);
  t.SetOutput(picked.rank() == 1 ? Unsqueeze(picked, {0}) : picked);
}

const TranslatorTable kTable(Dialect::kOnnx,
                             {{"Compress", Compress},
                              {"Gather", GatherOp},
                              {"GatherElements", GatherElementsOp},
                              {"GatherND", GatherNdOp},
                              {"NonZero", NonZeroOp},
                              {"OneHot", OneHotOp},
                              {"ReverseSequence", ReverseSequenceOp},
                              {"Scatter", ScatterElementsOp},
                              {"ScatterElements", ScatterElementsOp},
                              {"ScatterND", ScatterNdOp},
                              {"TensorScatter", TensorScatter},
                              {"TopK", TopKOp},
                              {"Unique", Unique},
                              {"ai.onnx.ml.ArrayFeatureExtractor", ArrayFeatureExtractor}});

}  // namespace
}  // namespace tonnage::onnx
