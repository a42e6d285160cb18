#pragma once

#include "plan/decoding/chunking.hpp"
#include "stage/settings.hpp"

namespace tonnage::plugin {

/// The most that MAX_CONTEXT may be.
inline constexpr std::int64_t kLongestContext = 1 << 24;

/// Where a request keeps one of a decoder's caches.
struct CachePlace {
  graph::TensorType type;  ///< [rows, heads, capacity, size]
  graph::Axes order;       ///< from the layout that the model declares to that
  int block = 0;
  std::uint64_t offset = 0;
};

/// How a model runs under MAX_CONTEXT, as plain data.
///
/// What is planned and loaded is its step model, which takes one chunk of tokens at any length of
/// the past. That has the user's inputs, with each total at `width`, and two more: the lengths,
/// and the source rows of a beam search.
struct Decoder {
  /// i32: the tokens in the cache and then, if rows skip their padding, the start of each.
  int LengthsInput() const { return open.InputCount(); }
  std::int64_t LengthCount() const { return 1 + (SkipsPadding() ? roles.batch.max : 0); }
  /// i32 [rows, capacity] as Attention's kSourceRows, or empty where each row is its own source.
  int SourceRowsInput() const { return open.InputCount() + 1; }
  bool CanReorder() const { return open.beam_input >= 0 && roles.batch.max > 1; }
  bool SkipsPadding() const;
  /// The most that one step takes of so many tokens.
  std::int64_t ChunkOf(std::int64_t tokens) const;

  OpenModel open;
  InputRoles roles;
  std::vector<MaskRule> masks;
  std::int64_t capacity = 0;
  std::int64_t width = 0;  ///< a little over the capacity where one step may fill the cache

  /// The steps' numbers of tokens, from the largest down to 1. Empty if a prompt must run whole.
  std::vector<std::int64_t> chunks;
  std::vector<int> token_axes;  ///< as Chunking's
  std::vector<bool> is_read;    ///< by input: whether any step reads its elements
  /// By variable of the open model. The others are set once, as a cross-attention's keys are.
  std::vector<bool> changes;

  std::vector<CachePlace> caches;
  std::vector<std::uint64_t> cache_blocks;  ///< sizes; one, unless past the largest allocation
};

/// Throws Unsupported, naming the layer, if the model's cache is not recognised.
Decoder PlanDecoder(const graph::Model& model, const Settings& settings);

}  // namespace tonnage::plugin
