#pragma once

#include "opencl/engine.hpp"
#include "plan/weight_layout.hpp"
#include "tonnage/core.hpp"

namespace tonnage::plugin {

/// What the ledger counts for each block.
std::vector<runtime::Block> BlocksOf(const runtime::Engine& engine,
                                     const std::vector<WeightBlock>& blocks);

/// Allocates the blocks, and carries out the recipes of their weights into them.
std::vector<runtime::BufferPtr> UploadBlocks(runtime::Engine& engine,
                                             const runtime::AccountPtr& account,
                                             const std::vector<WeightBlock>& blocks,
                                             runtime::Reservation& reservation,
                                             const ProgressCallback& callback);

/// The same into host memory, where the blocks then lie end to end.
void PackOnHost(const std::vector<WeightBlock>& blocks, std::byte* to,
                const ProgressCallback& callback);

}  // namespace tonnage::plugin
