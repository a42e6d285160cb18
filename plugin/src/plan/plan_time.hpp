#pragma once

#include "plan/network_plan.hpp"

namespace tonnage::plugin {

/// Amounts a second, and times in seconds.
struct Rates {
  /// The time of tiles whose kernels take `computing`, and whose transfers have `bytes`, in all.
  double OfTiles(double computing, double bytes, double tiles, int buffers) const;

  double flops;
  double memory;
  double transfer;   ///< from the host
  double streaming;  ///< the same, for weights
  bool overlaps;     ///< whether transfers cost the kernels no time
  double launch = 4.5e-6;
  double send = 8e-6;        ///< the wait before a batch of weights is on its way
  double send_calls = 0;     ///< the host's time to order it between two queues
  double handover = 0;       ///< until one queue learns that the other has come so far
  double partition = 60e-6;  ///< the waits between one tile and the next
};

/// A GPU's are fitted to an H100, and a CPU's to PoCL on AVX-512, and both scaled by the cores.
Rates RatesOf(const runtime::DeviceInfo& device, ElementType precision, bool is_pinned);

/// About how many seconds one inference takes, from host to host. It serves to compare the plans of
/// one network, and is a pure function. `is_pinned` says where streamed weights wait.
double ModelledSeconds(const NetworkPlan& plan, bool is_pinned);

}  // namespace tonnage::plugin
