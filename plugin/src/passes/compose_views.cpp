#include <algorithm>
#include <unordered_map>

#include "passes/passes.hpp"
#include "passes/projection.hpp"
#include "passes/rewriter.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;

/// Any run of reshapes and transposes, as: split the source's axes, permute them, merge them.
/// Only the merge can cost a copy.
class View {
 public:
  View(ValueId origin, Value source) : origin_(origin), source_(source), shape_(source.shape()) {
    const Shape strides = DenseStrides(shape_);
    for (int i = 0; i < shape_.size(); ++i) {
      if (shape_[i] != 1) factors_.push_back({shape_[i], strides[i]});
    }
  }

  /// The source, in the old graph.
  ValueId origin() const { return origin_; }
  const Shape& shape() const { return shape_; }
  bool IsPermuted() const { return !std::ranges::is_sorted(Order()); }
  bool KeepsRowsWhole() const {
    return IsPermuted() && factors_.back().stride == 1 && factors_.back().extent == shape_.back() &&
           shape_.back() == source_.shape().back();
  }

  View Reshaped(Shape shape) const {
    View view = *this;
    view.shape_ = std::move(shape);
    return view;
  }

  /// Nothing if an axis is no whole number of factors, as after reshaping [2, 3] to [3, 2].
  std::optional<View> Transposed(const Axes& order) const {
    std::vector<std::vector<Factor>> by_axis(shape_.size());
    std::vector<Factor> rest = factors_;
    for (int axis = static_cast<int>(shape_.size()) - 1; axis >= 0; --axis) {
      for (std::int64_t left = shape_[axis]; left > 1;) {
        Factor& last = rest.back();
        const std::int64_t taken = std::min(left, last.extent);
        if (std::max(left, last.extent) % taken != 0) return std::nullopt;
        by_axis[axis].insert(by_axis[axis].begin(), {taken, last.stride});
        left /= taken;
        last = {last.extent / taken, last.stride * taken};
        if (last.extent == 1) rest.pop_back();
      }
    }
    View view = Reshaped(Permute(shape_, order));
    view.factors_.clear();
    for (const int axis : order) {
      view.factors_.insert(view.factors_.end(), by_axis[axis].begin(), by_axis[axis].end());
    }
    return view.factors_.size() <= graph::kMaxRank ? std::optional(view) : std::nullopt;
  }

  /// `other`, which has as many rows as the source, with its rows moved as this view moves them.
  std::optional<View> MoveRowsOf(const View& other) const {
    Shape split = Split();
    Shape merged = shape_;
    split.back() = merged.back() = other.shape_.back();
    const auto moved = other.Reshaped(split).Transposed(Order());
    return moved ? std::optional(moved->Reshaped(merged)) : std::nullopt;
  }

  Value Build() const {
    if (!IsPermuted()) return Reshape(source_, shape_);
    return Reshape(Emit(ops::Transpose{Order()}, {Reshape(source_, Split())}), shape_);
  }

 private:
  struct Factor {
    std::int64_t extent, stride;  // the stride is row-major in the source
  };

  /// The place of each factor in the source.
  Axes Order() const {
    Axes by_stride = IdentityOrder(static_cast<int>(factors_.size()));
    std::ranges::sort(by_stride, std::greater(), [&](int i) { return factors_[i].stride; });
    return Inverse(by_stride);
  }

  Shape Split() const {
    Shape split;
    for (const int i : Inverse(Order())) split.push_back(factors_[i].extent);
    return split;
  }

  ValueId origin_;
  Value source_;
  Shape shape_;
  std::vector<Factor> factors_;
};

class Composer {
 public:
  Value operator()(Rewriter& rewriter, const Node& node) {
    const auto* transpose = node.op.As<ops::Transpose>();
    if (!transpose && !node.op.As<ops::Reshape>()) return {};
    const ValueId input = node.inputs[0];
    const ValueId output = node.outputs[0];
    const auto apply = [&](const View& view) {
      return transpose ? view.Transposed(transpose->order)
                       : view.Reshaped(rewriter.ShapeOf(output));
    };
    const View* before = Find(rewriter, input);
    const std::optional<View> view = before ? apply(*before) : std::nullopt;
    const View& result =
        views_.emplace(output, view ? *view : apply(View(input, rewriter[input])).value())
            .first->second;
    if (const Value product = MoveBeforeProduct(rewriter, result)) {
      views_.erase(output);
      return product;
    }
    return view ? view->Build() : Value();
  }

 private:
  /// A value with other readers is left alone, since each of them might copy it anew.
  const View* Find(const GraphIndex& index, ValueId value) const {
    const auto found = views_.find(value);
    return found != views_.end() && index.IsReadOnce(value) ? &found->second : nullptr;
  }

  /// PyTorch's attention shuffles the rows before its last projection, and back after it.
  Value MoveBeforeProduct(Rewriter& rewriter, const View& view) const {
    if (!view.KeepsRowsWhole() || !rewriter.IsReadOnce(view.origin())) return {};
    const auto projection = MatchProjection(rewriter, view.origin());
    if (!projection || !projection->product->op.As<ops::MatMul>()) return {};
    const View* rows = Find(rewriter, projection->product->inputs[0]);
    const auto moved = rows && rows->IsPermuted() ? view.MoveRowsOf(*rows) : std::nullopt;
    if (!moved) return {};
    const Value weights = rewriter[projection->product->inputs[1]];
    weights.builder().SetLayer(projection->product->layer);
    const Value product = graph::MatMul(moved->Build(), Reshape(weights, {-1, weights.dim(-1)}));
    return projection->bias ? product + Reshape(rewriter[*projection->bias], {-1}) : product;
  }

  std::unordered_map<ValueId, View> views_;
};

}  // namespace

graph::Graph ComposeViews(graph::Graph graph) {
  if (!HasAny<ops::Reshape, ops::Transpose>(graph)) return graph;
  return Rewriter::Run(std::move(graph), Composer());
}

}  // namespace tonnage::plugin
