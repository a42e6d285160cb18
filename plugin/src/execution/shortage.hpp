#pragma once

#include "execution/group_limit.hpp"
#include "execution/network.hpp"
#include "plan/tiler.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {

/// Finds room for one inference that a budget or the free memory has refused. From the least
/// drastic way to the most: its stream gives up what other shapes left there, then the network's
/// other streams and cached stages do, and then under OVER_BUDGET=ADAPT more weights are streamed,
/// or the inference is cut into partitions or tiles.
class Shortage {
 public:
  explicit Shortage(Network& network) : network_(network) {}

  /// How inputs of these shapes are to be cut, or null if they run whole. It needs a stream.
  TilingPtr TilingFor(const std::vector<Shape>& shapes);
  /// Whether the stream is to hold no more than each stage needs.
  bool keeps_scratch_lean() const { return is_lean_; }
  /// Tells of the stage that is about to take memory, and of what the stream is to hold then.
  /// Throws OutOfMemory if a buffer would pass MAX_ALLOCATION, and tiles are yet to be tried.
  void Enter(StageNodePtr node, const ScratchLayout& needed);

  /// Whether to run the inference again. If not, it ends the error with what would help. Call it
  /// with no stream leased.
  bool Relieve(OutOfMemory& error);
  /// The same, if a kernel cannot take the inference whole.
  bool Relieve(const Unsupported& error);
  /// The same, if the kernel of a tile needs smaller work-groups than it was planned for.
  bool Relieve(const GroupTooLarge& error);

 private:
  bool MayCut() const;
  /// Whether tiles may yet be tried within so many bytes.
  bool TurnToTiles(std::uint64_t bytes);
  void Cut();
  std::string Remedy(const OutOfMemory& error, bool streaming_would_do) const;

  Network& network_;
  StageNodePtr node_;
  std::uint64_t scratch_bytes_ = 0;  // that the stream was to hold for it
  int rearrangements_ = 0;
  bool is_lean_ = false;
  bool dropped_leftovers_ = false;

  std::vector<Shape> shapes_;
  TilingPtr tiling_;  // of the last attempt
  TileLimit limit_;
  int buffers_ = 1;
  std::optional<int> largest_group_;
  bool must_cut_ = false;
  int cuts_ = 0;
  bool can_be_smaller_ = true;
};

}  // namespace tonnage::plugin
