#pragma once

#include <functional>

#include "lowering/lowering.hpp"
#include "tuning/tuning.hpp"

namespace tonnage::plugin {

/// What running one problem with given sizes would take.
struct TileDemand {
  std::int64_t tiles = 1;
  std::int64_t steps = 1;  ///< of each tile's loop
  std::int64_t group_size = 1;
  std::int64_t local_memory = 0;
  std::int64_t resident = 1;     ///< work-groups that a compute unit runs at once
  std::int64_t held_floats = 0;  ///< that a work-item keeps in registers across a step
  bool has_residual = false;
  bool has_exponential = false;
  std::string_view broken_rule;  ///< why the kernel cannot be built so, if it cannot
};

/// Whether a kernel may declare so much local memory.
bool HoldsLocally(const runtime::DeviceInfo& device, std::int64_t bytes);

/// Picks a kernel's sizes for one problem: those of the config's tuning, or else the known tile of
/// least estimated time that stays in registers.
class TileChoice {
 public:
  using Demand = std::function<TileDemand(const Sizes&)>;

  /// Whether any known tile is within the device's limits.
  static bool Exists(const Lowering& lowering, std::string_view kernel, const Demand& demand);

  /// `preferred` sizes hold where nothing is tuned. Throws InvalidArgument if the tuning breaks the
  /// kernel's rules or the device's limits.
  TileChoice(const Lowering& lowering, std::string_view kernel, std::string_view shape,
             const Demand& demand, bool follows_tuning = true, const Sizes& preferred = {});

  bool is_tuned() const { return is_tuned_; }
  const Sizes& sizes() const { return sizes_; }
  /// As the rule estimates it, in nanoseconds.
  double time() const { return time_; }
  /// "kernel@shape size=value,..."
  std::string Label() const;
  /// Defines each size in capitals, and labels the call.
  void AddTo(KernelCall& call) const;

 private:
  std::string name_;
  Sizes sizes_;
  double time_ = 0;
  bool is_tuned_ = false;
};

}  // namespace tonnage::plugin
