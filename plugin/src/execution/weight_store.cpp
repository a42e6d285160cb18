#include "execution/weight_store.hpp"

#include <map>

#include "base/parallel.hpp"
#include "execution/progress.hpp"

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

/// The blocks that networks share, by device and contents. Loads take turns at it.
struct SharedPool {
  static SharedPool& Get() {
    static auto* const pool = new SharedPool;
    return *pool;
  }

  std::mutex mutex;
  std::map<std::string, std::weak_ptr<runtime::Buffer>> blocks;
};

}  // namespace

WeightStore::~WeightStore() {
  for (const Block& block : borrowed_) engine_.ledger().Return(account_, block);
}

void WeightStore::Load(const NetworkPlan& plan, runtime::Reservation& reservation,
                       const ProgressCallback& callback) {
  const auto buffers = plan.settings.share_weights ? LoadShared(plan, reservation, callback)
                                                   : LoadOwn(plan, reservation, callback);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    for (const PlacedWeight& weight : plan.weights[i].weights) {
      loaded_[weight.contents.Key()] = {buffers[i], weight.offset};
    }
  }
  if (plan.streamed_weights.size) Spill(plan);
  for (const graph::Constant& weight : plan.tree.weights) keys_.insert(weight.Key());
}

std::vector<BufferPtr> WeightStore::LoadOwn(const NetworkPlan& plan,
                                            runtime::Reservation& reservation,
                                            const ProgressCallback& callback) {
  std::vector<Block> blocks = plan.WeightBlocks();
  for (const Block& block : plan.StreamBlocks()) blocks.push_back(block);
  engine_.ledger().ReserveLoad(reservation, account_, blocks,
                               plan.RequestBlocks(plan.settings.Requests()));
  engine_.RequireFree(plan.DeviceBytes());
  return UploadBlocks(engine_, account_, plan.weights, reservation, callback);
}

std::vector<BufferPtr> WeightStore::LoadShared(const NetworkPlan& plan,
                                               runtime::Reservation& reservation,
                                               const ProgressCallback& callback) {
  runtime::Ledger& ledger = engine_.ledger();
  ledger.ReserveLoad(reservation, account_, plan.StreamBlocks(),
                     plan.RequestBlocks(plan.settings.Requests()), plan.WeightBlocks());
  std::vector<std::string> names = NameByContents(plan.weights);
  SharedPool& pool = SharedPool::Get();
  const std::lock_guard lock(pool.mutex);
  std::erase_if(pool.blocks, [](const auto& entry) { return entry.second.expired(); });

  std::vector<BufferPtr> buffers;
  std::vector<WeightBlock> missing;
  std::uint64_t present_bytes = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    names[i] += engine_.info().id;
    buffers.push_back(pool.blocks[names[i]].lock());
    if (!buffers.back()) missing.push_back(plan.weights[i]);
    if (buffers.back()) present_bytes += plan.weights[i].size;
  }
  runtime::Reservation pool_reservation;
  ledger.Reserve(pool_reservation, ledger.shared_pool(), BlocksOf(engine_, missing));
  engine_.RequireFree(plan.DeviceBytes() - present_bytes);
  const auto uploaded =
      UploadBlocks(engine_, ledger.shared_pool(), missing, pool_reservation, callback);
  auto next = uploaded.begin();
  borrowed_.reserve(buffers.size());
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (!buffers[i]) pool.blocks[names[i]] = buffers[i] = *next++;
    ledger.Borrow(account_, buffers[i]->block());
    borrowed_.push_back(buffers[i]->block());
  }
  return buffers;
}

void WeightStore::Spill(const NetworkPlan& plan) {
  const WeightBlock& block = plan.streamed_weights;
  spill_ = std::make_unique<SpillFile>(plan.settings.cache_directory, block.size);
  Fill({{&block, spill_->data(), nullptr}}, {});
  for (const PlacedWeight& weight : block.weights) {
    loaded_[weight.contents.Key()] = {.streamed = spill_->data() + weight.offset};
  }
}

std::vector<WeightLocation> WeightStore::Locate(const std::vector<graph::Constant>& weights,
                                                std::uint64_t max_allocation) {
  const std::lock_guard lock(mutex_);
  std::erase_if(late_, [](const auto& entry) { return entry.second.buffer.expired(); });
  const auto find = [&](const graph::Constant& weight) -> WeightLocation {
    if (const auto found = loaded_.find(weight.Key()); found != loaded_.end()) return found->second;
    const auto late = late_.find(weight.Key());
    if (late == late_.end()) return {};
    return {.buffer = late->second.buffer.lock(), .offset = late->second.offset, .late = true};
  };
  std::vector<WeightLocation> locations;
  std::vector<graph::Constant> missing;
  for (const graph::Constant& weight : weights) {
    const WeightLocation& location = locations.emplace_back(find(weight));
    if (!location.buffer && !location.streamed) missing.push_back(weight);
  }
  if (missing.empty()) return locations;

  const auto blocks = PackWeights(missing, max_allocation, false);
  runtime::Reservation reservation;
  engine_.ledger().Reserve(reservation, account_, BlocksOf(engine_, blocks));
  const auto buffers = UploadBlocks(engine_, account_, blocks, reservation, {});
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    for (const PlacedWeight& weight : blocks[i].weights)
      late_[weight.contents.Key()] = {buffers[i], weight.offset};
  }
  for (std::size_t i = 0; i < weights.size(); ++i) locations[i] = find(weights[i]);
  return locations;
}

}  // namespace tonnage::plugin
