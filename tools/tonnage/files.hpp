#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

/// Every failure here is an InvalidArgument that names the path and the system's reason.
namespace tonnage::cli {

std::string ReadFile(const std::string& path);
/// Replaces the file only once all of the new one is written.
void WriteFile(const std::string& path, std::initializer_list<std::string_view> parts);
void CreateFolder(const std::string& path);
bool Exists(const std::string& path);
/// A folder's visible files in order of name, or else just the path.
std::vector<std::string> ListFiles(const std::string& path);

}  // namespace tonnage::cli
