#pragma once

#include <functional>

#include "base/mapped_file.hpp"
#include "graph/model.hpp"

namespace tonnage::ir {

/// Is called at most once, and only if the model has weights.
using OpenWeights = std::function<MappedFile()>;

/// Reads OpenVINO IR, versions 10 and 11, leaving the weights in their file. Throws
/// InvalidArgument, or one of its kinds.
graph::Model ReadIr(const MappedFile& xml, const OpenWeights& open_weights);

}  // namespace tonnage::ir
