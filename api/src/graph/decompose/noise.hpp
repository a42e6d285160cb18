#pragma once

#include "graph/functions.hpp"

namespace tonnage::graph {

/// Standard normal f32 samples that are a function of the seed and the position alone, and so are
/// the same in every inference.
Value NormalNoise(Builder& builder, const Shape& shape, std::uint32_t seed);
/// The same, strictly between 0 and 1.
Value UniformNoise(Builder& builder, const Shape& shape, std::uint32_t seed);

}  // namespace tonnage::graph
