#pragma once

#include "execution/network.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {

/// Finds room for one inference that a budget or the free memory has refused. From the least
/// drastic way to the most: its stream gives up what other shapes left there, then the network's
/// other streams and cached stages do, and then under OVER_BUDGET=ADAPT more weights are streamed.
class Shortage {
 public:
  explicit Shortage(Network& network) : network_(network) {}

  /// Whether the stream is to hold no more than each stage needs.
  bool keeps_scratch_lean() const { return is_lean_; }
  /// Tells of the stage that is about to take memory.
  void Enter(StageNodePtr node);

  /// Whether to run the inference again. If not, it ends the error with what would help. Call it
  /// with no stream leased.
  bool Relieve(OutOfMemory& error);

 private:
  std::string Remedy(const OutOfMemory& error, bool streaming_would_do) const;

  Network& network_;
  StageNodePtr node_;
  int rearrangements_ = 0;
  bool is_lean_ = false;
  bool dropped_leftovers_ = false;
};

}  // namespace tonnage::plugin
