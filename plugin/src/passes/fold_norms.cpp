#include <algorithm>

#include "passes/graph_index.hpp"
#include "passes/magnitudes.hpp"
#include "passes/matrices.hpp"
#include "passes/normed_weights.hpp"
#include "passes/passes.hpp"
#include "passes/product_ops.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using graph::Constant;
using Role = Fused::Role;

/// The op of a product, which gains an epilogue that does nothing if it has none.
Fused AsFused(const graph::Graph& graph, const Node& node) {
  if (const auto* fused = node.op.As<Fused>()) return *fused;
  const graph::TensorType& type = graph.values[node.outputs[0]].type;
  return {.head = node.op, .epilogue = Expression::Identity(type.type), .result = type};
}

/// Has the expression read function(operand, other) wherever it read that operand.
void Precede(Expression& expression, int operand, Function function, int other) {
  auto& terms = expression.terms;
  const auto at = static_cast<int>(std::ranges::find(terms, operand, &Expression::Term::operand) -
                                   terms.begin());
  for (Expression::Term& term : terms) {
    for (int& argument : term.arguments) argument += argument >= at ? 2 : 0;
  }
  const ElementType type = terms[at].type;
  terms.insert(terms.begin() + at + 1,
               {{.type = type, .operand = other},
                {.type = type, .function = function, .arguments = {at, at + 1}}});
}

/// The operand that is added to the head's result before anything else reads that, if it is a
/// column and has no other use.
std::optional<int> BiasOf(const Fused& fused) {
  const auto& terms = fused.epilogue.terms;
  const auto uses = [&](int index) {
    return std::ranges::count_if(
        terms, [&](const auto& term) { return std::ranges::count(term.arguments, index); });
  };
  for (const Expression::Term& term : terms) {
    if (term.operand >= 0 || term.function != Function::kAdd) continue;
    const auto [head, other] = std::minmax(term.arguments[0], term.arguments[1]);
    const int operand = terms[other].operand;
    if (terms[head].operand == 0 && operand > 0 && fused.roles[operand - 1] == Role::kColumn &&
        uses(head) == 1 && uses(other) == 1) {
      return operand;
    }
  }
  return std::nullopt;
}

class NormFolder {
 public:
  NormFolder(const graph::Graph& graph, Holdings& holdings, const CompileOptions& options)
      : index_(graph), result_(graph), holdings_(holdings), options_(options) {}

  graph::Graph Run() && {
    for (const Node& node : index_.graph().nodes) Fold(node);
    return std::move(result_);
  }

 private:
  /// A product that reads the norm's result, as its rows or as its residual.
  struct Reader {
    const Node* node;
    bool is_of_residual;
  };
  static constexpr int kHeadInputs = 2;

  Node& Now(const Node& node) { return result_.nodes[index_.PositionOf(&node)]; }

  ValueId Add(graph::TensorType type, std::optional<Constant> constant = std::nullopt) {
    holdings_.push_back({type.type});
    result_.values.push_back({std::move(type), std::move(constant)});
    return static_cast<ValueId>(result_.values.size() - 1);
  }
  ValueId Add(const Constant& constant) { return Add(constant.type(), constant); }

  /// Whether the node is a product of floats that the tiled kernels run, on constant weights.
  bool IsTiledProduct(const Node& node) const {
    constexpr std::int64_t kMostElements = 1 << 30;
    const auto* fused = node.op.As<Fused>();
    if (!(fused ? fused->head : node.op).As<ops::MatMul>() || !index_.IsFixed(node.inputs[1]))
      return false;
    const graph::TensorType& weights = index_.Info(node.inputs[1]).type;
    const std::int64_t k = weights.shape.end()[-2], n = weights.shape.back();
    if (!IsF32OrF16(weights.type) || k <= kMostCoordinates || n == 0 || weights.Count() != k * n)
      return false;
    const std::int64_t rows = index_.Info(node.inputs[0]).type.Count() / k;
    return rows > kMostRowsOnFloats && std::max({rows * k, rows * n, k * n}) < kMostElements;
  }

