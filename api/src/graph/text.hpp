#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Text from model files. None of this depends on the locale.
namespace tonnage::graph {

/// Control characters and broken UTF-8 become \xNN, so that the text is safe on a terminal.
std::string Printable(std::string_view text);

std::string Lowercase(std::string_view text);

/// The comma-separated items, without the spaces around them. Blank text has none.
std::vector<std::string_view> SplitList(std::string_view text);

/// An unsigned number beyond the range of i64 saturates.
std::optional<std::int64_t> ParseInt(std::string_view text);
std::optional<double> ParseFloat(std::string_view text);

}  // namespace tonnage::graph
