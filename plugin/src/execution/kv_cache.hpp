#pragma once

#include "execution/request_tensors.hpp"
#include "plan/decoding/decoder.hpp"

namespace tonnage::plugin {

/// What a request's key-value caches hold. Steps write only past the tokens that it counts, and a
/// beam search moves nothing, so the caches stay as they are until Commit.
class KvCache {
 public:
  /// For each row and position, the row whose memory has that entry. Null where each has its own.
  using SourceRows = Blob::Ptr;

  KvCache(const Decoder& decoder, const RequestTensors& tensors);

  /// Throws InvalidArgument if Reset or Set has left the caches unlike each other.
  std::int64_t Length() const;
  /// Where a batch continues from. `beams` has an earlier row for each, or is null for the same.
  SourceRows Reordered(std::int64_t batch, const Blob* beams) const;
  void Commit(std::int64_t batch, std::int64_t length, SourceRows source_rows);
  void Trim(std::int64_t length);

  /// These three take and give one cache as the model declares it.
  Blob::Ptr Get(std::size_t cache) const;
  void Set(std::size_t cache, const Blob& value);
  void Reset(std::size_t cache);

 private:
  struct Held {
    std::int64_t batch = 1;
    std::int64_t length = 0;
    bool operator==(const Held&) const = default;
  };

  /// [batch, heads, length, size] in the cache's own type.
  graph::Constant Read(std::size_t cache) const;
  void Write(std::size_t cache, const graph::Constant& entries);
  /// Moves every entry to its own row.
  void Settle();

  const Decoder& decoder_;
  const RequestTensors& tensors_;
  std::vector<Held> held_;
  SourceRows source_rows_;
};

}  // namespace tonnage::plugin
