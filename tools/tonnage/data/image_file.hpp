#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tonnage::cli {

/// Rows of interleaved channels, with values from 0 to 255.
struct Image {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t channels = 0;
  std::vector<float> pixels;
};

/// Converts to 1 to 4 channels, and turns a photograph upright. Throws InvalidArgument.
Image DecodeImageFile(std::string_view contents, int channels);

}  // namespace tonnage::cli
