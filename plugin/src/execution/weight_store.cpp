#include "execution/weight_store.hpp"

#include "execution/weight_upload.hpp"

namespace tonnage::plugin {

using runtime::Block;
using runtime::Buffer;
using runtime::BufferPtr;
using Turn = runtime::Residency::Turn;

WeightStore::~WeightStore() { Evict(); }

void WeightStore::Load(runtime::Reservation& reservation, const ProgressCallback& callback) {
  buffers_.resize(plan_.weights.size());
  positions_ = {0};
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    for (const PlacedWeight& weight : plan_.weights[i].weights) {
      loaded_[weight.contents.Key()] = {
          .loaded = &buffers_[i],
          .offset = weight.offset,
          .end = positions_[i] + weight.offset + weight.contents.type().Bytes()};
    }
    positions_.push_back(positions_[i] + plan_.weights[i].size);
  }
  if (plan_.settings.on_demand) {
    Park(callback);
  } else if (plan_.settings.share_weights) {
    LoadShared(reservation, callback);
  } else {
    LoadOwn(reservation, callback);
  }
  if (plan_.streamed_weights.size) ParkStreamed();
  for (const graph::Constant& weight : plan_.tree.weights) keys_.insert(weight.Key());
}

void WeightStore::LoadOwn(runtime::Reservation& reservation, const ProgressCallback& callback) {
  runtime::Ledger& ledger = engine_.ledger();
  std::vector<Block> blocks = plan_.WeightBlocks();
  for (const Block& block : plan_.StreamBlocks()) blocks.push_back(block);
  ledger.residency().Run(nullptr, [&](Turn&) {
    ledger.ReserveLoad(reservation, account_, blocks,
                       plan_.RequestBlocks(plan_.settings.Requests()));
  });
  ledger.residency().Run(nullptr, [&](Turn&) { engine_.RequireFree(plan_.CommittedBytes()); });
  Hold(UploadBlocks(engine_, account_, plan_.weights, reservation, callback));
}

void WeightStore::LoadShared(runtime::Reservation& reservation, const ProgressCallback& callback) {
  runtime::Ledger& ledger = engine_.ledger();
  const std::vector<Block> blocks = plan_.WeightBlocks();
  ledger.residency().Run(nullptr, [&](Turn&) {
    ledger.ReserveLoad(reservation, account_, plan_.StreamBlocks(),
                       plan_.RequestBlocks(plan_.settings.Requests()), blocks);
  });
  shared_names_ = NameByContents(plan_.weights);
  SharedWeights& pool = SharedWeights::Of(engine_);
  ledger.residency().Run(nullptr, [&](Turn& turn) {
    Hold(pool.Get(shared_names_, blocks, [&](const auto& indices, runtime::Reservation& room) {
      std::vector<WeightBlock> missing;
      const auto granularity = runtime::Granularity::Of(engine_.info());
      std::uint64_t needed = plan_.CommittedBytes();
      for (const Block& block : blocks) needed -= granularity.Committed(block.size());
      for (const std::size_t i : indices)
        needed += granularity.Committed(missing.emplace_back(plan_.weights[i]).size);
      engine_.RequireFree(needed);
      turn.Pass();
      return UploadBlocks(engine_, ledger.shared_pool(), missing, room, callback);
    }));
  });
  for (std::size_t i = 0; i < buffers_.size(); ++i)
    anchors_.push_back(pool.AnchorOf(shared_names_[i], buffers_[i]));
}

void WeightStore::Park(const ProgressCallback& callback) {
  runtime::Ledger& ledger = engine_.ledger();
  const std::vector<Block> requests = plan_.RequestBlocks(plan_.settings.Requests());
  std::vector<Block> own = plan_.StreamBlocks();
  std::vector<Block> shared;
  for (const Block& block : plan_.WeightBlocks())
    (plan_.settings.share_weights ? shared : own).push_back(block);
  ledger.RequireRoom(account_, own, shared, requests);
  ledger.residency().Run(nullptr, [&](Turn&) {
    runtime::Reservation nothing;
    ledger.ReserveLoad(nothing, account_, {}, requests);
    if (shared.empty()) engine_.RequireFree(plan_.CommittedBytes());
  });
  if (buffers_.empty()) return;
  if (!shared.empty()) shared_names_ = NameByContents(plan_.weights);
  parked_.emplace(engine_, account_, positions_.back(), plan_.settings.cache_directory);
  PackOnHost(plan_.weights, parked_->data(), callback);
  if (shared.empty()) returning_.emplace(engine_, parked_->data(), parked_->pinned());
}

