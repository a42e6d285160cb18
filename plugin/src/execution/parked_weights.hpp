#pragma once

#include <optional>

#include "execution/per_device.hpp"
#include "execution/spill_file.hpp"

namespace tonnage::plugin {

/// A device's HOST_MEMORY_BUDGET: the pinned memory that ParkedWeights may take. With none set,
/// that is half of the host's memory, since the system can neither swap nor drop it. Thread-safe.
class HostBudget {
 public:
  static HostBudget& Of(runtime::Engine& engine) { return PerDevice<HostBudget>(engine); }
  explicit HostBudget(runtime::Engine& engine);

  /// Throws InvalidArgument if more than `budget` is in use.
  void SetBudget(std::optional<std::uint64_t> budget);
  std::optional<std::uint64_t> budget() const;
  /// What is left of `budget`.
  std::uint64_t Available(std::optional<std::uint64_t> budget) const;

 private:
  friend class ParkedWeights;

  bool TryTake(std::uint64_t bytes);
  void GiveBack(std::uint64_t bytes);

  const std::string device_;
  const std::uint64_t default_limit_;
  mutable std::recursive_mutex mutex_;
  std::optional<std::uint64_t> budget_;
  std::uint64_t used_ = 0;
};

/// Room on the host for packed weights that a device will be sent again and again. Beside a
/// discrete GPU it is pinned, if the HostBudget and the driver allow. Otherwise it is a SpillFile.
class ParkedWeights {
 public:
  /// `size` is not 0. Throws OutOfMemory if there is room in neither.
  ParkedWeights(runtime::Engine& engine, const runtime::AccountPtr& account, std::uint64_t size,
                const std::string& folder);
  ParkedWeights(const ParkedWeights&) = delete;
  ParkedWeights& operator=(const ParkedWeights&) = delete;
  ~ParkedWeights();

  std::byte* data() const { return pinned_ ? pinned_->host() : file_->data(); }
  bool pinned() const { return pinned_ != nullptr; }

 private:
  HostBudget& budget_;
  runtime::BufferPtr pinned_;
  std::optional<SpillFile> file_;
};

}  // namespace tonnage::plugin
