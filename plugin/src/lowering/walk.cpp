#include "lowering/walk.hpp"

#include <algorithm>

namespace tonnage::plugin {
namespace {

/// The elements that one work-item of a CPU handles.
constexpr std::int64_t kCpuRun = 1024;
constexpr std::int64_t kCpuTile = 32;

}  // namespace

void Walk::AddTo(KernelCall& call, const Lowering& lowering, int width) const {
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

bool NeedsWideIndices(const Tensor& tensor) {
  std::int64_t reach = 0;
  for (int i = 0; i < tensor.Rank(); ++i) reach += tensor.shape[i] * std::abs(tensor.strides[i]);
  return std::max(reach, tensor.Count()) > INT32_MAX / 2;
}

bool IsBetterSwapped(const Lowering& lowering, std::int64_t inner, std::int64_t outer) {
  return !lowering.GpuShaped() && inner <= 4 && outer >= 32;
}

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

}  // namespace tonnage::plugin
