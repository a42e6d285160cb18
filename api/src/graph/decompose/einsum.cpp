#include <algorithm>
#include <cctype>
#include <map>

#include "graph/check.hpp"
#include "graph/decompose/rearrange.hpp"

namespace tonnage::graph {
namespace {

// One character an axis. The axes under an ellipsis get control characters, counted from the right.
using Labels = std::string;

struct Term {
  Value value;
  Labels labels;

  bool Has(char label) const { return labels.find(label) != Labels::npos; }

  Shape Extents(const Labels& of) const {
    Shape extents;
    for (const char label : of) extents.push_back(value.dim(labels.find(label)));
    return extents;
  }

  Value Ordered(const Labels& order) const {
    Ints axes;
    for (const char label : order) axes.push_back(labels.find(label));
    return Transpose(value, axes);
  }
};

Labels EllipsisLabels(int count) {
  Labels labels;
  for (int i = count; i > 0; --i) labels += static_cast<char>(i);
  return labels;
}

Labels ParseLabels(std::string_view text, int ellipsis_axes) {
  const auto dots = text.find("...");
  Labels labels(text);
  if (dots != Labels::npos) labels.erase(dots, 3);
  Require(std::ranges::all_of(labels, [](unsigned char c) { return std::isalpha(c); }),
          "'{}' is not a term of an Einsum equation", text);
  if (dots != Labels::npos) labels.insert(dots, EllipsisLabels(ellipsis_axes));
  return labels;
}

// Takes the diagonal wherever a label repeats.
Term WithoutRepeats(Term term) {
  for (std::size_t second = 0; second < term.labels.size(); ++second) {
    const char label = term.labels[second];
    const std::size_t first = term.labels.find(label);
    if (first == second) continue;
    const std::int64_t extent = term.value.dim(first);
    Require(extent == term.value.dim(second), "The axes labelled '{}' differ in extent", label);
    const Value moved = MoveAxis(MoveAxis(term.value, second, -1), first, -1);
    Shape flat(moved.shape().begin(), moved.shape().end() - 1);
    flat.back() *= extent;
    std::erase_if(term.labels, [&, seen = 0](char c) mutable { return c == label && seen++ < 2; });
    const Value diagonal = Slice(Reshape(moved, flat), -1, 0, flat.back(), extent + 1);
    return WithoutRepeats({diagonal, term.labels + label});
  }
  return term;
}

Term SumAllBut(const Term& term, const Labels& needed) {
  Ints axes;
  Labels kept;
  for (std::size_t i = 0; i < term.labels.size(); ++i) {
    if (needed.find(term.labels[i]) == Labels::npos) {
      axes.push_back(i);
    } else {
      kept += term.labels[i];
    }
  }
  return {Reduce(Reduction::kSum, term.value, axes, false), kept};
}

Shape Joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The product of two terms, summed over the labels that are not `needed` afterwards.
Term Contract(Term a, Term b, const Labels& needed) {
  a = SumAllBut(a, needed + b.labels);
  b = SumAllBut(b, needed + a.labels);
  Labels batch, rows, inner, columns;
  for (const char label : a.labels) {
    (!b.Has(label) ? rows : needed.find(label) != Labels::npos ? batch : inner) += label;
  }
  for (const char label : b.labels) {
    if (!a.Has(label)) columns += label;
  }
  const Shape depth = BroadcastShapes(a.Extents(inner), b.Extents(inner));
  const Value left = Expand(a.Ordered(batch + rows + inner), depth);
  const Value right = Expand(b.Ordered(batch + inner + columns), Joined(depth, b.Extents(columns)));
  const std::int64_t m = ElementCount(a.Extents(rows));
  const std::int64_t k = ElementCount(depth);
  const std::int64_t n = ElementCount(b.Extents(columns));
  const Value product = MatMul(Reshape(left, Joined(a.Extents(batch), {m, k})),
                               Reshape(right, Joined(b.Extents(batch), {k, n})));
  const Shape outer = BroadcastShapes(a.Extents(batch), b.Extents(batch));
  return {Reshape(product, Joined(Joined(outer, a.Extents(rows)), b.Extents(columns))),
          batch + rows + columns};
}

// With no arrow, the result has the ellipsis and then the labels that occur once, in order.
Labels ImplicitResult(const Labels& all, int ellipsis_axes) {
  std::map<char, int> counts;
  for (const char label : all) ++counts[label];
  Labels result = EllipsisLabels(ellipsis_axes);
  for (const auto& [label, count] : counts) {
    if (count == 1 && std::isalpha(label)) result += label;
  }
  return result;
}

}  // namespace

Value Einsum(std::string_view equation, const std::vector<Value>& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const auto arrow = text.find("->");
  std::string_view inputs = std::string_view(text).substr(0, arrow);
  Require(std::ranges::count(inputs, ',') + 1 == std::ssize(operands),
          "The equation '{}' does not have {} operands", equation, operands.size());

  std::vector<Term> terms;
  Labels all;
  int ellipsis_axes = 0;
  for (const Value operand : operands) {
    const std::string_view spelled = inputs.substr(0, inputs.find(','));
    inputs.remove_prefix(std::min(spelled.size() + 1, inputs.size()));
    const int unnamed = operand.rank() - std::ssize(ParseLabels(spelled, 0));
    const Labels labels = ParseLabels(spelled, unnamed);
    Require(labels.size() == operand.rank(), "The term '{}' does not suit the shape {}", spelled,
            ToString(operand.shape()));
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    all += labels;
    terms.push_back(WithoutRepeats({operand, labels}));
  }
  const Labels result = arrow == Labels::npos ? ImplicitResult(all, ellipsis_axes)
                                              : ParseLabels(text.substr(arrow + 2), ellipsis_axes);

  Term product = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    Labels needed = result;
    for (std::size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    product = Contract(product, terms[i], needed);
  }
  product = SumAllBut(product, result);
  Require(std::ranges::is_permutation(product.labels, result),
          "The result of '{}' repeats a label, or has one that no operand has", equation);
  return product.Ordered(result);
}

}  // namespace tonnage::graph
