#pragma once

#include "passes/rewriter.hpp"

/// The rules of RecognisePatterns. Each is tried on the last node of its pattern.
namespace tonnage::plugin {

Value MatchAttention(Rewriter& rewriter, const Node& node);
Value MatchNorm(Rewriter& rewriter, const Node& node);
Value MatchGelu(Rewriter& rewriter, const Node& node);
Value MatchSmallPower(Rewriter& rewriter, const Node& node);
Value MatchPaddedConvolution(Rewriter& rewriter, const Node& node);
Value MatchTransposedConvolution(Rewriter& rewriter, const Node& node);
Value MatchGlobalPool(Rewriter& rewriter, const Node& node);

}  // namespace tonnage::plugin
