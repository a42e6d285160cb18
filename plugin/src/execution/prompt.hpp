#pragma once

#include "execution/request_tensors.hpp"
#include "plan/decoding/decoder.hpp"

namespace tonnage::plugin {

/// The inputs of one inference under MAX_CONTEXT, as its steps take them.
class Prompt {
 public:
  /// Throws InvalidArgument unless the inputs suit each other and a cache that holds `past` tokens.
  Prompt(const Decoder& decoder, RequestTensors& ports, std::int64_t past);

  const Lengths& lengths() const { return lengths_; }
  /// Null if the model has none.
  const Blob* beams() const;

  /// Gives the step the `count` tokens from `first` on.
  void Feed(RequestTensors& step, std::int64_t first, std::int64_t count) const;

 private:
  const std::string& NameOf(int input) const { return decoder_.open.model.inputs[input].name; }
  void CheckLengths() const;
  void ReadPadding();
  Blob::Ptr LengthsBefore(std::int64_t first) const;

  const Decoder& decoder_;
  const RequestTensors& ports_;
  std::vector<Blob::Ptr> inputs_;
  Lengths lengths_;
  std::vector<std::int64_t> padding_;  // only where rows skip it
};

}  // namespace tonnage::plugin
