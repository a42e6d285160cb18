#include "files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "tonnage/error.hpp"
#include "tonnage/process.hpp"

namespace tonnage::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void Fail(std::string_view action, const std::string& path, int error) {
  throw InvalidArgument(fmt::format("cannot {} '{}': {}.{}", action, path, std::strerror(error),
                                    error == ENOSPC ? "" : " Check the path."));
}

}  // namespace

std::string ReadFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string contents;
  std::error_code no_size;  // as with a pipe
  if (const auto size = fs::file_size(path, no_size); !no_size) contents.reserve(size);
  char piece[1 << 16];
  while (file.read(piece, sizeof piece) || file.gcount() > 0) contents.append(piece, file.gcount());
  if (!file.eof()) Fail("read", path, errno);
  return contents;
}

void WriteFile(const std::string& path, std::initializer_list<std::string_view> parts) {
  ReplaceFile(path, [&](std::ostream& file) {
    for (const std::string_view part : parts) file << part;
  });
}

void CreateFolder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) Fail("create the folder", path, error.value());
}

bool Exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::vector<std::string> ListFiles(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    const bool hidden = entry.path().filename().string().starts_with('.');
    if (entry.is_regular_file() && !hidden) files.push_back(entry.path());
  }
  if (error) Fail("list", path, error.value());
  if (files.empty()) throw InvalidArgument(fmt::format("the folder '{}' has no files", path));
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace tonnage::cli