  /// Whether the node only moves whole rows.
  bool KeepsRows(const Node& node) const {
    if (const auto* transpose = node.op.As<ops::Transpose>()) {
      return transpose->order.back() + 1 == std::ssize(transpose->order);
    }
    return node.op.As<ops::Reshape>() && !index_.ShapeOf(node.inputs[0]).empty() &&
           index_.ShapeOf(node.inputs[0]).back() == index_.ShapeOf(node.outputs[0]).back();
  }

  /// Nothing unless the norm's epilogue only scales by columns and then shifts by them.
  std::optional<NormAffine> AffineOf(const Node& norm, std::int64_t length) const {
    const auto* fused = norm.op.As<Fused>();
    NormAffine affine;
    if (!fused) return affine;
    const auto& terms = fused->epilogue.terms;
    int last = 0;
    for (int i = 0; i < terms.size(); ++i) {
      const Expression::Term& term = terms[i];
      if (term.operand >= 0) continue;
      const bool scales = term.function == Function::kMul && !affine.scale;
      if (affine.shift || (!scales && term.function != Function::kAdd)) return std::nullopt;
      const int side = term.arguments[0] == last ? 0 : 1;
      const int operand = terms[term.arguments[1 - side]].operand;
      if (term.arguments[side] != last || operand < 1 ||
          fused->roles[operand - 1] == Role::kResidual) {
        return std::nullopt;
      }
      std::vector<double> values = index_.Info(norm.inputs[operand]).constant.value().Floats();
      values.resize(length, values.front());
      (scales ? affine.scale : affine.shift) =
          Constant::FromFloats({ElementType::f32, {length}}, values);
      last = i;
    }
    return affine;
  }

  /// Whether other weights may take the place of these, and 16 bits can hold them scaled.
  bool CanRewrite(ValueId weights, const NormAffine& affine) const {
    constexpr int kMostCost = 8;
    const Constant& constant = *index_.Info(weights).constant;
    const auto shares_them = [&](const Node& node) {
      const auto* lookup = node.op.As<Lookup>();
      return lookup && lookup->is_tied &&
             index_.Info(node.inputs[0]).type.Count() == constant.type().Count();
    };
    return constant.Cost() <= kMostCost &&
           std::ranges::none_of(index_.graph().nodes, shares_them) &&
           (!affine.scale || options_.precision != ElementType::f16 ||
            StaysNormal(constant, *affine.scale));
  }

  /// False if anything reads the value that cannot apply the norm itself.
  bool FindReaders(ValueId value, const NormAffine& affine, std::vector<Reader>& readers) {
    if (index_.IsOutput(value) || holdings_[value].type != options_.precision) return false;
    return std::ranges::all_of(index_.Readers(value), [&](const Node* node) {
      if (KeepsRows(*node)) return FindReaders(node->outputs[0], affine, readers);
      if (!IsTiledProduct(*node) || std::ranges::count(readers, node, &Reader::node)) return false;
      const Fused fused = AsFused(result_, Now(*node));
      const bool is_of_residual = node->inputs[0] != value;
      const int more_columns = is_of_residual ? affine.scale.has_value() + affine.shift.has_value()
                                              : affine.shift && !BiasOf(fused);
      readers.push_back({node, is_of_residual});
      return !fused.norm &&
             std::ranges::count(fused.roles, Role::kColumn) + more_columns <=
                 Fused::kMaxColumnVectors &&
             (is_of_residual ? holdings_[node->outputs[0]].type == options_.precision
                             : CanRewrite(node->inputs[1], affine));
    });
  }

