#include "plan/dry_run.hpp"

#include <utility>

namespace tonnage::plugin {

using runtime::Block;

DryRun::DryRun(const runtime::DeviceInfo& device, std::uint64_t limit)
    : device_(device),
      limit_(limit),
      ledger_(device.id, device.is_discrete, nullptr, runtime::Granularity::Of(device)) {}

MemoryFigures DryRun::Load(const NetworkPlan& plan, const std::vector<std::string>& names,
                           Room& room) {
  const Settings& settings = plan.settings;
  Tenant network{ledger_.Open(plan.compiler.model().name, {}, plan.compiler.model().file)};
  const runtime::AccountPtr account = network.account;
  ledger_.SetQueueBytes(account, plan.QueueBytes());
  if (settings.on_demand) ledger_.MakeEvictable(account);
  std::vector<Allocation>& held = settings.on_demand ? network.evictable : staying_;
  std::vector<Allocation> arenas;

  const auto add_weights = [&] {
    const std::vector<Block> blocks = plan.WeightBlocks();
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (!settings.share_weights) {
        held.push_back(Allocate(account, blocks[i]));
        continue;
      }
      held.push_back(names.empty() ? Allocate(ledger_.shared_pool(), blocks[i])
                                   : Share(blocks[i], names[i]));
      ledger_.Borrow(account, blocks[i]);
    }
  };
  const auto add_streams = [&] {
    for (int stream = 0; stream < settings.streams; ++stream) {
      for (const auto& [slot, block] : plan.scratch) {
        if (settings.on_demand && slot.kind == Slot::Kind::kArena) {
          arenas.push_back(BorrowArena(block));
          ledger_.Borrow(account, block);
        } else {
          (ledger_.Resident({block}) ? held : staying_).push_back(Allocate(account, block));
        }
      }
    }
  };
  // Each kind of load has its order, which decides who leaves.
  if (!settings.on_demand) add_weights();
  add_streams();
  if (settings.on_demand) add_weights();
  for (const Block& block : plan.RequestBlocks(settings.Requests()))
    staying_.push_back(Allocate(account, block));
  for (const std::uint64_t bytes :
       {settings.on_demand ? plan.WeightBytes() : 0, plan.streamed_weights.size}) {
    if (!bytes || !room.Pins(bytes, device_)) continue;
    staying_.push_back(
        Allocate(account, {runtime::MemoryType::kUsmHost, runtime::Purpose::kWeights, bytes}));
    room.pinned -= bytes;
  }

  for (const Allocation& arena : arenas) spare_arenas_.emplace(arena->size(), arena);
  if (settings.on_demand) tenants_.push_back(std::move(network));
  return ledger_.Figures(account);
}

DryRun::Allocation DryRun::Allocate(const runtime::AccountPtr& account, const Block& block) {
  const std::uint64_t bytes = ledger_.Resident({block});
  while (bytes && ledger_.claimed() + bytes > limit_ && EvictOne()) {
  }
  runtime::Reservation reservation;
  ledger_.Reserve(reservation, account, {block});
  ledger_.Commit(reservation, block);
  return {new Block(block), [this, account](const Block* held) {
            ledger_.Release(account, *held);
            delete held;
          }};
}

DryRun::Allocation DryRun::BorrowArena(const Block& block) {
  const auto fitting = spare_arenas_.lower_bound(block.size());
  if (fitting != spare_arenas_.end()) return std::move(spare_arenas_.extract(fitting).mapped());
  if (!spare_arenas_.empty()) spare_arenas_.erase(std::prev(spare_arenas_.end()));
  return Allocate(ledger_.shared_arenas(), block);
}

DryRun::Allocation DryRun::Share(const Block& block, const std::string& name) {
  Allocation shared = shared_[name].lock();
  if (!shared) shared_[name] = shared = Allocate(ledger_.shared_pool(), block);
  return shared;
}

bool DryRun::EvictOne() {
  if (!spare_arenas_.empty()) {
    spare_arenas_.erase(spare_arenas_.begin());
  } else if (!tenants_.empty()) {
    const runtime::AccountPtr account = tenants_.front().account;
    tenants_.pop_front();
    ledger_.SetResident(account, false);
  } else {
    return false;
  }
  return true;
}

}  // namespace tonnage::plugin
