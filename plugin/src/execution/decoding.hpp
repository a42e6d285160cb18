#pragma once

#include <atomic>

#include "execution/kv_cache.hpp"

namespace tonnage::plugin {

/// A request's side of MAX_CONTEXT. It has the ports and the states that the user sees, and runs
/// an inference as steps of the step model, a chunk of tokens each. It does no locking.
class Decoding {
 public:
  /// `step` has the step model's ports and all of the request's memory.
  Decoding(Network& network, RequestTensors& step);

  RequestTensors& ports() { return ports_; }

  /// A failure leaves the state as it was.
  std::vector<ProfileInfo> Infer(const std::atomic<bool>& cancelled,
                                 const InferenceProgress& progress);

  std::vector<std::string> StateNames() const;
  Blob::Ptr GetState(const std::string& name) const;
  void SetState(const std::string& name, const Blob::CPtr& value);
  void Trim(std::int64_t tokens);

 private:
  /// The cache of this name, or nothing for another variable. Throws if there is neither.
  std::optional<std::size_t> FindCache(const std::string& name) const;

  Network& network_;
  const Decoder& decoder_;
  RequestTensors& step_;
  RequestTensors ports_;
  KvCache cache_;
};

}  // namespace tonnage::plugin
