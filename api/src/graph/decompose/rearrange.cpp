#include "graph/decompose/rearrange.hpp"

#include "graph/check.hpp"

namespace tonnage::graph {
namespace {

// The view [n, blocks..., c, spatial...] or [n, c, blocks..., spatial...] of the deep tensor.
struct BlockView {
  Shape deep;
  Ints to_space;  // the order [n, c, spatial 0, block 0, spatial 1, block 1, ...]
};

BlockView ViewBlocks(const Shape& small, std::int64_t block, bool blocks_first) {
  const std::int64_t axes = std::ssize(small) - 2;
  BlockView view{small, {0, blocks_first ? axes + 1 : 1}};
  const std::int64_t first_block = blocks_first ? 1 : 2;
  view.deep.insert(view.deep.begin() + first_block, axes, block);
  for (std::int64_t i = 0; i < axes; ++i) {
    view.to_space.insert(view.to_space.end(), {axes + 2 + i, first_block + i});
  }
  return view;
}

void CheckBlocks(Value x, std::int64_t block) {
  Require(x.rank() >= 3 && block > 0, "Blocks of {} do not suit the shape {}", block,
          ToString(x.shape()));
}

}  // namespace

Value Tile(Value x, const Ints& repeats) {
  Require(repeats.size() == x.rank(), "There are {} repeats for {} axes", repeats.size(), x.rank());
  Shape view, expanded, result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    Require(repeats[axis] >= 0, "A repeat is negative");
    if (repeats[axis] != 1) {
      view.push_back(1);
      expanded.push_back(repeats[axis]);
    }
    if (x.dim(axis) != 1) {
      view.push_back(x.dim(axis));
      expanded.push_back(x.dim(axis));
    }
    result.push_back(CheckedMul(repeats[axis], x.dim(axis)));
  }
  return Reshape(Expand(Reshape(x, view), expanded), result);
}

std::vector<Value> Split(Value x, std::int64_t axis, const Ints& sizes) {
  std::vector<Value> parts;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    Require(size >= 0, "The size of a part is negative");
    parts.push_back(Slice(x, axis, start, CheckedAdd(start, size)));
    start += size;
  }
  Require(start == x.dim(axis), "The parts add up to {}, but the axis has {}", start, x.dim(axis));
  return parts;
}

Value Stack(const std::vector<Value>& parts, std::int64_t axis) {
  std::vector<Value> slices;
  slices.reserve(parts.size());
  for (const Value part : parts) slices.push_back(Unsqueeze(part, {axis}));
  return Concat(slices, axis);
}

Value Pick(Value x, std::int64_t axis, std::int64_t index) {
  return Squeeze(Slice(x, axis, index, index + 1), {axis});
}

Value DepthToSpace(Value x, std::int64_t block, bool blocks_first) {
  CheckBlocks(x, block);
  Shape small = x.shape();
  Shape result = x.shape();
  for (int axis = 2; axis < x.rank(); ++axis) {
    small[1] = result[1] = small[1] / block;
    result[axis] = CheckedMul(result[axis], block);
  }
  const BlockView view = ViewBlocks(small, block, blocks_first);
  return Reshape(Transpose(Reshape(x, view.deep), view.to_space), result);
}

Value SpaceToDepth(Value x, std::int64_t block, bool blocks_first) {
  CheckBlocks(x, block);
  Shape small = x.shape();
  for (int axis = 2; axis < x.rank(); ++axis) small[axis] /= block;
  const BlockView view = ViewBlocks(small, block, blocks_first);
  Shape spread;
  Ints to_depth(view.to_space.size());
  for (std::size_t i = 0; i < to_depth.size(); ++i) {
    spread.push_back(view.deep[view.to_space[i]]);
    to_depth[view.to_space[i]] = i;
  }
  for (int axis = 2; axis < x.rank(); ++axis) small[1] = CheckedMul(small[1], block);
  return Reshape(Transpose(Reshape(x, spread), to_depth), small);
}

}  // namespace tonnage::graph
