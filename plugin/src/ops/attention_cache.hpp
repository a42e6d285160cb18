#pragma once

#include "ops/attention.hpp"

/// The launches that write attention's cache.
namespace tonnage::plugin {

/// Copies dense caches [rows, heads, tokens, size] to ones that are at least as long, and fills the
/// rest with zeros. The kernel skips a cache that turns out to be its own destination.
void CarryOver(Lowering& lowering, const std::array<Tensor, 2>& from,
               const std::array<Tensor, 2>& to);

/// The PairWidth of all of the problem's heads.
int PairWidth(const Lowering& lowering, const AttentionProblem& problem);

/// For ENTRY_PARAMETERS, in attention_entries.cl, which must come last but for the alarm.
void AddEntryArguments(KernelCall& call, const AttentionProblem& problem, int pair_width);

/// Writes the new entries to the cache, and gives the queries, which it rotates if it must.
Tensor Append(Lowering& lowering, const AttentionProblem& problem);

}  // namespace tonnage::plugin
