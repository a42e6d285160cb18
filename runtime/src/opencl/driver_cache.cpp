#include "opencl/driver_cache.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/text.hpp"

namespace tonnage::runtime {
namespace {

namespace fs = std::filesystem;

fs::path PoclCache() {
  if (const char* chosen = std::getenv("POCL_CACHE_DIR")) return chosen;
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache && *cache) return fs::path(cache) / "pocl/kcache";
  const char* home = std::getenv("HOME");
  return home ? fs::path(home) / ".cache/pocl/kcache" : "/tmp/pocl/kcache";
}

bool CanBeWritten(const fs::path& folder) {
  std::error_code error;
  fs::path nearest = fs::absolute(folder, error);
  while (nearest.has_relative_path() && !fs::exists(nearest, error))
    nearest = nearest.parent_path();
  return fs::is_directory(nearest, error) && access(nearest.c_str(), W_OK | X_OK) == 0;
}

}  // namespace

std::string BlamePoclCache() {
  const fs::path folder = PoclCache();
  if (CanBeWritten(folder)) return {};
  return fmt::format(
      "PoCL, the driver for CPUs, needs a cache of its own, and cannot write to '{}'. Set "
      "POCL_CACHE_DIR to a folder that it can write to",
      Printable(folder.native()));
}

}  // namespace tonnage::runtime
