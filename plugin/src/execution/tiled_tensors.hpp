#pragma once

#include "execution/port_transfers.hpp"
#include "execution/spill_file.hpp"
#include "plan/tiling.hpp"

namespace tonnage::plugin {

/// Where the tensors of a Tiling are during one inference, and the way between them and a tile.
class TiledTensors {
 public:
  /// What the host has no room for waits in a file, in `spill_folder` if that is not empty.
  TiledTensors(const Tiling& tiling, PortTransfers& ports, std::string spill_folder);

  /// Frees what only earlier passes needed, and takes memory for what this one writes. No command
  /// may be running.
  void Enter(int pass);

  /// Where a box of a transfer's view lies in its tensor, for one of the Tiling's repeats.
  Strided Locate(const Pass::Transfer& transfer, const std::vector<graph::Interval>& box,
                 std::int64_t row) const;
  void Upload(int tensor, const Strided& box, Place to, runtime::Queue& queue,
              runtime::Staging& staging, runtime::Event* done) const;
  void Download(int tensor, const Strided& box, Place from, runtime::Queue& queue,
                runtime::Staging& staging, runtime::Event* done) const;
  /// For a profile.
  std::string_view NameOf(int tensor) const { return homes_[tensor].name; }

 private:
  struct Home {
    std::string_view name = "(between regions)";
    std::byte* host = nullptr;
    const runtime::Buffer* device = nullptr;
    std::shared_ptr<void> owner;
  };

  const Tiling& tiling_;
  const std::string spill_folder_;
  bool spills_ = false;
  std::vector<Home> homes_;
};

}  // namespace tonnage::plugin
