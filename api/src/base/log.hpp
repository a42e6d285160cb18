#pragma once

#include <fmt/core.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "tonnage/export.hpp"

namespace tonnage {

/// Writes lines to standard error, up to a level of detail. Each network has its own, from its
/// config. Thread-safe.
class TONNAGE_API Log {
 public:
  enum class Level : std::uint8_t { kNone, kError, kWarning, kInfo, kDebug, kTrace };

  /// OpenVINO's spelling of each level.
  static constexpr std::array<std::string_view, 6> kLevelNames = {
      "LOG_NONE", "LOG_ERROR", "LOG_WARNING", "LOG_INFO", "LOG_DEBUG", "LOG_TRACE"};

  /// Reads one of those names in any case, with or without its "LOG_".
  static std::optional<Level> ParseLevel(std::string_view name);

  /// At the level that TONNAGE_LOG names, or else kWarning.
  Log();
  explicit Log(Level level) : level_(level) {}

  std::string_view LevelName() const { return kLevelNames[static_cast<std::size_t>(level_)]; }
  bool Shows(Level level) const { return level <= level_; }

  template <class... Args>
  void Warning(fmt::format_string<Args...> format, Args&&... args) const {
    Write(Level::kWarning, format, fmt::make_format_args(args...));
  }
  template <class... Args>
  void Info(fmt::format_string<Args...> format, Args&&... args) const {
    Write(Level::kInfo, format, fmt::make_format_args(args...));
  }
  template <class... Args>
  void Debug(fmt::format_string<Args...> format, Args&&... args) const {
    Write(Level::kDebug, format, fmt::make_format_args(args...));
  }
  template <class... Args>
  void Trace(fmt::format_string<Args...> format, Args&&... args) const {
    Write(Level::kTrace, format, fmt::make_format_args(args...));
  }

 private:
  void Write(Level level, fmt::string_view format, fmt::format_args arguments) const;

  Level level_;
};

}  // namespace tonnage
