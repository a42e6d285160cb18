#pragma once

#include "execution/request_tensors.hpp"
#include "plan/decoding/input_roles.hpp"

/// What all inferences that run a chunk of tokens at a time have in common.
namespace tonnage::plugin {

/// Throws InvalidArgument if one has no tensor.
std::vector<Blob::Ptr> InputsOf(RequestTensors& tensors);

/// The extent of the inputs' axes with this role, if they have any. Throws InvalidArgument if they
/// disagree.
std::int64_t CommonExtent(const InputRoles& roles, RequestTensors& tensors, Role role,
                          std::int64_t otherwise);

/// Adds a chunk's profile to that of the inference.
void Append(std::vector<ProfileInfo> chunk, std::vector<ProfileInfo>& profile);

/// The outputs of a whole prompt, made of those of its chunks.
class JoinedOutputs {
 public:
  /// `token_axes` is as Chunking's, and may be empty if one chunk has all tokens.
  JoinedOutputs(const std::vector<int>& token_axes, std::int64_t tokens)
      : token_axes_(token_axes), tokens_(tokens) {}

  /// Takes what a run made of the `count` tokens from `first` on.
  void Collect(const RequestTensors& run, std::int64_t first, std::int64_t count);
  /// Hands them to the request. Throws InvalidArgument, and writes nothing, if a tensor that was
  /// set for one does not fit.
  void Publish(RequestTensors& request) const;

 private:
  const std::vector<int>& token_axes_;
  const std::int64_t tokens_;
  std::vector<Blob::Ptr> outputs_;
};

}  // namespace tonnage::plugin
