#include "lowering/storage.hpp"

#include <algorithm>
#include <utility>

#include "memory/offset_planner.hpp"

namespace tonnage::plugin {
namespace {

// Packing harder than usual is worth it where it saves growing an arena.
constexpr std::uint64_t kEffortToFitCapacity = 200;

std::uint64_t AlignedSize(const Storage& storage) {
  return (std::max<std::uint64_t>(storage.size, 1) + kAlignment - 1) / kAlignment * kAlignment;
}

runtime::Packing Pack(const std::vector<Storage*>& storages, const CompileOptions& options) {
  std::vector<runtime::Lifetime> lifetimes;
  lifetimes.reserve(storages.size());
  for (const Storage* storage : storages) {
    lifetimes.push_back({storage->first_step, storage->last_step + 1, AlignedSize(*storage)});
  }
  runtime::Packing packing = runtime::PackBuffers(lifetimes);
  if (packing.lower_bound <= options.arena_capacity && options.arena_capacity < packing.size) {
    auto tighter = runtime::PackBuffers(lifetimes, {options.arena_capacity, kEffortToFitCapacity});
    if (tighter.size <= options.arena_capacity) return tighter;
  }
  return packing;
}

std::uint64_t MostLive(const std::vector<ArenaBuffer>& buffers, std::size_t steps,
                       bool workspace_only) {
  std::vector<std::int64_t> change(steps + 1);
  for (const ArenaBuffer& buffer : buffers) {
    if (workspace_only && !buffer.is_workspace) continue;
    change[buffer.first_step] += buffer.size;
    change[buffer.last_step + 1] -= buffer.size;
  }
  std::int64_t live = 0;
  std::int64_t most = 0;
  for (const std::int64_t bytes : change) most = std::max(most, live += bytes);
  return most;
}

}  // namespace

int StorageTable::Add(Storage storage) {
  storages_.push_back(std::move(storage));
  return static_cast<int>(storages_.size()) - 1;
}

int StorageTable::Root(int index) const {
  while (storages_[index].parent >= 0) index = storages_[index].parent;
  return index;
}

bool StorageTable::IsFree(int index) const {
  return storages_[index].parent < 0 && storages_[index].address.space == Space::kArena;
}

void StorageTable::Use(int index, int step) {
  Storage& root = storages_[Root(index)];
  root.first_step = std::min(root.first_step, step);
  root.last_step = std::max(root.last_step, step);
}

void StorageTable::Nest(int child, int parent, std::uint64_t offset) {
  Storage& storage = storages_[child];
  storage.parent = parent;
  storage.parent_offset = offset;
  if (storage.last_step < 0) return;
  Use(parent, storage.first_step);
  Use(parent, storage.last_step);
}

void StorageTable::MergeInPlace() {
  for (const auto [out, in, step] : in_place_) {
    const int root = Root(in);
    if (IsFree(out) && IsFree(root) && storages_[out].first_step == step &&
        storages_[root].last_step == step && storages_[root].size == storages_[out].size) {
      Nest(out, root, 0);
    }
  }
}

// Makes every parent a root, since a run of concatenations nests as deep as it is long.
void StorageTable::Flatten() {
  for (bool changed = true; std::exchange(changed, false);) {
    for (Storage& storage : storages_) {
      if (storage.parent < 0 || storages_[storage.parent].parent < 0) continue;
      storage.parent_offset += storages_[storage.parent].parent_offset;
      storage.parent = storages_[storage.parent].parent;
      changed = true;
    }
  }
}

void StorageTable::Plan(std::uint64_t max_allocation, const CompileOptions& options, Stage& stage) {
  if (options.reuse_memory) MergeInPlace();
  Flatten();

  std::vector<Storage*> unplaced;
  for (int i = 0; i < storages_.size(); ++i) {
    if (IsFree(i) && storages_[i].last_step >= 0) unplaced.push_back(&storages_[i]);
  }

  const auto place = [&](Storage& storage, std::uint64_t offset) {
    const int block = static_cast<int>(stage.arena_blocks.size()) - 1;
    stage.arena_blocks.back() = std::max(stage.arena_blocks.back(), offset + AlignedSize(storage));
    storage.address = {Space::kArena, block, offset};
    stage.buffers.push_back({storage.layer->name, storage.is_workspace, storage.address,
                             AlignedSize(storage), storage.first_step, storage.last_step});
  };
  if (!options.reuse_memory) {
    // With a block for each tensor, a checker such as Oclgrind sees a kernel leave one.
    for (Storage* storage : std::exchange(unplaced, {})) {
      stage.arena_blocks.emplace_back();
      place(*storage, 0);
    }
  }
  // What a packing puts beyond the largest allocation is packed again, in a further block. A tensor
  // that is itself too large is still placed: the load refuses it, unless it can adapt.
  while (!unplaced.empty()) {
    const runtime::Packing packing = Pack(unplaced, options);
    stage.arena_blocks.emplace_back();
    std::vector<Storage*> beyond;
    for (int i = 0; i < unplaced.size(); ++i) {
      Storage& storage = *unplaced[i];
      const std::uint64_t end = packing.offsets[i] + AlignedSize(storage);
      if (end > max_allocation && packing.offsets[i] > 0) {
        beyond.push_back(&storage);
      } else {
        place(storage, packing.offsets[i]);
      }
    }
    unplaced = std::move(beyond);
  }
  stage.arena_lower_bound = MostLive(stage.buffers, stage.steps.size(), false);
  stage.workspace_bytes = MostLive(stage.buffers, stage.steps.size(), true);
}

Address StorageTable::Resolve(int index, std::uint64_t offset) const {
  for (; storages_[index].parent >= 0; index = storages_[index].parent) {
    offset += storages_[index].parent_offset;
  }
  Address address = storages_[index].address;
  address.offset += offset;
  return address;
}

}  // namespace tonnage::plugin
