#pragma once

#include <array>

#include "opencl/buffer.hpp"
#include "plan/stage_tree.hpp"

namespace tonnage::plugin {

/// A tensor's bytes on the device. `buffer` is null for an empty tensor.
struct Place {
  const runtime::Buffer* buffer = nullptr;
  std::uint64_t offset = 0;

  std::uint64_t BufferId() const { return buffer ? buffer->id() : 0; }
};

/// The places of one stage's entries, by Space.
class Places {
 public:
  std::vector<Place>& operator[](Space space) {
    return by_space_.at(static_cast<std::size_t>(space));
  }
  Place Resolve(const Address& address) const {
    const Place& base = by_space_[static_cast<std::size_t>(address.space)][address.index];
    return {base.buffer, base.offset + address.offset};
  }

  /// Starts a new version, unless the stage and every place are as at the last call.
  void NoteChanges(const StageNodePtr& node);
  std::uint64_t version() const { return version_; }

 private:
  std::array<std::vector<Place>, 5> by_space_;
  std::uint64_t version_ = 0;
  std::weak_ptr<const StageNode> noted_node_;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> noted_;  // buffer ids and offsets
};

}  // namespace tonnage::plugin
