#pragma once

#include "execution/request_tensors.hpp"
#include "plan/decoding/decoder.hpp"

namespace tonnage::plugin {

/// The inputs and outputs of one inference of a decoder, as its steps take and give them.
class Prompt {
 public:
  /// Throws InvalidArgument unless the inputs suit each other and a cache that holds `past` tokens.
  Prompt(const Decoder& decoder, RequestTensors& ports, std::int64_t past);

  const Lengths& lengths() const { return lengths_; }
  /// Null if the model has none.
  const Blob* beams() const;

  /// Gives the step the `count` tokens from `first` on.
  void Feed(RequestTensors& step, std::int64_t first, std::int64_t count) const;
  /// Takes what the step made of them.
  void Collect(const RequestTensors& step, std::int64_t first, std::int64_t count);
  /// Hands the outputs to the request, after the last step.
  void Publish();

 private:
  const std::string& NameOf(int input) const { return decoder_.open.model.inputs[input].name; }
  std::int64_t CommonExtent(Role role, std::int64_t otherwise) const;
  void CheckLengths() const;
  void ReadPadding();
  Blob::Ptr LengthsBefore(std::int64_t first) const;
  Blob::Ptr Target(int output, const Blob& part) const;

  const Decoder& decoder_;
  RequestTensors& ports_;
  std::vector<Blob::Ptr> inputs_, outputs_;
  Lengths lengths_;
  std::vector<std::int64_t> padding_;  // only where rows skip it
};

}  // namespace tonnage::plugin
