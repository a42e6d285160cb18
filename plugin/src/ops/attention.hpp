#pragma once

#include "lowering/implementation.hpp"

namespace tonnage::plugin {

/// out = softmax(scale * q k^T + mask) v, with no empty extent and head sizes of at most 256. A
/// query whose scores are all -inf gives zeros.
struct AttentionProblem {
  std::uint64_t Flops() const {
    return 2 * q.shape[0] * q.shape[1] * q.shape[2] * k.shape[2] * (q.shape[3] + v.shape[3]);
  }

  /// [batch, heads, tokens, size], all of one type, with the last axis contiguous. Other strides
  /// are free, and may be zero in k and v.
  Tensor q, k, v, out;
  /// [batch, heads, queries, keys] in any float type, with any strides; zero where it broadcasts.
  std::optional<Tensor> mask;
  float scale = 1;
};

using AttentionImplementation = Implementation<AttentionProblem>;

/// For attention_layout.cl. Defines KEY_SIZE, VALUE_SIZE and HAS_MASK too.
void AddAttentionArguments(KernelCall& call, const AttentionProblem& problem);

}  // namespace tonnage::plugin
