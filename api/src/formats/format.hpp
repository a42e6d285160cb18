#pragma once

#include "base/mapped_file.hpp"

namespace tonnage::formats {

enum class Format : std::uint8_t { kIr, kOnnx, kExport };

/// The first bytes of an exported network.
inline constexpr std::string_view kExportMagic = "\x89TONNAGE";

/// Tells a model's format from its contents. Throws InvalidModel or Unsupported for the files that
/// people take for models by mistake.
Format DetectFormat(const MappedFile& file);

/// Throws InvalidModel if the file is a Git LFS pointer or a web page.
void RejectFailedDownload(const MappedFile& file);

}  // namespace tonnage::formats
