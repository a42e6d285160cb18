#pragma once

#include "graph/functions.hpp"

namespace tonnage::graph {

Value Tile(Value x, const Ints& repeats);
std::vector<Value> Split(Value x, std::int64_t axis, const Ints& sizes);
/// Joins values of one shape along a new axis.
Value Stack(const std::vector<Value>& parts, std::int64_t axis);
/// x[..., index, ...], without the axis.
Value Pick(Value x, std::int64_t axis, std::int64_t index);

/// On [n, c, spatial...]. With `blocks_first`, which is ONNX's DCR, the position in the block is
/// the outer part of the channel.
Value DepthToSpace(Value x, std::int64_t block, bool blocks_first);
Value SpaceToDepth(Value x, std::int64_t block, bool blocks_first);

/// NumPy's einsum, as transposes and matrix products from left to right.
Value Einsum(std::string_view equation, const std::vector<Value>& operands);

}  // namespace tonnage::graph
