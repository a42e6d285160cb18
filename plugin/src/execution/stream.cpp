#include "execution/stream.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/interruption.hpp"

namespace tonnage::plugin {

const runtime::Kernel& BoundKernel::Bind(const Launch& launch, const Places& places) {
  if (bound_launch_ == &launch && bound_version_ == places.version()) return kernel_;
  bound_launch_ = nullptr;
  arguments_.resize(launch.arguments.size());
  unsigned parameter = 0;
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    Remembered& last = arguments_[i];
    if (const auto* value = std::get_if<Bytes>(&launch.arguments[i])) {
      if (last.value != *value) {
        kernel_.SetBytes(parameter, value->data(), value->size());
        last.value = *value;
      }
      parameter += 1;
      continue;
    }
    const Place place = places.Resolve(std::get<Address>(launch.arguments[i]));
    const std::uint64_t id = place.BufferId();
    if (last.buffer_id != id) kernel_.SetBuffer(parameter, place.buffer);
    last.buffer_id = id;
    if (last.offset != place.offset)
      kernel_.SetBytes(parameter + 1, &place.offset, sizeof place.offset);
    last.offset = place.offset;
    parameter += 2;
  }
  bound_launch_ = &launch;
  bound_version_ = places.version();
  return kernel_;
}

Stream::Stream(runtime::Engine& device, const runtime::AccountPtr& account, const NetworkPlan& plan)
    : engine(device),
      scratch(device, account, plan.settings.on_demand ? &SharedArenas::Of(device) : nullptr),
      queue(device, plan.settings.count_performance) {
  if (plan.streamed_weights.size) weight_queue.emplace(device, plan.settings.count_performance);
  if (plan.scratch.contains({Slot::Kind::kTile, 1})) TransferQueue();
}

runtime::Queue& Stream::TransferQueue() {
  return transfer_queue ? *transfer_queue : transfer_queue.emplace(engine);
}

BoundKernel& Stream::KernelFor(const ReadyLaunch& ready) {
  if (kernels.size() <= ready.kernel) kernels.resize(ready.kernel + 1);
  std::optional<BoundKernel>& kernel = kernels[ready.kernel];
  return kernel ? *kernel : kernel.emplace(engine, ready);
}

runtime::Kernel& Stream::MergedKernelFor(const LoadedStage& stage) {
  if (!merged_launcher) merged_launcher = MergedLauncher::factory(engine, queue);
  const runtime::ProgramPtr& program = stage.merged_program;
  return merged_kernels.try_emplace(program, engine, program, stage.node->stage.merging.entry)
      .first->second;
}

void Stream::Drain() noexcept {
  queue.Drain();
  if (weight_queue) weight_queue->Drain();
  if (transfer_queue) transfer_queue->Drain();
}

StreamPool::Lease::Lease(StreamPool& pool) : pool_(pool) {
  std::unique_lock lock(pool.mutex_);
  const auto place = pool.line_.insert(pool.line_.end(), this);
  const auto leave_line = [&] {
    pool.line_.erase(place);
    pool.returned_.notify_all();
  };
  try {
    WaitInterruptibly(pool.returned_, lock,
                      [&] { return pool.line_.front() == this && !pool.idle_.empty(); });
    retook_memory_ = pool.idle_.back()->released;
    if (retook_memory_) pool.Retake();
  } catch (...) {
    leave_line();
    throw;
  }
  leave_line();
  stream_ = pool.idle_.back();
  pool.idle_.pop_back();
}

StreamPool::Lease::~Lease() {
  const std::lock_guard lock(pool_.mutex_);
  pool_.idle_.push_back(stream_);
  if (release_afterwards_ && !pool_.plan_.settings.on_demand) pool_.ReleaseIdle();
  pool_.returned_.notify_all();
}

void StreamPool::Load(const std::vector<LoadedStagePtr>& stages,
                      runtime::Reservation& reservation) {
  for (int i = 0; i < plan_.settings.streams; ++i) {
    Stream& stream = *streams_.emplace_back(std::make_unique<Stream>(engine_, account_, plan_));
    if (!plan_.settings.on_demand) stream.scratch.Allocate(plan_.scratch, reservation);
    for (const LoadedStagePtr& stage : stages) {
      if (stage->merged_program) stream.MergedKernelFor(*stage);
      for (const ReadyLaunch& ready : stage->launches) {
        if (ready.launch) stream.KernelFor(ready);
      }
    }
    idle_.push_back(&stream);
  }
}

void StreamPool::Release() {
  const std::lock_guard lock(mutex_);
  ReleaseIdle();
}

ScratchLayout StreamPool::Planned(const Stream& stream) const {
  ScratchLayout layout;
  for (const auto& [slot, block] : stream.scratch.layout()) {
    const auto planned = plan_.scratch.find(slot);
    if (!runtime::IsResident(block.type, engine_.info().is_discrete)) {
      layout[slot] = block;
    } else if (planned != plan_.scratch.end()) {
      layout[slot] = std::ranges::min(block, planned->second, {}, &runtime::Block::size);
    }
  }
  return layout;
}

std::uint64_t StreamPool::Leftovers() {
  const std::lock_guard lock(mutex_);
  std::vector<std::uint64_t> by_stream;
  for (const Stream* stream : idle_) {
    std::uint64_t& bytes = by_stream.emplace_back();
    for (const auto& [slot, block] : stream->scratch.layout()) bytes += block.size();
    for (const auto& [slot, block] : Planned(*stream)) bytes -= block.size();
  }
  // The last is the one that the next inference takes, and can reuse.
  if (!by_stream.empty()) by_stream.pop_back();
  return std::reduce(by_stream.begin(), by_stream.end());
}

void StreamPool::DropLeftovers() {
  const std::lock_guard lock(mutex_);
  for (Stream* stream : idle_) {
    if (stream != idle_.back()) stream->scratch.Resize(Planned(*stream));
  }
}

void StreamPool::LeaveDevice() {
  const std::lock_guard lock(mutex_);
  for (const auto& stream : streams_) stream->scratch.LeaveDevice();
}

void StreamPool::ReleaseIdle() {
  for (Stream* stream : idle_) {
    stream->scratch.Clear();
    stream->released = !plan_.settings.on_demand;
  }
}

void StreamPool::Retake() {
  std::vector<Stream*> released;
  std::vector<runtime::Block> blocks;
  for (Stream* stream : idle_) {
    if (!stream->released) continue;
    released.push_back(stream);
    for (const auto& [slot, block] : plan_.scratch) blocks.push_back(block);
  }
  runtime::Reservation reservation;
  engine_.ledger().Reserve(reservation, account_, blocks);
  try {
    for (Stream* stream : released) stream->scratch.Allocate(plan_.scratch, reservation);
  } catch (...) {
    for (Stream* stream : released) stream->scratch.Clear();
    throw;
  }
  for (Stream* stream : released) stream->released = false;
}

}  // namespace tonnage::plugin
