#pragma once

#include <string>
#include <string_view>

#include "mapping.hpp"
#include "tonnage/blob.hpp"

namespace tonnage::cli {

bool IsNpy(std::string_view contents);
/// Takes versions 1 to 3, in either byte order and either axis order. Throws InvalidArgument.
/// If the contents are those of a `mapping`, the Blob lies in it wherever their layout allows.
Blob::Ptr DecodeNpy(std::string_view contents, const std::shared_ptr<Mapping>& mapping = {});
/// bf16, which NumPy lacks, is written as f32.
void WriteNpy(const std::string& path, const Blob::Ptr& blob);

/// A .npy file that has no name yet, and a Blob that is its data.
struct MappedNpy {
  std::shared_ptr<Mapping> file;
  Blob::Ptr blob;
};

/// Both are null if NumPy lacks the type, or the folder's disk cannot make such a file.
MappedNpy CreateNpy(const std::string& folder, ElementType type, const Shape& shape);

}  // namespace tonnage::cli
