#pragma once

#include <map>
#include <string>

#include "base/mapped_file.hpp"
#include "formats/onnx/proto.hpp"

namespace tonnage::onnx {

/// Makes constants of a model's tensors, wherever their elements are stored.
class TensorReader {
 public:
  TensorReader(MappedFile model, std::string folder)
      : model_(std::move(model)), folder_(std::move(folder)) {}

  graph::Constant Read(const TensorProto& tensor);

 private:
  graph::Constant ReadEmbedded(const TensorProto& tensor, graph::TensorType type) const;
  graph::Constant ReadExternal(const TensorProto& tensor, graph::TensorType type);
  const MappedFile& OpenExternal(std::string_view location, std::string_view tensor);

  MappedFile model_;
  std::string folder_;
  std::map<std::string, MappedFile> external_files_;
};

}  // namespace tonnage::onnx
