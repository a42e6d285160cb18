#include "data/image.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "data/elements.hpp"
#include "data/image_file.hpp"
#include "terminal.hpp"
#include "tonnage/error.hpp"

namespace tonnage::cli {
namespace {

/// Where an input keeps an image's axes. -1 for a channel axis that it lacks.
struct Axes {
  int channel;
  int row;
  int column;
};

Axes FindAxes(const PartialShape& shape) {
  const int rank = static_cast<int>(shape.size());
  const auto counts_channels = [&](int axis) {
    const std::int64_t extent = shape[axis].min;
    return shape[axis].IsStatic() && (extent == 1 || extent == 3 || extent == 4);
  };
  if (rank == 2) return {-1, 0, 1};
  if (rank == 3 || rank == 4) {
    const Axes planar{rank - 3, rank - 2, rank - 1};
    if (counts_channels(rank - 3)) return planar;
    if (counts_channels(rank - 1)) return {rank - 1, rank - 3, rank - 2};
    if (!shape[rank - 3].IsStatic()) return planar;
  }
  throw InvalidArgument(fmt::format(
      "the shape {} is not an image's, with 1, 3 or 4 channels first or last. Give a .npy file.",
      ToString(shape)));
}

/// Resamples the rows and transposes, so two calls resize both axes. The filter is a triangle that
/// widens when shrinking, as in Pillow's bilinear mode.
Image ResampleRowsAndTranspose(const Image& in, std::int64_t width) {
  Image out{width, in.height, in.channels, std::vector<float>(width * in.height * in.channels)};
  const double step = static_cast<double>(in.width) / width;
  const double reach = std::max(step, 1.0);
  for (std::int64_t x = 0; x < width; ++x) {
    const double centre = (x + 0.5) * step;
    const std::int64_t first = std::max<std::int64_t>(0, std::llround(centre - reach));
    const std::int64_t end = std::min<std::int64_t>(in.width, std::llround(centre + reach));
    const auto weight = [&](std::int64_t at) { return 1 - std::abs(at + 0.5 - centre) / reach; };
    double total = 0;
    for (std::int64_t at = first; at < end; ++at) total += weight(at);
    for (std::int64_t at = first; at < end; ++at) {
      const auto share = static_cast<float>(weight(at) / total);
      for (std::int64_t y = 0; y < in.height; ++y) {
        for (std::int64_t c = 0; c < in.channels; ++c) {
          out.pixels[(x * in.height + y) * in.channels + c] +=
              share * in.pixels[(y * in.width + at) * in.channels + c];
        }
      }
    }
  }
  return out;
}

double ForChannel(const std::vector<double>& values, std::int64_t channel, double otherwise) {
  return values.empty() ? otherwise : values[values.size() == 1 ? 0 : channel];
}

void Normalise(Image& image, const ImageOptions& options) {
  for (const std::size_t count : {options.mean.size(), options.scale.size()}) {
    if (count > 1 && count != image.channels) {
      throw InvalidArgument(
          fmt::format("--mean and --scale take one value, or one a channel: {}.", image.channels));
    }
  }
  for (std::size_t at = 0; at < image.pixels.size(); at += image.channels) {
    float* pixel = &image.pixels[at];
    for (std::int64_t c = 0; c < image.channels; ++c) {
      pixel[c] = (pixel[c] - ForChannel(options.mean, c, 0)) / ForChannel(options.scale, c, 1);
    }
    if (options.bgr && image.channels >= 3) std::swap(pixel[0], pixel[2]);
  }
}

}  // namespace

Blob::Ptr DecodeImage(std::string_view contents, const TensorInfo& input,
                      const ImageOptions& options) {
  const PartialShape bounds = input.rank_known ? input.shape : PartialShape(4);
  const Axes axes = FindAxes(bounds);
  const auto nearest = [&](int axis, std::int64_t extent) {
    return std::clamp(extent, bounds[axis].min, bounds[axis].max);
  };
  const std::int64_t channels = axes.channel < 0 ? 1 : nearest(axes.channel, 3);
  Image image =
      DecodeImageFile(contents, static_cast<int>(std::clamp<std::int64_t>(channels, 1, 4)));

  Shape shape(bounds.size(), nearest(0, 1));
  if (axes.channel >= 0) shape[axes.channel] = image.channels;
  const std::int64_t height = shape[axes.row] = nearest(axes.row, image.height);
  const std::int64_t width = shape[axes.column] = nearest(axes.column, image.width);
  Blob::Ptr blob = Blob::Create(input.element_type, shape);
  if (height != image.height || width != image.width) {
    Note(fmt::format("resizing the image for '{}' from {}x{} to {}x{}", input.name, image.width,
                     image.height, width, height));
    image = ResampleRowsAndTranspose(ResampleRowsAndTranspose(image, width), height);
  }
  Normalise(image, options);

  const std::size_t area = height * width;
  for (std::size_t i = 0; i < blob->size(); ++i) {
    const std::size_t at = i % image.pixels.size();
    const std::size_t planar = at % area * image.channels + at / area;
    SetElement(*blob, i, image.pixels[axes.channel < axes.row ? planar : at]);
  }
  return blob;
}

}  // namespace tonnage::cli
