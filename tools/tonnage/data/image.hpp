#pragma once

#include <string_view>

#include "options.hpp"
#include "tonnage/blob.hpp"

namespace tonnage::cli {

/// An image file as a tensor for `input`, whose shape tells the layout (NCHW, NHWC, CHW, HWC or
/// HW) and the channels. The image is resized if the input does not admit its size, and repeated
/// to fill the batch. Throws InvalidArgument.
Blob::Ptr DecodeImage(std::string_view contents, const TensorInfo& input,
                      const ImageOptions& options);

}  // namespace tonnage::cli
