#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tonnage/export.hpp"

/// Text from files and for messages. None of this depends on the locale.
namespace tonnage {

/// Control characters and broken UTF-8 become \xNN, so that the text is safe on a terminal.
TONNAGE_API std::string Printable(std::string_view text);

/// Only broken UTF-8 does, so that the text is safe in JSON, in Prometheus and in Python.
TONNAGE_API std::string ValidUtf8(std::string_view text);

TONNAGE_API std::string Lowercase(std::string_view text);

/// "a, b".
TONNAGE_API std::string Join(const std::vector<std::string>& words);

/// The comma-separated items, without the spaces around them. Blank text has none.
TONNAGE_API std::vector<std::string_view> SplitList(std::string_view text);

/// An unsigned number beyond the range of i64 saturates.
TONNAGE_API std::optional<std::int64_t> ParseInt(std::string_view text);
TONNAGE_API std::optional<double> ParseFloat(std::string_view text);

}  // namespace tonnage
