#pragma once

#include "graph/constant.hpp"

namespace tonnage::ir {

/// A narrow float type, which is read as indices into a table of its values.
struct Palette {
  ElementType index_type;
  graph::Constant values;  ///< f32
};

/// Knows nf4, f4e2m1, f8e4m3, f8e5m2 and f8e8m0.
std::optional<Palette> FindPalette(std::string_view type_name);

}  // namespace tonnage::ir
