#include "execution/tenancy.hpp"

#include <utility>

namespace tonnage::plugin {
namespace {

using runtime::Residency;

Residency::Rank RankOf(Priority priority) {
  if (priority == Priority::kMedium) return Residency::Rank::kMedium;
  return priority == Priority::kLow ? Residency::Rank::kLow : Residency::Rank::kHigh;
}

std::optional<Residency::Clock::duration> IdleTimeout(const Settings& settings) {
  if (!settings.idle_seconds) return std::nullopt;
  return std::chrono::duration_cast<Residency::Clock::duration>(
      std::chrono::duration<double>(*settings.idle_seconds));
}

}  // namespace

Tenancy::Tenancy(runtime::Engine& engine, runtime::AccountPtr account, const NetworkPlan& plan,
                 WeightStore& weights, StageCache& stages, StreamPool& streams)
    : engine_(engine),
      account_(std::move(account)),
      plan_(plan),
      weights_(weights),
      stages_(stages),
      streams_(streams),
      arenas_(SharedArenas::Of(engine)),
      tenant_(engine.ledger().residency(), RankOf(plan.settings.priority),
              IdleTimeout(plan.settings), [this] { Leave(); }) {}

Tenancy::~Tenancy() {
  counts_ = false;
  Evict();
}

void Tenancy::Run(std::span<Stream* const> streams, const std::function<void()>& work,
                  const std::atomic<bool>* cancelled) {
  const auto visit = [&](Residency::Turn& turn) {
    try {
      Enter(streams);
      turn.Pass();
      work();
    } catch (...) {
      for (Stream* stream : streams) stream->scratch.ReturnArenas();
      throw;
    }
    for (Stream* stream : streams) stream->scratch.ReturnArenas();
  };
  engine_.ledger().residency().Run(&tenant_, visit, cancelled);
}

void Tenancy::Enter(std::span<Stream* const> streams) {
  std::unique_lock restoring(restoring_);
  const bool is_away = !weights_.resident();
  if (is_away) {
    // Nobody should leave for the sake of a network that then does not fit.
    std::vector<runtime::Block> own;
    std::vector<runtime::Block> shared;
    (plan_.settings.share_weights ? shared : own) = plan_.WeightBlocks();
    for (const auto& [slot, block] : plan_.scratch) own.push_back(block);
    engine_.ledger().RequireRoom(account_, own, shared);
  }
  try {
    // The arena comes first, or making room for the weights would free the spare that it can use.
    for (Stream* stream : streams) stream->scratch.Grow(plan_.scratch);
    if (!is_away) return;
    weights_.Restore();
  } catch (...) {
    for (Stream* stream : streams) {
      if (is_away) stream->scratch.LeaveDevice();
    }
    throw;
  }
  engine_.ledger().SetResident(account_, true);
  counts_ = true;
}

void Tenancy::Fetch(std::span<Stream* const> streams) {
  Run(streams, [&] {
    WeightReturn* returning = weights_.returning();
    if (!returning) return;
    runtime::Staging staging(streams.front()->scratch.StagingRing());
    try {
      returning->Finish(staging);
    } catch (...) {
      returning->Rewind();
      throw;
    }
  });
}

void Tenancy::Evict() {
  tenant_.Evict();
  // If it had left already, an arena of its size may have been on loan then.
  arenas_.Forget(account_);
}

void Tenancy::Leave() noexcept {
  const bool is_eviction = weights_.resident() && counts_;
  stages_.DropLateWeights();
  streams_.LeaveDevice();
  weights_.Evict();
  arenas_.Forget(account_);
  if (!is_eviction) return;
  engine_.ledger().SetResident(account_, false);
  plan_.settings.log.Debug("'{}' is evicted from {}", plan_.compiler.model().name,
                           engine_.info().id);
}

}  // namespace tonnage::plugin
