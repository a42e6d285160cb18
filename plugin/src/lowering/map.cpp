#include "lowering/map.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tonnage::plugin {
namespace {

/// The elements that one work-item of a CPU handles.
constexpr std::int64_t kCpuRun = 1024;
constexpr std::int64_t kCpuTile = 32;
constexpr int kShortExpression = 6;

/// A walk over tensors of one shape, innermost axis first: see walk.cl.
struct Walk {
  /// Shares the walk out, and adds the defines and the arguments of WALK_PARAMETERS.
  void AddTo(KernelCall& call, const Lowering& lowering, int width) const {
    const std::int64_t rows = extents.size() > 1 ? extents[1] : 1;
    std::int64_t run = width;
    std::int64_t row_run = 1;
    if (!lowering.GpuShaped()) {
      run = RoundUp(std::min(extents[0], transposes ? kCpuTile : kCpuRun), width);
      row_run = std::min(rows, CeilDiv(kCpuRun, run));
    }
    Shape parts = extents;
    parts[0] = CeilDiv(extents[0], run);
    if (parts.size() > 1) parts[1] = CeilDiv(rows, row_run);
    const std::int64_t items = ElementCount(parts);
    parts.resize(Rank(), 1);
    Shape all_extents = extents;
    all_extents.resize(Rank(), 1);

    call.Include("walk.cl")
        .Define("WIDTH", width)
        .Define("RANK", Rank())
        .Define("INDEX", wide ? "long" : "int")
        .Define("ONE_STEP", lowering.GpuShaped());
    AddAxes(call, all_extents);
    AddAxes(call, parts);
    call.Int(run).Int(row_run).Long(items).Items(items);
  }

  void AddAxes(KernelCall& call, const Shape& values) const {
    wide ? call.Longs(values, Rank()) : call.Ints(values, Rank());
  }

  int Rank() const { return extents.size() <= 4 ? 4 : graph::kMaxRank; }

  Shape extents;
  bool wide = false;        ///< whether indices need 64 bits
  bool transposes = false;  ///< whether the two inner axes are each contiguous in some tensor
};

bool NeedsWideIndices(const Tensor& tensor) {
  std::int64_t reach = 0;
  for (int i = 0; i < tensor.Rank(); ++i) reach += tensor.shape[i] * std::abs(tensor.strides[i]);
  return std::max(reach, tensor.Count()) > INT32_MAX / 2;
}

/// On a CPU the inner loop should be long, which one over the colours of a pixel is not.
bool IsBetterSwapped(const Lowering& lowering, std::int64_t inner, std::int64_t outer) {
  return !lowering.GpuShaped() && inner <= 4 && outer >= 32;
}

/// Follows the memory of the last tensor, merging the axes that are contiguous in all of them.
Walk MergeAxes(const std::vector<Tensor>& tensors, std::vector<Shape>& strides) {
  Walk walk = {.wide = std::ranges::any_of(tensors, NeedsWideIndices)};
  strides.assign(tensors.size(), {});
  Axes order = tensors.back().MemoryOrder();
  std::ranges::reverse(order);
  for (const int axis : order) {
    const std::int64_t extent = tensors.back().shape[axis];
    if (extent == 1) continue;
    bool contiguous = !walk.extents.empty();
    for (int t = 0; contiguous && t < tensors.size(); ++t) {
      contiguous = tensors[t].strides[axis] == strides[t].back() * walk.extents.back();
    }
    if (contiguous) {
      walk.extents.back() *= extent;
      continue;
    }
    walk.extents.push_back(extent);
    for (int t = 0; t < tensors.size(); ++t) strides[t].push_back(tensors[t].strides[axis]);
  }
  if (walk.extents.empty()) {
    walk.extents = {1};
    strides.assign(tensors.size(), {0});
  }
  return walk;
}

/// Makes the walk take a transposition in tiles, and its inner loop long. Says whether that loop
/// then has gaps.
bool ArrangeForCpu(const Lowering& lowering, Walk& walk, std::vector<Shape>& strides) {
  const auto swap_axes = [&](std::size_t a, std::size_t b) {
    std::swap(walk.extents[a], walk.extents[b]);
    for (Shape& own : strides) std::swap(own[a], own[b]);
  };
  for (const Shape& own : strides) {
    const std::size_t contiguous = std::ranges::find(own, 1) - own.begin();
    if (walk.transposes || std::abs(own[0]) <= 1 || contiguous == own.size()) continue;
    swap_axes(1, contiguous);
    walk.transposes = true;
  }
  if (walk.extents.size() > 1 && !lowering.options().dynamic &&
      IsBetterSwapped(lowering, walk.extents[0], walk.extents[1])) {
    swap_axes(0, 1);
    walk.transposes = false;
  }
  return std::ranges::any_of(strides, [](const Shape& own) { return std::abs(own[0]) > 1; });
}

int MapWidth(const Lowering& lowering, const Walk& walk, const std::vector<Tensor>& tensors,
             const std::vector<Shape>& strides) {
  if (!lowering.GpuShaped()) {
    const int width = lowering.VectorWidth({});
    return walk.extents[0] * 2 < width && !lowering.options().dynamic ? 1 : width;
  }
  const int width = tensors.back().type == ElementType::f16 ? 8 : 4;
  const auto aligned = [&](std::int64_t elements) { return elements % width == 0; };
  for (int t = 0; t < tensors.size(); ++t) {
    if (strides[t][0] != 1) continue;
    if (!aligned(tensors[t].offset)) return 1;
    if (!std::all_of(strides[t].begin() + 1, strides[t].end(), aligned)) return 1;
  }
  return aligned(walk.extents[0]) ? width : 1;
}

bool IsScalarConstant(const Tensor& tensor) {
  return tensor.constant && tensor.constant->type().Count() == 1;
}

/// Passes a constant by value, and gives the type of the parameter.
std::string_view AddScalar(KernelCall& call, const graph::Constant& constant) {
  if (constant.type().type == ElementType::f64) {
    const double value = constant.Floats().front();
    call.Raw(&value, sizeof value);
    return "double";
  }
  if (IsFloat(constant.type().type)) {
    call.Float(constant.Floats().front());
    return "float";
  }
  call.Long(constant.Ints().front());
  return "long";
}

}  // namespace

