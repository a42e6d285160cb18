#include "base/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>

namespace tonnage {
namespace {

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  const auto first = text.find_first_not_of(kSpaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpaces) - first + 1);
}

// The length of the character that the text starts with, or 0 if its UTF-8 is broken.
std::size_t ValidLength(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  if (byte(0) < 0x80) return 1;
  const std::size_t length = std::countl_one(byte(0));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = byte(0) & (0x7f >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if (std::countl_one(byte(i)) != 1) return 0;
    code = code << 6 | (byte(i) & 0x3f);
  }
  constexpr char32_t kLeast[] = {0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kLeast[length - 2] || code > 0x10ffff || is_surrogate ? 0 : length;
}

std::size_t PrintableLength(std::string_view text) {
  const std::size_t length = ValidLength(text);
  const std::string_view character = text.substr(0, length);
  const bool is_control = character < " " || (character >= "\x7f" && character < "\xc2\xa0");
  return is_control ? 0 : length;
}

std::string Escape(std::string_view text, std::size_t (*length_to_keep)(std::string_view)) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = length_to_keep(text);
    result += length ? std::string(text.substr(0, length))
                     : fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

template <class T>
std::optional<T> ParseNumber(std::string_view text) {
  text = Trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace

std::string Printable(std::string_view text) { return Escape(text, PrintableLength); }

std::string ValidUtf8(std::string_view text) { return Escape(text, ValidLength); }

std::string Lowercase(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

std::string Join(const std::vector<std::string>& words) {
  return fmt::to_string(fmt::join(words, ", "));
}

std::vector<std::string_view> SplitList(std::string_view text) {
  std::vector<std::string_view> items;
  text = Trim(text);
  for (std::size_t start = 0; start < text.size();) {
    const auto comma = std::min(text.find(',', start), text.size());
    items.push_back(Trim(text.substr(start, comma - start)));
    start = comma + 1;
  }
  return items;
}

std::optional<std::int64_t> ParseInt(std::string_view text) {
  if (const auto value = ParseNumber<std::int64_t>(text)) return value;
  return ParseNumber<std::uint64_t>(text) ? std::optional(INT64_MAX) : std::nullopt;
}

std::optional<double> ParseFloat(std::string_view text) { return ParseNumber<double>(text); }

}  // namespace tonnage
