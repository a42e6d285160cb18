#pragma once

#include <vector>

#include "options.hpp"
#include "tonnage/blob.hpp"

namespace tonnage::cli {

/// A Blob for each input of a model.
using Sample = std::vector<Blob::Ptr>;

/// What a benchmark feeds in turn: the files of -i, and noise in the shapes of -data_shape for
/// the inputs that have none. There is at least one sample.
std::vector<Sample> MakeSamples(const std::vector<TensorInfo>& inputs, const Options& options);

}  // namespace tonnage::cli
