#pragma once

#include "graph/op.hpp"

namespace tonnage::graph::ops {

/// Turns the first `features` of a head in pairs, which are neighbours or half of `features` apart:
/// (a, b) becomes (a cos - b sin, b cos + a sin). A row of cosines or sines has an entry for each
/// pair, or one for each feature.
struct Rotation {
  bool operator==(const Rotation&) const = default;

  std::int64_t features = 0;
  bool interleaved = false;
};

/// softmax(cap(scale * queries keys^T) + mask) values, as [batch, heads, tokens, value size]. A
/// query that sees no key gives zeros. If keys and values have fewer heads than the queries,
/// consecutive heads share one.
///
/// Without a cache, query t stands at key `offset + t`. With one, the new keys and values of row b
/// are first written to it from `starts[b]` on, query t stands at key `starts[b] + t`, and no key
/// past the last new one is read, nor its entry in the mask. A row whose new keys would not lie
/// within the cache writes nothing, and sees no key.
struct Attention {
  static constexpr std::string_view kName = "Attention";
  static constexpr std::int64_t kMaxHeadSize = 256;

  /// The node's inputs are those that it has, in this order.
  enum Operand : std::uint8_t {
    kQueries,     ///< [batch, heads, tokens, size]
    kKeys,        ///< [batch or 1, key heads, keys, size]; with a cache, one key for each token
    kValues,      ///< [batch or 1, key heads, keys, value size]
    kMask,        ///< added; broadcasts to [batch, heads, tokens, keys or capacity]
    kStarts,      ///< integers, [batch or 1]
    kKeyCache,    ///< [batch or more, key heads, capacity, size], of any float type
    kValueCache,  ///< [batch or more, key heads, capacity, value size]
    kSourceRows,  ///< i32 [batch, capacity]: the row of the cache that holds each earlier key
    kCos,         ///< [batch or 1, 1, tokens, angles], or a table [positions, angles] of which
                  ///< token t takes row `starts[b] + t`, or zeros if it has none
    kSin,         ///< the same
    kOperandCount,
  };

  enum class Cache : std::uint8_t {
    kNone,
    kCopied,  ///< outputs 1 and 2 are the caches with the new entries; the inputs stay as they were
    kInPlace,  ///< the caches are inputs of the graph, and are written to
  };

  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  std::string Attributes() const;
  /// Which of the node's inputs it is, or -1.
  int PositionOf(Operand operand) const;

  float scale = 1;
  float softcap = 0;  ///< if positive, cap(s) is softcap * tanh(s / softcap)
  bool causal = false;
  std::int64_t keys_before = -1;  ///< how many keys before its own a query sees; negative for all
  std::int64_t offset = 0;
  bool has_mask = false;
  Cache cache = Cache::kNone;
  bool has_source_rows = false;  ///< with kInPlace and one token only
  Rotation rotation = {};        ///< of the queries and the new keys; with a cache only
  std::int64_t capacity = 0;     ///< kCopied lengthens a shorter cache to this, with zeros
};

}  // namespace tonnage::graph::ops
