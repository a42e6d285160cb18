#include "tonnage/memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "tonnage/error.hpp"

namespace tonnage {
namespace {

__extension__ using Wide = unsigned __int128;

/// The bytes in one `unit`, or 0 if there is no such unit.
std::uint64_t UnitSize(std::string unit) {
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::tolower(c); });
  if (unit.empty() || unit == "b") return 1;
  std::uint64_t decimal = 1;
  std::uint64_t binary = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    decimal *= 1000;
    binary *= 1024;
    if (unit == prefix + "b") return decimal;
    if (unit == prefix + "ib") return binary;
  }
  return 0;
}

std::string_view TrimSpaces(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

// Whole-number arithmetic keeps large values exact, and is the same in every locale.
std::optional<std::uint64_t> TryParseBytes(std::string_view text, std::uint64_t total) {
  const auto number_size = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string digits(text.substr(0, number_size));
  const std::string unit(TrimSpaces(text.substr(number_size)));
  Wide divisor = 1;
  if (const auto point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    if (digits.size() > 19) return std::nullopt;
    for (auto i = point; i < digits.size(); ++i) divisor *= 10;
  }
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;

  const bool percent = unit == "%";
  const std::uint64_t scale = percent ? total : UnitSize(unit);
  if (percent) divisor *= 100;
  if (!scale || (percent && number > divisor) || (scale == 1 && number % divisor))
    return std::nullopt;
  const Wide bytes = Wide{number} * scale / divisor;
  if (bytes > UINT64_MAX) return std::nullopt;
  return static_cast<std::uint64_t>(bytes);
}

}  // namespace

std::string FormatBytes(std::uint64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; value >= 1023.95; value /= 1024) ++unit;
  return fmt::format("{:.1f} {}", value, kUnits.at(unit));
}

std::uint64_t ParseBytes(std::string_view text, std::uint64_t total) {
  if (const auto bytes = TryParseBytes(TrimSpaces(text), total)) return *bytes;
  throw InvalidArgument(fmt::format(
      "'{}' is not a size: write bytes, or a value such as 512MiB, 1.5 GB or 80%", text));
}

}  // namespace tonnage
