#pragma once

#include <string>
#include <string_view>

#include "tonnage/blob.hpp"

namespace tonnage::cli {

bool IsNpy(std::string_view contents);
/// Takes versions 1 to 3, in either byte order and either axis order. Throws InvalidArgument.
Blob::Ptr DecodeNpy(std::string_view contents);
/// bf16, which NumPy lacks, is written as f32.
void WriteNpy(const std::string& path, const Blob::Ptr& blob);

}  // namespace tonnage::cli
