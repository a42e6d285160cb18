#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <cstdlib>
#include <string>

#include "base/text.hpp"

namespace tonnage {
namespace {

/// Outside spdlog's registry, which belongs to the application. It is never destroyed, since
/// networks may go in any order at exit.
spdlog::logger& Logger() {
  static auto* const logger = [] {
    auto* made =
        new spdlog::logger("tonnage", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    made->set_pattern("[%T.%e] %n %^%l%$: %v");
    made->set_level(spdlog::level::trace);
    return made;
  }();
  return *logger;
}

Log::Level LevelFromEnvironment() {
  const char* name = std::getenv("TONNAGE_LOG");
  if (!name || !*name) return Log::Level::kWarning;
  if (const auto level = Log::ParseLevel(name)) return *level;
  Log(Log::Level::kWarning)
      .Warning("TONNAGE_LOG cannot be '{}'. Valid values: none, error, warning, info, debug, trace",
               name);
  return Log::Level::kWarning;
}

}  // namespace

std::optional<Log::Level> Log::ParseLevel(std::string_view name) {
  const std::string wanted = Lowercase(name);
  for (std::size_t i = 0; i < kLevelNames.size(); ++i) {
    const std::string known = Lowercase(kLevelNames[i]);
    if (known == wanted || known == "log_" + wanted) return static_cast<Level>(i);
  }
  return std::nullopt;
}

Log::Log() {
  static const Level level = LevelFromEnvironment();
  level_ = level;
}

void Log::Write(Level level, fmt::string_view format, fmt::format_args arguments) const {
  using namespace spdlog::level;
  constexpr level_enum kInSpdlog[] = {off, err, warn, info, debug, trace};
  if (!Shows(level)) return;
  // Messages quote names from models.
  Logger().log(kInSpdlog[static_cast<std::size_t>(level)],
               spdlog::string_view_t(Printable(fmt::vformat(format, arguments))));
}

}  // namespace tonnage
