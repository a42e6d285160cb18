#pragma once

#include <functional>

#include "execution/per_device.hpp"

namespace tonnage::plugin {

/// The blocks of weights that a device's networks share, by the names of NameByContents. A block
/// lasts as long as a network holds it. Thread-safe.
class SharedWeights {
 public:
  /// Keeps a block on the device, and tells the ledger that no eviction will free it.
  class Anchor;
  /// Allocates and fills the blocks at the indices `missing`, from a reservation that covers them.
  using Make = std::function<std::vector<runtime::BufferPtr>(
      const std::vector<std::size_t>& missing, runtime::Reservation&)>;

  static SharedWeights& Of(runtime::Engine& engine) { return PerDevice<SharedWeights>(engine); }
  explicit SharedWeights(runtime::Engine& engine) : engine_(engine) {}

  /// A buffer for each name. Callers take turns, so that no block is made twice.
  std::vector<runtime::BufferPtr> Get(const std::vector<std::string>& names,
                                      const std::vector<runtime::Block>& blocks, const Make& make);
  std::shared_ptr<Anchor> AnchorOf(const std::string& name, const runtime::BufferPtr& buffer);
  /// Whether the block is on the device, and no eviction will free it.
  bool Keeps(const std::string& name) const;
  bool KeepsAny() const;

 private:
  struct Entry {
    std::weak_ptr<runtime::Buffer> buffer;
    std::weak_ptr<Anchor> anchor;
  };

  runtime::Engine& engine_;
  std::mutex turn_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace tonnage::plugin
