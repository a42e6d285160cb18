#pragma once

#include "graph/op.hpp"

/// What a model may ask for. docs/models.md lists these, and the readers' own.
namespace tonnage::graph {

/// Of a tensor whose contents serve as a shape, a count or a setting.
inline constexpr std::int64_t kMaxHostElements = 1 << 24;
/// Bodies of If and Loop within one another.
inline constexpr int kMaxNesting = 32;
/// Of all loops in one inference.
inline constexpr std::int64_t kMaxIterations = 1'000'000;

/// Throws InvalidModel for too high a rank, a negative extent or too many elements.
void CheckType(const TensorType& type);

}  // namespace tonnage::graph
