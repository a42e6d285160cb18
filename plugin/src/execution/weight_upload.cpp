#include "execution/weight_upload.hpp"

#include "base/parallel.hpp"
#include "execution/progress.hpp"
#include "plan/network_plan.hpp"

namespace tonnage::plugin {
namespace {

using runtime::Block;
using runtime::BufferPtr;

/// A block's place: host memory, or else a buffer that the host cannot address.
struct Destination {
  const WeightBlock* block;
  std::byte* host;
  const runtime::Buffer* buffer;
};

/// Carries out the weights' recipes, a piece at a time on several threads.
void Fill(const std::vector<Destination>& destinations, const ProgressCallback& callback) {
  struct Piece {
    const Destination* to;
    const PlacedWeight* weight;
    graph::ByteRange range;
  };
  std::vector<Piece> pieces;
  std::uint64_t total = 0;
  for (const Destination& to : destinations) {
    for (const PlacedWeight& weight : to.block->weights) {
      for (const auto& range : weight.contents.Pieces(kPieceBytes))
        pieces.push_back({&to, &weight, range});
      total += weight.contents.type().Bytes();
    }
  }
  Progress progress(callback, "weights", total);
  const auto threads = std::min<std::size_t>(kMaxLoadingThreads, total / kPieceBytes);
  ParallelFor(pieces.size(), threads, [&](std::size_t i) {
    const auto& [to, weight, range] = pieces[i];
    const std::uint64_t offset = weight->offset + range.offset;
    if (to->host) {
      weight->contents.Read(range, to->host + offset);
    } else {
      const auto bytes = std::make_unique_for_overwrite<std::byte[]>(range.size);
      weight->contents.Read(range, bytes.get());
      to->buffer->engine().service_queue().WriteNow(*to->buffer, offset, bytes.get(), range.size);
    }
    progress.Advance(range.size);
  });
}

Block BlockOf(const runtime::Engine& engine, const WeightBlock& block) {
  return {TypeFor(engine.info(), runtime::Purpose::kWeights), runtime::Purpose::kWeights,
          block.size};
}

}  // namespace

std::vector<Block> BlocksOf(const runtime::Engine& engine, const std::vector<WeightBlock>& blocks) {
  std::vector<Block> sizes;
  sizes.reserve(blocks.size());
  for (const WeightBlock& block : blocks) sizes.push_back(BlockOf(engine, block));
  return sizes;
}

std::vector<BufferPtr> UploadBlocks(runtime::Engine& engine, const runtime::AccountPtr& account,
                                    const std::vector<WeightBlock>& blocks,
                                    runtime::Reservation& reservation,
                                    const ProgressCallback& callback) {
  std::vector<BufferPtr> buffers;
  std::vector<Destination> destinations;
  for (const WeightBlock& block : blocks) {
    buffers.push_back(
        std::make_shared<runtime::Buffer>(engine, account, BlockOf(engine, block), reservation));
    destinations.push_back({&block, buffers.back()->backing(), buffers.back().get()});
  }
  Fill(destinations, callback);
  for (const BufferPtr& buffer : buffers) {
    if (buffer->backing() != buffer->host())
      engine.service_queue().WriteNow(*buffer, 0, buffer->backing(), buffer->size());
  }
  // A blocking write frees its source, but need not have reached the other queues' view.
  engine.service_queue().Finish();
  return buffers;
}

void PackOnHost(const std::vector<WeightBlock>& blocks, std::byte* to,
                const ProgressCallback& callback) {
  std::vector<Destination> destinations;
  for (const WeightBlock& block : blocks) {
    destinations.push_back({&block, to, nullptr});
    to += block.size;
  }
  Fill(destinations, callback);
}

}  // namespace tonnage::plugin
