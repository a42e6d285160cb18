#pragma once

#include <condition_variable>
#include <list>
#include <optional>

#include "execution/merged_launcher.hpp"
#include "execution/places.hpp"
#include "execution/scratch.hpp"
#include "execution/stage_cache.hpp"

namespace tonnage::plugin {

/// A kernel that remembers its arguments, so that the driver hears only of changes.
class BoundKernel {
 public:
  BoundKernel(runtime::Engine& engine, const ReadyLaunch& ready)
      : kernel_(engine, ready.program, ready.launch->entry) {}

  const runtime::Kernel& Bind(const Launch& launch, const Places& places);
  bool is_new() const { return arguments_.empty(); }

 private:
  struct Remembered {
    std::uint64_t buffer_id = UINT64_MAX;
    std::uint64_t offset = UINT64_MAX;
    Bytes value;
  };

  runtime::Kernel kernel_;
  std::vector<Remembered> arguments_;
  const Launch* bound_launch_ = nullptr;
  std::uint64_t bound_version_ = 0;
};

/// What one inference at a time needs for itself: a queue, kernel objects and an arena.
struct Stream {
  Stream(runtime::Engine& device, const runtime::AccountPtr& account, const NetworkPlan& plan);

  BoundKernel& KernelFor(const ReadyLaunch& ready);
  /// For a stage that has a merged program.
  runtime::Kernel& MergedKernelFor(const LoadedStage& stage);
  /// Moves tiles beside the kernels. A network that is first tiled after its load makes it then.
  runtime::Queue& TransferQueue();
  void Drain() noexcept;

  runtime::Engine& engine;
  Scratch scratch;
  runtime::Queue queue;
  std::optional<runtime::Queue> weight_queue;  ///< sends streamed weights beside the kernels
  std::optional<runtime::Queue> transfer_queue;
  std::vector<std::optional<BoundKernel>> kernels;
  Places places;
  std::map<runtime::ProgramPtr, runtime::Kernel> merged_kernels;
  std::unique_ptr<MergedLauncher> merged_launcher;  ///< null until a stage has merged steps
  bool released = false;
};

/// A network's streams. Thread-safe.
class StreamPool {
 public:
  /// Holds a stream until it goes.
  class Lease {
   public:
    /// Waits its turn for a stream. After Release, it first retakes the memory of all idle ones,
    /// and so may throw. Under RESIDENCY=ON_DEMAND, that is left to the Tenancy.
    explicit Lease(StreamPool& pool);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Stream& stream() const { return *stream_; }
    bool retook_memory() const { return retook_memory_; }
    void ReleaseMemoryAfterwards() { release_afterwards_ = true; }

   private:
    StreamPool& pool_;
    Stream* stream_ = nullptr;
    bool retook_memory_ = false;
    bool release_afterwards_ = false;
  };

  StreamPool(runtime::Engine& engine, runtime::AccountPtr account, const NetworkPlan& plan)
      : engine_(engine), account_(std::move(account)), plan_(plan) {}

  /// Makes the plan's streams, with kernel objects for `stages`.
  void Load(const std::vector<LoadedStagePtr>& stages, runtime::Reservation& reservation);
  /// Frees the scratch of the idle streams.
  void Release();
  /// What the idle streams hold on the device beyond the plan's scratch.
  std::uint64_t Leftovers();
  void DropLeftovers();
  /// Frees the device's memory in all streams, while no inference runs.
  void LeaveDevice();

 private:
  /// The stream's scratch, cut down to the plan's.
  ScratchLayout Planned(const Stream& stream) const;
  void ReleaseIdle();
  void Retake();

  runtime::Engine& engine_;
  const runtime::AccountPtr account_;
  const NetworkPlan& plan_;
  std::vector<std::unique_ptr<Stream>> streams_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<Stream*> idle_;
  std::list<const Lease*> line_;
};

}  // namespace tonnage::plugin