void LaunchMap(Lowering& lowering, const Expression& expression,
               const std::vector<Tensor>& operands, const Tensor& out, bool saturate) {
  if (out.Count() == 0) return;
  KernelCall call("map.cl", "map");
  std::vector<Tensor> tensors;
  std::vector<std::string> names;
  std::string scalar_parameters;
  for (const Tensor& operand : operands) {
    if (IsScalarConstant(operand)) {
      names.push_back(fmt::format("scalar{}", names.size()));
      scalar_parameters += fmt::format("{} {}, ", AddScalar(call, *operand.constant), names.back());
    } else {
      names.push_back(fmt::format("in{}_value", tensors.size()));
      tensors.push_back(operand.BroadcastTo(out.shape));
    }
  }
  tensors.push_back(out);

  std::vector<Shape> strides;
  Walk walk = MergeAxes(tensors, strides);
  const bool has_gaps = !lowering.GpuShaped() && ArrangeForCpu(lowering, walk, strides);
  // Gathering lanes costs more than a short expression gains from vectors.
  const bool is_scalar = has_gaps && expression.terms.size() <= kShortExpression;
  std::string inputs;
  for (int t = 0; t < tensors.size(); ++t) {
    const bool is_output = t + 1 == tensors.size();
    const std::string name = is_output ? "out" : fmt::format("in{}", t);
    if (!is_output) inputs += fmt::format("X({}) ", name);
    walk.AddAxes(call.Buffer(name, tensors[t]), strides[t]);
  }
  const bool is_real = expression.IsReal() && IsF32OrF16(out.type);
  const int width = is_real && !is_scalar ? MapWidth(lowering, walk, tensors, strides) : 1;
  walk.AddTo(call.Include("math.cl"), lowering, width);
  for (const auto& term : expression.terms) {
    if (term.type == ElementType::f64) call.Define("USES_F64", 1);
  }
  call.Define("SCALAR_PARAMETERS", scalar_parameters)
      .Define("FOR_INPUTS(X)", inputs)
      .Define("EXPRESSION", expression.Code(names, is_real))
      .Define("SATURATE", saturate)
      .Label(expression.terms.size() == 1 ? "copy" : "map");
  lowering.Launch(call);
}

void LaunchPad(Lowering& lowering, const Tensor& from, const Tensor& out, const Shape& before,
               graph::ops::PadMode mode, const std::optional<Tensor>& fill) {
  if (out.Count() == 0) return;
  const bool swaps =
      out.Rank() > 1 && IsBetterSwapped(lowering, out.shape.back(), out.shape[out.Rank() - 2]);
  const auto reversed = [&](const Shape& values) {
    Shape result(values.rbegin(), values.rend());
    if (swaps) std::swap(result[0], result[1]);
    return result;
  };
  const Walk walk = {reversed(out.shape), NeedsWideIndices(from) || NeedsWideIndices(out)};
  // The lanes are loaded one by one, so a vector pays only for a GPU's stores.
  int width = 1;
  if (lowering.GpuShaped() && IsF32OrF16(from.type) && IsF32OrF16(out.type)) {
    width = std::max(lowering.VectorWidth({out}), out.shape.back() % 4 == 0 ? 4 : 1);
  }
  Shape from_extents = reversed(from.shape);
  from_extents.resize(walk.Rank(), 1);

  KernelCall call("pad.cl", "pad");
  call.Define("MODE", static_cast<int>(mode))
      .Define("HAS_FILL", fill.has_value())
      .Buffer("fill", fill.value_or(out))
      .Buffer("in", from);
  walk.AddAxes(call, from_extents);
  walk.AddAxes(call, reversed(from.strides));
  walk.AddAxes(call, reversed(before));
  walk.AddAxes(call.Buffer("out", out), reversed(out.strides));
  walk.AddTo(call, lowering, width);
  lowering.Launch(call);
}

}  // namespace tonnage::plugin