  void Fold(const Node& norm) {
    // The sums of longer rows are too coarse to tell a constant row.
    constexpr std::int64_t kLongestRow = 8192;
    const std::int64_t longest = options_.TunedOr("products.normed_length", kLongestRow);
    const auto* op = HeadOf(norm.op).As<ops::Normalize>();
    if (!op) return;
    const auto* fused = norm.op.As<Fused>();
    const graph::TensorType& type = index_.Info(norm.inputs[0]).type;
    const std::int64_t length = type.shape.back();
    if (op->first_axis + 1 != type.Rank() || length % FoldedNorm::kRun != 0 || length > longest ||
        norm.inputs.size() != 1 + (fused ? fused->roles.size() : 0)) {
      return;
    }
    const Node* maker = index_.Producer(norm.inputs[0]);
    while (maker && KeepsRows(*maker)) maker = index_.Producer(maker->inputs[0]);
    if (!maker || !IsTiledProduct(*maker) || index_.IsOutput(maker->outputs[0]) ||
        holdings_[maker->outputs[0]].type != options_.precision) {
      return;
    }
    const std::optional<NormAffine> affine = AffineOf(norm, length);
    std::vector<Reader> readers;
    if (!affine || !FindReaders(norm.outputs[0], *affine, readers)) return;

    Node& now = Now(*maker);
    if (now.outputs.size() == 1) {
      Fused giver = AsFused(result_, now);
      giver.moments = {ElementType::f32,
                       {RoundUp(type.Count() / length, 16), length / FoldedNorm::kRun, 2}};
      now.outputs.push_back(Add(*giver.moments));
      now.op = std::move(giver);
    }
    for (const Reader& reader : readers) {
      Apply({op->epsilon, op->centre, reader.is_of_residual}, *affine, now.outputs,
            Now(*reader.node));
    }
    Now(norm) = {
        ops::Reshape{index_.ShapeOf(norm.outputs[0])}, {norm.inputs[0]}, norm.outputs, norm.layer};
  }

  /// `source` are the outputs of the product that made the rows: they, and their moments.
  void Apply(const FoldedNorm& norm, const NormAffine& affine, const std::vector<ValueId>& source,
             Node& node) {
    Fused fused = AsFused(result_, node);
    const auto precede = [&](int operand, Function function, const Constant& column) {
      fused.roles.push_back(Role::kColumn);
      node.inputs.push_back(Add(column));
      Precede(fused.epilogue, operand, function, static_cast<int>(fused.roles.size()));
    };
    if (norm.is_of_residual) {
      const auto residual = static_cast<int>(std::ranges::find(fused.roles, Role::kResidual) -
                                             fused.roles.begin() + 1);
      if (affine.shift) precede(residual, Function::kAdd, *affine.shift);
      if (affine.scale) precede(residual, Function::kMul, *affine.scale);
    } else {
      const auto [weights, shift] =
          FoldIntoWeights(*index_.Info(node.inputs[1]).constant, affine, norm.centre);
      node.inputs[1] = Add(weights);
      if (const std::optional<int> operand = BiasOf(fused); shift && operand) {
        ValueId& bias = node.inputs[kHeadInputs + *operand - 1];
        const Constant own =
            Constant::FromFloats(shift->type(), index_.Info(bias).constant.value().Floats());
        bias = Add(Constant::Apply(ops::Elementwise{Function::kAdd}, {own, *shift}).value());
      } else if (shift) {
        precede(0, Function::kAdd, *shift);
      }
    }
    fused.norm = norm;
    fused.roles.insert(fused.roles.end(), source.size(), Role::kMoments);
    node.inputs.insert(node.inputs.end(), source.begin(), source.end());
    node.op = std::move(fused);
  }

  const GraphIndex index_;
  graph::Graph result_;
  Holdings& holdings_;
  const CompileOptions& options_;
};

}  // namespace

graph::Graph FoldNorms(graph::Graph graph, Holdings* holdings, const runtime::DeviceInfo& device,
                       const CompileOptions& options) {
  constexpr int kGroupOfAnyTile = 128;
  const auto is_norm = [](const Node& node) {
    return HeadOf(node.op).As<ops::Normalize>() != nullptr;
  };
  // Folding depends on the shapes and changes the weights, which all shapes must share. In f32, a
  // variance from sums would lose digits that the rows still have.
  if (options.dynamic || !IsHalf(options.precision) || !IsGpuShaped(device, options) ||
      device.max_work_group_size < kGroupOfAnyTile ||
      std::ranges::count(options.forced_kernels, "reference") ||
      std::ranges::none_of(graph.nodes, is_norm)) {
    return graph;
  }
  return NormFolder(graph, *holdings, options).Run();
}

}  // namespace tonnage::plugin
