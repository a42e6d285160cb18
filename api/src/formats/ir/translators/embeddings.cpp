// Sums of rows of a table, in bags.

#include "formats/ir/translators/support.hpp"
#include "graph/decompose/indexing.hpp"

namespace tonnage::ir {
namespace {

// Gives a tensor trailing axes of 1, up to the rank of `rows`.
Value PerRow(Value x, Value rows) {
  Require(x.rank() <= rows.rank(), "The table is a scalar");
  Shape shape = x.shape();
  shape.resize(rows.rank(), 1);
  return Reshape(x, shape);
}

Value WeightedRows(Translation& t, int weights_input) {
  const Value rows = Gather(t.Input(0), t.Input(1), 0);
  const Value weights = t.OptionalInput(weights_input);
  return weights ? rows * PerRow(weights, rows) : rows;
}

bool TakesMean(Translation& t) {
  return Lookup<bool>(t, "reduction", {{"sum", false}, {"mean", true}});
}

// The inputs from `first_optional` on are the row for an empty bag, and the weights.
void SetBags(Translation& t, Value bag_of_row, std::int64_t bags, int first_optional) {
  const auto add_up = [&](Value rows) {
    Shape shape = rows.shape();
    shape[0] = bags;
    return ScatterNd(Fill(t.builder(), {rows.type(), shape}, 0), Unsqueeze(bag_of_row, {1}), rows,
                     ScatterMode::kAdd);
  };
  const Shape& listed = InputOfRank(t, 1, 1).shape();
  Value sums = add_up(WeightedRows(t, first_optional + 1));
  const Value sizes = PerRow(add_up(Fill(t.builder(), {ElementType::i32, listed}, 1)), sums);
  if (TakesMean(t)) sums = sums / Convert(Apply(Function::kMax, sizes, 1.0), sums.type());
  if (const Value stated = t.OptionalInput(first_optional)) {
    const Value row = Reshape(stated, {});
    sums = Select(And(Equal(sizes, 0.0), Less(-1.0, row)), Gather(t.Input(0), row, 0), sums);
  }
  t.SetOutput(sums);
}

void BagsByOffsets(Translation& t) {
  const Value offsets = InputOfRank(t, 2, 1);
  const Value starts = ScatterElements(
      Fill(t.builder(), {ElementType::i32, {t.Input(1).count()}}, 0), offsets,
      Fill(t.builder(), {ElementType::i32, offsets.shape()}, 1), 0, ScatterMode::kAdd);
  const Value begun = CumulativeSum(starts, 0);
  // Rows before the first offset go to a bag out of range, and are dropped.
  SetBags(t, Select(Equal(begun, 0.0), offsets.count(), begun - 1.0), offsets.count(), 3);
}

void BagsBySegments(Translation& t) { SetBags(t, InputOfRank(t, 2, 1), t.Input(3).Int(), 4); }

void PackedBags(Translation& t) {
  t.SetOutput(
      Reduce(TakesMean(t) ? Reduction::kMean : Reduction::kSum, WeightedRows(t, 2), {1}, false));
}

// clang-format off
const TranslatorTable kTable(Dialect::kIr, {
    {"EmbeddingBagOffsets", BagsByOffsets}, {"EmbeddingBagOffsetsSum", BagsByOffsets},
    {"EmbeddingBagPacked", PackedBags}, {"EmbeddingBagPackedSum", PackedBags},
    {"EmbeddingSegmentsSum", BagsBySegments},
});
// clang-format on

}  // namespace
}  // namespace tonnage::ir
