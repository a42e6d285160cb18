#include "data/image_file.hpp"

#include <fmt/core.h>
#include <stb/stb_image.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "tonnage/error.hpp"

namespace tonnage::cli {
namespace {

using namespace std::string_view_literals;

constexpr std::int64_t kMaxPixels = std::int64_t{1} << 27;

/// Feeds stb, which for most formats would make up the pixels that a truncated file lacks.
struct Source {
  static int Read(void* self, char* to, int size) {
    Source& source = *static_cast<Source*>(self);
    // Only a read that fills stb's own buffer, as the first does, may come up short.
    if (source.buffer_size == 0) source.buffer_size = size;
    const auto count = static_cast<int>(source.rest.copy(to, size));
    source.ran_out |= count < (size == source.buffer_size ? 1 : size);
    source.rest.remove_prefix(count);
    return count;
  }
  static void Skip(void* self, int count) {
    std::string_view& rest = static_cast<Source*>(self)->rest;
    rest.remove_prefix(std::min<std::size_t>(count, rest.size()));
  }
  static int AtEnd(void* self) { return static_cast<Source*>(self)->rest.empty() ? 1 : 0; }

  static constexpr stbi_io_callbacks kCallbacks = {Read, Skip, AtEnd};

  std::string_view rest;
  int buffer_size = 0;
  bool ran_out = false;
};

/// 0 if it lies beyond the end.
std::size_t NumberAt(std::string_view bytes, std::size_t at, std::size_t size, bool big_endian) {
  std::size_t number = 0;
  for (std::size_t i = 0; i < size && at + size <= bytes.size(); ++i) {
    number = number << 8 | static_cast<unsigned char>(bytes[at + (big_endian ? i : size - 1 - i)]);
  }
  return number;
}

/// Empty unless this is a JPEG file with an Exif segment.
std::string_view FindExif(std::string_view file) {
  if (!file.starts_with("\xFF\xD8")) return {};
  constexpr std::string_view kSignature = "Exif\0\0"sv;
  for (std::size_t at = 2; at + 4 < file.size() && file[at] == '\xFF';) {
    const std::size_t length = NumberAt(file, at + 2, 2, true);
    const std::string_view segment = file.substr(at + 4, length - 2);
    if (segment.starts_with(kSignature)) return segment.substr(kSignature.size());
    at += 2 + length;
  }
  return {};
}

/// Exif's code for how the camera was held: 1 is upright, and 2 to 8 are turns and mirror images.
std::size_t FindOrientation(std::string_view exif) {
  constexpr std::size_t kOrientationTag = 0x0112;
  constexpr std::size_t kEntrySize = 12;
  const auto number = [&](std::size_t at, std::size_t size) {
    return NumberAt(exif, at, size, exif.starts_with("MM"));
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + i * kEntrySize;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, 2);
  }
  return 1;
}

Image Upright(Image stored, std::size_t orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation != 2 && orientation != 5 && orientation != 8;
  Image image = stored;
  if (transposed) std::swap(image.height, image.width);
  for (std::int64_t y = 0; y < stored.height; ++y) {
    for (std::int64_t x = 0; x < stored.width; ++x) {
      const std::int64_t row = from_bottom ? stored.height - 1 - y : y;
      const std::int64_t column = from_right ? stored.width - 1 - x : x;
      const std::int64_t place = transposed ? x * image.width + y : y * image.width + x;
      std::copy_n(&stored.pixels[(row * stored.width + column) * image.channels], image.channels,
                  &image.pixels[place * image.channels]);
    }
  }
  return image;
}

[[noreturn]] void RejectFormat(const char* reason) {
  throw InvalidArgument(fmt::format(
      "it is neither a .npy file nor a whole PNG, JPEG, BMP, GIF or PNM image ({}). Copy it "
      "again, or convert it to one of those.",
      reason != nullptr ? reason : "no reason given"));
}

/// stb has more formats, one of which takes nearly any bytes, and it allocates what a header says.
void CheckHeader(std::string_view contents) {
  const auto starts = [&](std::string_view signature) { return contents.starts_with(signature); };
  constexpr std::array kSignatures = {"\x89PNG", "\xFF\xD8", "BM", "GIF8", "P5", "P6"};
  if (std::ranges::none_of(kSignatures, starts)) RejectFormat("unknown image type");
  Source source{contents};
  int width = 0;
  int height = 0;
  if (!stbi_info_from_callbacks(&Source::kCallbacks, &source, &width, &height, nullptr)) {
    RejectFormat("its header is damaged");
  }
  // A BMP whose rows run from the top states a negative height.
  const std::int64_t pixels = std::abs(std::int64_t{width} * height);
  if (pixels == 0 || pixels > kMaxPixels) {
    throw InvalidArgument(
        fmt::format("the image has {} pixels, and must have from 1 to {}.", pixels, kMaxPixels));
  }
}

}  // namespace

Image DecodeImageFile(std::string_view contents, int channels) {
  CheckHeader(contents);
  Source probe{contents};
  if (contents.starts_with('P') && stbi_is_16_bit_from_callbacks(&Source::kCallbacks, &probe)) {
    // Releases of stb disagree on its byte order.
    throw InvalidArgument("it is a 16-bit PNM image. Save it as PNG or .npy.");
  }
  Source source{contents};
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  const std::unique_ptr<stbi_us, decltype(&stbi_image_free)> pixels(
      stbi_load_16_from_callbacks(&Source::kCallbacks, &source, &width, &height, &stored_channels,
                                  channels),
      stbi_image_free);
  if (!pixels) RejectFormat(stbi_failure_reason());
  if (source.ran_out) throw InvalidArgument("the image is truncated. Copy it again.");

  Image image{height, width, channels, std::vector<float>(std::int64_t{height} * width * channels)};
  std::transform(pixels.get(), pixels.get() + image.pixels.size(), image.pixels.begin(),
                 [](stbi_us value) { return value / 257.0F; });
  return Upright(std::move(image), FindOrientation(FindExif(contents)));
}

}  // namespace tonnage::cli
