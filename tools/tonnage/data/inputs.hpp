#pragma once

#include <string>
#include <vector>

#include "options.hpp"
#include "tonnage/blob.hpp"

namespace tonnage::cli {

/// For each input, the paths that -i gave it. An argument is NAME=PATH, NAME:PATH, or a bare path,
/// which goes to the first input that has none yet, or a list of them with commas.
std::vector<std::vector<std::string>> AssignFiles(const std::vector<TensorInfo>& inputs,
                                                  const std::vector<std::string>& arguments);

/// A .npy file or an image, in the input's type and checked against its shape.
Blob::Ptr ReadInput(const std::string& path, const TensorInfo& input, const ImageOptions& options);

/// A shape for made-up data: each extent at its bound, or as small as can be, but not 0, where it
/// has none. It tells the user when it had to guess.
Shape ChooseShape(const TensorInfo& input);

/// The same values on every run: floats in [0, 1), bytes in their whole range, and other integers
/// 0 or 1, which are valid as indices and as masks.
Blob::Ptr MakeNoise(const TensorInfo& input);

}  // namespace tonnage::cli
