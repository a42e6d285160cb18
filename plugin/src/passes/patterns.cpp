#include "passes/patterns.hpp"

#include "passes/passes.hpp"

namespace tonnage::plugin {

graph::Graph RecognisePatterns(graph::Graph graph) {
  return Rewriter::Run(std::move(graph), [](Rewriter& rewriter, const Node& node) {
    for (const auto match :
         {MatchAnyAttention, MatchRotary, MatchNorm, MatchWidenedNorm, MatchGelu, MatchSmallPower,
          MatchOuterProduct, MatchRepeatedLookup, MatchPickedIndex, MatchPaddedConvolution,
          MatchTransposedConvolution, MatchScaledIntegerProduct, MatchGlobalPool}) {
      if (const Value value = match(rewriter, node)) return value;
    }
    return Value();
  });
}

graph::Graph RecogniseAttention(graph::Graph graph) {
  return Rewriter::Run(std::move(graph), MatchAttention);
}

}  // namespace tonnage::plugin
