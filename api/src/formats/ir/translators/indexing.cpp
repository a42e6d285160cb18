#include "graph/decompose/indexing.hpp"

#include <algorithm>
#include <cmath>

#include "formats/ir/translators/support.hpp"

namespace tonnage::ir {
namespace {

void GatherOp(Translation& t) {
  const Value indices = t.Input(1);
  const std::int64_t axis = t.Input(2).Int();
  std::int64_t batch_dims = t.Int("batch_dims", 0);
  if (batch_dims < 0) batch_dims += indices.rank();
  t.SetOutput(batch_dims == 0 ? Gather(t.Input(0), indices, axis)
                              : GatherBatched(t.Input(0), indices, axis, batch_dims));
}

void GatherElementsOp(Translation& t) {
  t.SetOutput(GatherElements(t.Input(0), t.Input(1), t.Int("axis")));
}

void GatherNdOp(Translation& t) {
  const std::int64_t batch_dims = t.Int("batch_dims", 0);
  const Value result = GatherNd(t.Input(0), t.Input(1), batch_dims);
  Shape shape = result.shape();
  // Before opset 8, the batch axes become one.
  if (t.version() < 8 && batch_dims > 1) {
    shape[batch_dims - 1] = CountAxes(shape, 0, batch_dims);
    shape.erase(shape.begin(), shape.begin() + batch_dims - 1);
  }
  t.SetOutput(Reshape(result, shape));
}

ScatterMode ModeOf(Translation& t) {
  using enum ScatterMode;
  return Lookup<ScatterMode>(t, "reduction",
                             {{"none", kReplace},
                              {"copy", kReplace},
                              {"sum", kAdd},
                              {"sub", kAdd},
                              {"mean", kAdd},
                              {"prod", kMultiply},
                              {"min", kMin},
                              {"max", kMax}});
}

void ScatterUpdate(Translation& t) {
  t.SetOutput(ScatterSlices(t.Input(0), t.Input(1), t.Input(2), t.Input(3).Int()));
}

void ScatterNdUpdate(Translation& t) {
  const Value updates = Word(t, "reduction", "") == "sub" ? -t.Input(2) : t.Input(2);
  t.SetOutput(ScatterNd(t.Input(0), t.Input(1), updates, ModeOf(t)));
}

void ScatterElementsUpdate(Translation& t) {
  const Value updates = t.Input(2);
  const std::int64_t axis = t.Input(3).Int();
  const ScatterMode mode = ModeOf(t);
  const auto scatter = [&](Value data, Value values, ScatterMode how) {
    return ScatterElements(data, t.Input(1), values, axis, how);
  };
  const auto reduce = [&](Value data, Value values) {
    if (mode != ScatterMode::kReplace && !t.Flag("use_init_val", true)) {
      const double start = mode == ScatterMode::kMin   ? INFINITY
                           : mode == ScatterMode::kMax ? -INFINITY
                                                       : mode != ScatterMode::kAdd;
      data = scatter(data, Fill(t.builder(), values.info().type, start), ScatterMode::kReplace);
    }
    return scatter(data, values, mode);
  };
  Value result = reduce(t.Input(0), updates);
  if (Word(t, "reduction", "") == "mean") {
    const Value count =
        reduce(Fill(t.builder(), result.info().type, 1), Fill(t.builder(), updates.info().type, 1));
    if (!IsFloat(result.type())) result = result - Apply(Function::kMod, result, count);
    result = result / count;
  }
  t.SetOutput(result);
}

void TopKOp(Translation& t) {
  const Value x = t.Input(0);
  const std::int64_t axis = t.Int("axis");
  const std::int64_t k = std::min(t.Input(1).Int(), x.dim(axis));
  const bool by_index = Word(t, "sort", "value") == "index";
  const bool largest = Lookup<bool>(t, "mode", {{"max", true}, {"min", false}});
  Ranked best = TopK(x, k, axis, largest, by_index || t.NeedsOutput(1));
  if (by_index) {
    best.indices = TopK(best.indices, k, axis, false, false).values;
    best.values = GatherElements(x, best.indices, axis);
  }
  t.SetOutput(0, best.values);
  if (best.indices) {
    t.SetOutput(1, Convert(best.indices, TypeAttribute(t, "index_element_type", "i32")));
  }
}

void CumSum(Translation& t) {
  const std::int64_t axis = t.InputCount() > 1 ? t.Input(1).Int() : 0;
  t.SetOutput(AlongAxes(t.Input(0), [&](Value x) {
    return CumulativeSum(x, axis, t.Flag("exclusive"), t.Flag("reverse"));
  }));
}

void OneHotOp(Translation& t) {
  Value indices = t.Input(0);
  const std::int64_t depth = t.Input(1).Int();
  if (Word(t, "negative_indices_mode", "") == "normalize") {
    indices = Select(Less(indices, 0.0), indices + depth, indices);
  }
  t.SetOutput(OneHot(indices, depth, t.Input(2), t.Input(3), t.Int("axis")));
}

void NonZeroOp(Translation& t) {
  const Value positions = t.Counted(0, [&] { return TruePositions(t.Input(0)); }).front();
  t.SetOutput(
      Convert(Coordinates(positions, t.Input(0).shape()), TypeAttribute(t, "output_type", "i64")));
}

void Unique(Translation& t) {
  const bool has_axis = t.InputCount() > 1;
  const Value x = has_axis ? t.Input(0) : Reshape(t.Input(0), {-1});
  const std::int64_t axis = has_axis ? t.Input(1).Int() : 0;
  const ElementType index_type = TypeAttribute(t, "index_element_type", "i64");
  const auto find = [&](Value* inverse) {
    return UniqueRows(MoveAxis(x, axis, 0), t.Flag("sorted", true), inverse);
  };
  const auto unique = t.Counted(0, [&] { return find(nullptr); });
  t.SetOutput(0, Gather(x, unique[0], axis));
  t.SetOutput(1, Convert(unique[0], index_type));
  t.SetOutput(3, Convert(unique[1], TypeAttribute(t, "count_element_type", "i64")));
  if (!t.NeedsOutput(2)) return;
  Value inverse;
  find(&inverse);
  t.SetOutput(2, Convert(inverse, index_type));
}

void ReverseSequenceOp(Translation& t) {
  t.SetOutput(
      ReverseSequence(t.Input(0), t.Input(1), t.Int("batch_axis", 0), t.Int("seq_axis", 1)));
}

// How many of the borders, which lie along the last axis, are below each element of x.
void SetBordersPassed(Translation& t, Value x, Value borders, bool counts_equal) {
  const auto rank = [](Value y) { return std::pair(IsFloat(y.type()), BitWidth(y.type())); };
  const ElementType type = std::ranges::max(x, borders, {}, rank).type();
  const Value passed = Apply(counts_equal ? Function::kLessEqual : Function::kLess,
                             Convert(borders, type), Convert(Unsqueeze(x, {-1}), type));
  t.SetOutput(Reduce(Reduction::kSum, Convert(passed, TypeAttribute(t, "output_type", "i64")), {-1},
                     false));
}

void Bucketize(Translation& t) {
  SetBordersPassed(t, t.Input(0), InputOfRank(t, 1, 1), !t.Flag("with_right_bound", true));
}

void SearchSorted(Translation& t) {
  const Value borders = t.Input(0).rank() > 1 ? Unsqueeze(t.Input(0), {-2}) : t.Input(0);
  SetBordersPassed(t, t.Input(1), borders, t.Flag("right_mode"));
}

// clang-format off
const TranslatorTable kTable(Dialect::kIr, {
    {"Gather", GatherOp}, {"GatherElements", GatherElementsOp}, {"GatherND", GatherNdOp},
    {"ScatterUpdate", ScatterUpdate}, {"ScatterNDUpdate", ScatterNdUpdate},
    {"ScatterElementsUpdate", ScatterElementsUpdate},
    {"TopK", TopKOp}, {"CumSum", CumSum}, {"OneHot", OneHotOp}, {"NonZero", NonZeroOp},
    {"ReverseSequence", ReverseSequenceOp}, {"Bucketize", Bucketize},
    {"SearchSorted", SearchSorted}, {"Unique", Unique},
});
// clang-format on

}  // namespace
}  // namespace tonnage::ir
