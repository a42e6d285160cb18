#include "execution/places.hpp"

#include <utility>

namespace tonnage::plugin {

void Places::NoteChanges(const StageNodePtr& node) {
  if (noted_node_.lock() != node) {
    ++version_;
    noted_node_ = node;
  }
  std::size_t index = 0;
  for (const std::vector<Place>& space : by_space_) {
    for (const Place& place : space) {
      if (index == noted_.size()) noted_.emplace_back();
      const std::pair now(place.BufferId(), place.offset);
      if (std::exchange(noted_[index++], now) != now) ++version_;
    }
  }
}

}  // namespace tonnage::plugin
