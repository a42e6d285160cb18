#pragma once

#include <deque>

#include "execution/request_tensors.hpp"

namespace tonnage::plugin {

/// Finds the OverflowAlarm of each stage in one inference a place, and reads it. It must outlast
/// the commands that it enqueues.
class AlarmWatch {
 public:
  AlarmWatch(const RequestTensors& tensors, Stream& stream) : tensors_(tensors), stream_(stream) {}
  AlarmWatch(const AlarmWatch&) = delete;
  AlarmWatch& operator=(const AlarmWatch&) = delete;

  /// Gives Space::kAlarm its place, once the stage's other spaces have theirs.
  void BeforeSteps(const Stage& stage);
  void AfterStep(const Stage& stage, std::size_t step);
  /// Call it before any output is downloaded.
  void AfterSteps();
  /// Whether an alarm was raised since the last call. The stream must be idle.
  bool TakeRaised();

 private:
  Place Pinned();
  void ReadPinned();

  const RequestTensors& tensors_;
  Stream& stream_;
  std::byte* pinned_ = nullptr;  // until it is read
  std::uint32_t displaced_ = 0;  // what was there before
  bool shares_a_download_ = false;
  std::deque<std::uint32_t> words_;  // read from the device
  bool raised_ = false;
};

}  // namespace tonnage::plugin
