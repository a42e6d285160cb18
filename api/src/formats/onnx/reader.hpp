#pragma once

#include <string>

#include "base/mapped_file.hpp"
#include "graph/model.hpp"

namespace tonnage::onnx {

/// The newest version of the default operator set whose semantics the translators know.
inline constexpr int kNewestOpset = 28;

/// Reads an ONNX model, leaving its weights in the file. External data is looked for in `folder`,
/// which is empty for a model from memory. Throws InvalidModel or Unsupported.
graph::Model ReadOnnx(const MappedFile& file, const std::string& folder);

}  // namespace tonnage::onnx
