#pragma once

#include "passes/rewriter.hpp"

/// The rules of RecognisePatterns. Each is tried on the last node of its pattern.
namespace tonnage::plugin {

/// Added to any score, a value this low leaves no trace of it.
inline constexpr double kMaskedScore = -1e30;

Value MatchAttention(Rewriter& rewriter, const Node& node);
/// Also takes attention whose mask repeats along the batch, which then has no rule for tiles.
Value MatchAnyAttention(Rewriter& rewriter, const Node& node);
Value MatchRotary(Rewriter& rewriter, const Node& node);
Value MatchNorm(Rewriter& rewriter, const Node& node);
/// Models in f16 convert to f32 around a norm, in which its kernel computes anyway.
Value MatchWidenedNorm(Rewriter& rewriter, const Node& node);
Value MatchGelu(Rewriter& rewriter, const Node& node);
Value MatchSmallPower(Rewriter& rewriter, const Node& node);
/// Rotary embeddings multiply positions by frequencies so, and f16 is too coarse for the angles.
Value MatchOuterProduct(Rewriter& rewriter, const Node& node);
/// Exporters look up one row for every token, as for a token type that the caller does not give.
Value MatchRepeatedLookup(Rewriter& rewriter, const Node& node);
/// One known index, such as a class token's, is a slice, which later passes can see through.
Value MatchPickedIndex(Rewriter& rewriter, const Node& node);
Value MatchPaddedConvolution(Rewriter& rewriter, const Node& node);
Value MatchTransposedConvolution(Rewriter& rewriter, const Node& node);
/// An integer product of bytes whose result is scaled as floats runs on the float kernels.
Value MatchScaledIntegerProduct(Rewriter& rewriter, const Node& node);
/// Only the rows that are looked up in a quantised table are widened. KeepWeightsCompressed tries
/// it.
Value MatchQuantizedLookup(Rewriter& rewriter, const Node& node);
Value MatchGlobalPool(Rewriter& rewriter, const Node& node);

}  // namespace tonnage::plugin
