#include "passes/causal_masks.hpp"

#include <cmath>

#include "passes/magnitudes.hpp"
#include "passes/patterns.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using enum Function;
using graph::Constant;

constexpr int kDeepestMask = 32;
constexpr int kMostCost = 64;
/// In elements times the ops on each: some tens of milliseconds.
constexpr std::int64_t kMostWork = 1 << 24;

/// The extents of the last two axes.
std::pair<std::int64_t, std::int64_t> PlaneOf(const Shape& shape) {
  return {shape.size() < 2 ? 1 : shape.end()[-2], shape.empty() ? 1 : shape.back()};
}

/// The mask at each key - query, from the last query's first key to the first query's last.
std::vector<double> DiagonalsOf(const Constant& mask) {
  const std::int64_t queries = mask.type().shape[2], keys = mask.type().shape[3];
  const auto read = [&](const ops::Slice& slice) {
    return Constant::Apply(slice, {mask}).value().Floats();
  };
  std::vector<double> diagonals = read({Shape(4), Shape(4, 1), {1, 1, queries, 1}});
  std::ranges::reverse(diagonals);
  const std::vector<double> row = read({Shape(4), Shape(4, 1), {1, 1, 1, keys}});
  diagonals.insert(diagonals.end(), row.begin() + 1, row.end());
  return diagonals;
}

}  // namespace

std::optional<Band> BandFinder::BandOf(const GraphIndex& index, ValueId mask) {
  const std::optional<Constant>& contents = ContentsOf(index, mask, kDeepestMask);
  if (!contents) return std::nullopt;
  const auto [queries, keys] = PlaneOf(index.ShapeOf(mask));
  const bool is_one_row = contents->type().Count() == keys;
  if (!is_one_row && !FormOf(index, mask).IsDiagonal()) return std::nullopt;
  const double hidden = contents->type().type == ElementType::f16 ? -kLargestF16 : kMaskedScore;
  const auto hides = [hidden](double entry) { return entry <= hidden; };
  const std::vector<double> diagonals = DiagonalsOf(*contents);
  const auto first = std::ranges::find_if_not(diagonals, hides);
  const auto end = std::find_if(first, diagonals.end(), [](double entry) { return entry != 0; });
  const Band band = {first - diagonals.begin() - (queries - 1), end - diagonals.begin() - queries};
  // A finite mask that hides every key hides none.
  const bool each_sees_one = first != end && band.last >= 0 && queries - 1 + band.first < keys;
  if (!each_sees_one || !std::all_of(end, diagonals.end(), hides)) return std::nullopt;
  return band;
}

const std::optional<Constant>& BandFinder::ContentsOf(const GraphIndex& index, ValueId value,
                                                      int depth) {
  const auto [entry, is_new] = contents_.try_emplace(value, index.Info(value).constant);
  std::optional<Constant>& contents = entry->second;
  const Node* node = index.Producer(value);
  if (!is_new || !node || depth == 0) return contents;
  std::vector<Constant> inputs;
  for (const ValueId input : node->inputs) {
    const std::optional<Constant>& known = ContentsOf(index, input, depth - 1);
    if (!known) return contents;
    inputs.push_back(*known);
  }
  contents = Constant::Apply(node->op, inputs);
  if (contents && contents->Cost() > kMostCost) contents.reset();
  return contents;
}

BandFinder::Form BandFinder::FormOf(const GraphIndex& index, ValueId value) {
  if (const auto known = forms_.find(value); known != forms_.end()) return known->second;
  const auto [queries, keys] = PlaneOf(index.ShapeOf(value));
  const Node* node = index.Producer(value);
  Form form = node && queries > 1 && keys > 1 ? FormByOperands(index, *node) : Form();
  if (!form.is_diagonal && !form.is_linear) form = FormByReading(contents_.at(value).value());
  return forms_[value] = form;
}

BandFinder::Form BandFinder::FormByOperands(const GraphIndex& index, const Node& node) {
  const bool keeps_planes =
      node.op.As<ops::Reshape>() &&
      PlaneOf(index.ShapeOf(node.inputs[0])) == PlaneOf(index.ShapeOf(node.outputs[0]));
  if (keeps_planes || node.op.As<ops::Expand>()) return FormOf(index, node.inputs[0]);
  const auto function = FunctionOf(node);
  if (!function) return {};
  std::vector<Form> forms;
  forms.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) forms.push_back(FormOf(index, input));
  if (std::ranges::all_of(forms, &Form::IsDiagonal)) return {.is_diagonal = true};
  if (forms.size() != 2 || !forms[0].is_linear || !forms[1].is_linear) return {};

  const Form difference = {.is_linear = true,
                           .by_query = forms[0].by_query - forms[1].by_query,
                           .by_key = forms[0].by_key - forms[1].by_key};
  const bool is_exact = index.Info(node.outputs[0]).type.type == ElementType::i64;
  const bool compares = function == kLess || function == kLessEqual || function == kEqual;
  return {.is_diagonal = difference.IsDiagonal() && (compares || (function == kSub && is_exact))};
}

BandFinder::Form BandFinder::FormByReading(const Constant& contents) {
  const std::int64_t count = contents.type().Count();
  if (count > kMostWork / contents.Cost()) return {};
  const auto [queries, keys] = PlaneOf(contents.type().shape);
  const std::vector<double> entries = contents.Floats();
  const auto plane_end = entries.begin() + queries * keys;
  if (!std::equal(plane_end, entries.end(), entries.begin())) return {};
  if (queries > 1 && keys > 1) {
    for (std::int64_t query = 1; query < queries; ++query) {
      const auto row = entries.begin() + query * keys;
      if (!std::equal(row + 1, row + keys, row - keys)) return {};
    }
    return {.is_diagonal = true};
  }
  const auto step_after = [](double a, double b) { return a == b ? 0 : b - a; };
  const double step = queries * keys > 1 ? step_after(entries[0], entries[1]) : 0;
  const auto is_uneven = [&](double a, double b) { return step_after(a, b) != step; };
  if (!std::isfinite(step) ||
      std::adjacent_find(entries.begin(), plane_end, is_uneven) != plane_end) {
    return {};
  }
  return {.is_linear = true, .by_query = queries > 1 ? step : 0, .by_key = keys > 1 ? step : 0};
}

}  // namespace tonnage::plugin