void WeightStore::Restore() {
  shared_names_.empty() ? RestoreOwn() : RestoreShared();
  resident_ = true;
}

void WeightStore::RestoreOwn() {
  const std::vector<Block> blocks = plan_.WeightBlocks();
  runtime::Reservation reservation;
  engine_.ledger().Reserve(reservation, account_, blocks);
  std::vector<BufferPtr> buffers;
  buffers.reserve(blocks.size());
  for (const Block& block : blocks) {
    buffers.push_back(
        std::make_shared<Buffer>(engine_, account_, block, reservation, Buffer::Contents::kAny));
  }
  try {
    for (std::size_t i = 0; i < buffers.size(); ++i) returning_->Expect(*buffers[i], positions_[i]);
  } catch (...) {
    returning_->Clear();
    throw;
  }
  Hold(buffers);
}

// Another network may use a block as soon as the pool has it, so it is filled first.
void WeightStore::RestoreShared() {
  const std::vector<Block> blocks = plan_.WeightBlocks();
  const auto make = [&](const std::vector<std::size_t>& missing, runtime::Reservation& room) {
    runtime::Queue& queue = engine_.service_queue();
    std::vector<BufferPtr> made;
    try {
      for (const std::size_t i : missing) {
        made.push_back(std::make_shared<Buffer>(engine_, engine_.ledger().shared_pool(), blocks[i],
                                                room, Buffer::Contents::kAny));
        queue.Write(*made.back(), 0, parked_->data() + positions_[i], blocks[i].size());
      }
      queue.Finish();
    } catch (...) {
      queue.Drain();
      throw;
    }
    return made;
  };
  Hold(SharedWeights::Of(engine_).Get(shared_names_, blocks, make));
}

void WeightStore::Hold(const std::vector<BufferPtr>& buffers) try {
  borrowed_.reserve(shared_names_.size());
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    buffers_[i] = buffers[i];
    if (shared_names_.empty()) continue;
    engine_.ledger().Borrow(account_, buffers[i]->block());
    borrowed_.push_back(buffers[i]->block());
  }
} catch (...) {
  Evict();
  throw;
}

void WeightStore::Evict() noexcept {
  resident_ = false;
  if (returning_) returning_->Clear();
  for (const Block& block : borrowed_) engine_.ledger().Return(account_, block);
  borrowed_.clear();
  for (BufferPtr& buffer : buffers_) buffer.reset();
}

void WeightStore::ParkStreamed() {
  const WeightBlock& block = plan_.streamed_weights;
  streamed_.emplace(engine_, account_, block.size, plan_.settings.cache_directory);
  PackOnHost({block}, streamed_->data(), {});
  for (const PlacedWeight& weight : block.weights) {
    loaded_[weight.contents.Key()] = {.offset = weight.offset, .streamed = &*streamed_};
  }
}

std::vector<WeightLocation> WeightStore::Locate(const std::vector<graph::Constant>& weights) {
  const std::lock_guard lock(mutex_);
  std::erase_if(late_, [](const auto& entry) { return entry.second.buffer.expired(); });
  const auto find = [&](const graph::Constant& weight) -> WeightLocation {
    if (const auto found = loaded_.find(weight.Key()); found != loaded_.end()) return found->second;
    const auto late = late_.find(weight.Key());
    if (late == late_.end()) return {};
    return {.late = late->second.buffer.lock(), .offset = late->second.offset};
  };
  std::vector<WeightLocation> locations;
  std::vector<graph::Constant> missing;
  for (const graph::Constant& weight : weights) {
    const WeightLocation& location = locations.emplace_back(find(weight));
    if (!location.loaded && !location.late && !location.streamed) missing.push_back(weight);
  }
  const auto blocks = PackWeights(missing, plan_.device().max_allocation, false);
  if (blocks.empty()) return locations;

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
