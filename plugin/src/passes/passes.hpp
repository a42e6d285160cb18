#pragma once

#include "graph/graph.hpp"
#include "memory/device_info.hpp"
#include "passes/precision.hpp"
#include "stage/compile_options.hpp"

/// Each pass keeps the graph's inputs and outputs. They run in this order.
namespace tonnage::plugin {

/// Is shown the graph after each pass, with the pass's name.
using PassObserver = std::function<void(std::string_view pass, const graph::Graph& graph)>;

struct Optimised {
  graph::Graph graph;
  Holdings holdings;
};

/// Runs the passes that suit the device and the options, and chooses how each value is stored.
Optimised Optimise(graph::Graph graph, const runtime::DeviceInfo& device,
                   const CompileOptions& options, const PassObserver& observe = {});

/// Finds norms, GELU and attention in the forms that exporters write, and rewrites some
/// convolutions in a form that the fast kernels take.
graph::Graph RecognisePatterns(graph::Graph graph);

/// The part of RecognisePatterns that makes Attention ops, and gives them their keys and values
/// with no head repeated. It may run alone, and again.
graph::Graph RecogniseAttention(graph::Graph graph);

/// Makes one op of a group or instance norm and the views around it.
graph::Graph RecogniseGroupNorms(graph::Graph graph);

/// Makes sums of 2-D convolutions of the 3-D ones that the device has no fast kernel for.
graph::Graph SplitVolumes(graph::Graph graph, const runtime::DeviceInfo& device,
                          const CompileOptions& options);

/// Moves a slice that keeps few rows ahead of the products, norms and elementwise ops that feed
/// only it.
graph::Graph PruneRows(graph::Graph graph);

/// Folds the constant scales and shifts after a product or convolution into weights and one bias,
/// unless `precision` could not hold the weights or the result.
graph::Graph FoldScales(graph::Graph graph, ElementType precision);

/// Hands products, convolutions and lookups their weights of 4 or 8 bits as they are stored.
graph::Graph KeepWeightsCompressed(graph::Graph graph);

/// Has a lookup in a table of floats read the weights of the product that shares the table.
graph::Graph TieTables(graph::Graph graph, const CompileOptions& options);

/// Makes one product of the projections that share an input and feed attention.
graph::Graph MergeProjections(graph::Graph graph);

/// Makes two products of one whose halves gate each other, so that the gate can be an epilogue.
graph::Graph SplitGates(graph::Graph graph);

/// Makes a sum of two convolutions of one that narrows a concatenation, which is then never built.
graph::Graph SplitSkipJoins(graph::Graph graph);

/// For GPUs: makes one convolution of the sum of two pointwise ones that widen their images.
graph::Graph MergeShortcuts(graph::Graph graph);

/// Computes a mask once for all layers, and builds a concatenation on the one that it extends.
graph::Graph ShareResults(graph::Graph graph);

/// Has attention rotate its own queries and new keys, and drops the masks that are only causal.
graph::Graph FoldIntoAttention(graph::Graph graph);

/// Has attention and norms find their rows through a table, in place of the rolls, window
/// partitions and merged patches around them. Other such runs of moves become one lookup.
graph::Graph FoldRowMoves(graph::Graph graph, const CompileOptions& options);

/// Shortens each run of reshapes and transposes to one that needs a copy at most once.
graph::Graph ComposeViews(graph::Graph graph);

/// Moves transposes past the elementwise ops that they would keep out of an epilogue.
graph::Graph SinkTransposes(graph::Graph graph);

/// Keeps quantised activations as floats where they would be widened again, so that a Quantize and
/// its Dequantize fit an epilogue.
graph::Graph SkipByteRoundTrips(graph::Graph graph);

/// Turns elementwise ops into epilogues of heavy ops, and the rest into Maps. This and the
/// later passes keep the values, so that their holdings still apply.
graph::Graph FuseElementwise(graph::Graph graph, const Holdings& holdings, ElementType precision);

/// Joins a product of few rows to the norm before it, and to the product that it gates.
graph::Graph JoinProducts(graph::Graph graph, const runtime::DeviceInfo& device,
                          const CompileOptions& options);

/// For tensor cores: folds a norm of many rows into the products before and after it. It adds
/// values.
graph::Graph FoldNorms(graph::Graph graph, Holdings* holdings, const runtime::DeviceInfo& device,
                       const CompileOptions& options);

/// For Hopper: joins self-attention over short sequences to the product that makes its heads.
graph::Graph JoinAttention(graph::Graph graph, const Holdings& holdings,
                           const runtime::DeviceInfo& device, const CompileOptions& options);

/// For tensor cores: joins a depthwise convolution to the pointwise ones on either side of it.
graph::Graph JoinDepthwiseBlocks(graph::Graph graph, const Holdings& holdings,
                                 const runtime::DeviceInfo& device, const CompileOptions& options);

/// For CPUs, on which each launch wakes the cores: joins a depthwise convolution to the pointwise
/// one that reads it.
graph::Graph JoinSeparable(graph::Graph graph, int cores);

/// Reorders the nodes if that lowers the most bytes live at once.
graph::Graph OrderForLowPeak(graph::Graph graph);

}  // namespace tonnage::plugin
