#pragma once

#include <optional>
#include <vector>

#include "options.hpp"
#include "tonnage/core.hpp"

namespace tonnage::cli {

/// The MAX_CONTEXT that the options give. A load or an estimate refuses one that is no number.
std::optional<std::int64_t> ContextOf(const Options& options);

/// Makes up what a loaded decoder takes. Its inputs are known by the names that exporters give
/// them.
class DecoderInputs {
 public:
  /// Throws InvalidArgument if no input takes tokens.
  explicit DecoderInputs(std::vector<TensorInfo> inputs);

  std::size_t tokens_input() const { return tokens_; }
  /// The tokens' bound, or 1.
  std::int64_t batch() const { return batch_; }
  /// That one inference may be given.
  std::int64_t most_tokens() const { return inputs_[tokens_].shape[1].max; }
  /// By input, for `count` tokens after `past` others. Null for those that do not follow from that,
  /// such as an encoder's output.
  std::vector<Blob::Ptr> ForTokens(std::int64_t batch, std::int64_t past, std::int64_t count) const;
  /// Sets all of a request's inputs for such a step, at the whole batch.
  void Feed(InferRequest& request, std::int64_t past, std::int64_t count);

 private:
  std::vector<TensorInfo> inputs_;
  std::size_t tokens_ = 0;
  std::int64_t batch_ = 1;
  std::vector<Blob::Ptr> others_;
};

}  // namespace tonnage::cli
