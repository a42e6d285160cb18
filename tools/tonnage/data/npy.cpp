#include "data/npy.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>

#include "data/elements.hpp"
#include "files.hpp"
#include "tonnage/error.hpp"

namespace tonnage::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::pair<std::string_view, ElementType> kTypes[] = {
    {"b1", ElementType::boolean}, {"i1", ElementType::i8},  {"u1", ElementType::u8},
    {"i2", ElementType::i16},     {"u2", ElementType::u16}, {"i4", ElementType::i32},
    {"u4", ElementType::u32},     {"i8", ElementType::i64}, {"u8", ElementType::u64},
    {"f2", ElementType::f16},     {"f4", ElementType::f32}, {"f8", ElementType::f64}};

struct Header {
  ElementType type;
  Shape shape;
  bool big_endian;
  bool fortran_order;
};

[[noreturn]] void RejectHeader() {
  throw InvalidArgument("its .npy header is damaged or cut short. Save it again with numpy.save.");
}

/// What follows a key in the header, which is a Python dict.
std::string_view ValueOf(std::string_view dict, std::string_view key) {
  const std::size_t start = dict.find_first_not_of(": ", dict.find(':', dict.find(key)));
  if (start == dict.npos) RejectHeader();
  return dict.substr(start);
}

Shape ParseTuple(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == text.npos) RejectHeader();
  text = text.substr(1, text.find(')') - 1);
  Shape shape;
  for (std::size_t at = 0; (at = text.find_first_not_of(", L", at)) != text.npos;) {
    const auto [end, error] =
        std::from_chars(text.data() + at, text.data() + text.size(), shape.emplace_back());
    if (error != std::errc()) RejectHeader();
    at = end - text.data();
  }
  return shape;
}

Header ParseHeader(std::string_view dict) {
  const std::string_view quoted = ValueOf(dict, "descr");
  const std::string_view descr = quoted.substr(1, quoted.find(quoted[0], 1) - 1);
  for (const auto& [code, type] : kTypes) {
    if (descr.size() != 3 || !descr.ends_with(code)) continue;
    return {type, ParseTuple(ValueOf(dict, "shape")), descr[0] == '>',
            ValueOf(dict, "fortran_order").starts_with("True")};
  }
  throw InvalidArgument(
      fmt::format("its NumPy type is '{}'. Save an array of floats, integers or booleans.",
                  descr.substr(0, 16)));
}

/// Takes the header off the front of the file.
std::string_view TakeDict(std::string_view& contents) {
  constexpr std::size_t kLengthAt = kMagic.size() + 2;
  if (contents.size() < kLengthAt + 4) RejectHeader();
  const char version = contents[kMagic.size()];
  if (version < 1 || version > 3) RejectHeader();
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, &contents[kLengthAt], length_bytes);
  contents.remove_prefix(kLengthAt + length_bytes);
  if (length > contents.size()) RejectHeader();
  const std::string_view dict = contents.substr(0, length);
  contents.remove_prefix(length);
  return dict;
}

void CopyFromFortranOrder(std::string_view source, Blob& blob) {
  const std::size_t width = ByteSize(blob.element_type());
  for (std::size_t i = 0; i < blob.size(); ++i) {
    std::size_t row_major = 0;
    std::size_t rest = i;
    for (const std::int64_t extent : blob.shape()) {
      row_major = row_major * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(blob.data<char>() + row_major * width, &source[i * width], width);
  }
}

/// All that comes before the data. Nothing for a type that NumPy lacks.
std::optional<std::string> HeaderOf(ElementType element_type, const Shape& shape) {
  const auto* type =
      std::ranges::find(kTypes, element_type, &std::pair<std::string_view, ElementType>::second);
  if (type == std::end(kTypes)) return std::nullopt;

  std::string extents;
  for (const std::int64_t extent : shape) extents += fmt::format("{}, ", extent);
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 type->first.ends_with('1') ? '|' : '<', type->first, extents);
  constexpr std::size_t kAlignment = 64;
  const std::size_t preamble_size = kMagic.size() + 4;
  dict.append(kAlignment - 1 - (preamble_size + dict.size()) % kAlignment, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(dict.size() % 256),
                                          static_cast<char>(dict.size() / 256)};
  return std::string(kMagic) + version_and_length + dict;
}

}  // namespace

bool IsNpy(std::string_view contents) { return contents.starts_with(kMagic); }

Blob::Ptr DecodeNpy(std::string_view contents, const std::shared_ptr<Mapping>& mapping) {
  const Header header = ParseHeader(TakeDict(contents));
  const std::uint64_t bytes = ByteSize(header.type, ElementCount(header.shape));
  if (contents.size() < bytes) {
    throw InvalidArgument(fmt::format(
        "it is truncated: the shape {} needs {} bytes, but {} are there. Copy it again.",
        ToString(header.shape), bytes, contents.size()));
  }
  const bool is_aligned =
      reinterpret_cast<std::uintptr_t>(contents.data()) % ByteSize(header.type) == 0;
  if (mapping && is_aligned && !header.fortran_order && !header.big_endian)
    return Blob::Wrap(header.type, header.shape, const_cast<char*>(contents.data()), mapping);
  Blob::Ptr blob = Blob::Create(header.type, header.shape);
  if (header.fortran_order) {
    CopyFromFortranOrder(contents, *blob);
  } else {
    std::copy_n(contents.data(), bytes, blob->data<char>());
  }
  if (header.big_endian) {
    const std::size_t width = ByteSize(header.type);
    char* data = blob->data<char>();
    for (std::size_t at = 0; at < bytes; at += width) std::reverse(data + at, data + at + width);
  }
  return blob;
}

void WriteNpy(const std::string& path, const Blob::Ptr& blob) {
  const std::optional<std::string> header = HeaderOf(blob->element_type(), blob->shape());
  if (!header) return WriteNpy(path, Convert(blob, ElementType::f32));
  WriteFile(path, {*header, {blob->data<char>(), blob->byteSize()}});
}

MappedNpy CreateNpy(const std::string& folder, ElementType type, const Shape& shape) {
  const std::optional<std::string> header = HeaderOf(type, shape);
  if (!header) return {};
  const std::shared_ptr<Mapping> file =
      Mapping::Create(folder, header->size() + ByteSize(type, ElementCount(shape)));
  if (!file) return {};
  char* data = std::ranges::copy(*header, file->bytes().data()).out;
  return {file, Blob::Wrap(type, shape, data, file)};
}

}  // namespace tonnage::cli
