#pragma once

#include "stage/compile_options.hpp"
#include "stage/stage.hpp"

namespace tonnage::plugin::tiles {

/// A cheap test that WithEarlyLayersInParts could apply.
bool MayHaveLargeBatch(const graph::Graph& graph, const CompileOptions& options);

/// How many parts the first layers of `compiled` need, to keep to BATCH_PART_SIZE.
std::int64_t PartsNeeded(const Stage& compiled, const CompileOptions& options);

/// The graph with its first layers repeated for so many parts of the batch, if `compiled` shows
/// that those layers set its peak, and if they keep the rows apart.
std::optional<graph::Graph> WithEarlyLayersInParts(const graph::Graph& graph, const Stage& compiled,
                                                   ElementType precision, std::int64_t parts);

}  // namespace tonnage::plugin::tiles
