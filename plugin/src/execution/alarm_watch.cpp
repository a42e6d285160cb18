#include "execution/alarm_watch.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "execution/blob_memory.hpp"
#include "lowering/overflow.hpp"

namespace tonnage::plugin {

void AlarmWatch::BeforeSteps(const Stage& stage) {
  if (!stage.alarm) return;
  const Address& address = stage.alarm->address;
  const bool is_pinned = address.space == Space::kAlarm;
  const Place place = is_pinned ? Pinned() : stream_.places.Resolve(address);
  stream_.places[Space::kAlarm].assign(1, place);
  if (!is_pinned || pinned_) return;
  pinned_ = place.buffer->host() + place.offset;
  std::memcpy(&displaced_, pinned_, sizeof displaced_);
  if (displaced_ == kAlarmRaised) displaced_ = 0;
}

/// A stream with no word of its own borrows one from a pinned output of the request. The end of
/// such an output is best, if it is padding or if this inference has no use for it.
Place AlarmWatch::Pinned() {
  if (const runtime::Buffer* own = stream_.scratch.At({Slot::Kind::kAlarm, 0})) return {own};
  Place place;
  for (const RequestTensors::Port& port : tensors_.outputs) {
    const runtime::Buffer* buffer = port.own ? PinnedBufferOf(*port.own) : nullptr;
    if (!buffer) continue;
    place = {buffer, buffer->size() - sizeof kAlarmRaised};
    shares_a_download_ = place.offset < port.own->byteSize() && !port.blob()->on_device();
    if (!shares_a_download_) break;
  }
  return place;
}

void AlarmWatch::AfterStep(const Stage& stage, std::size_t step) {
  if (!stage.alarm || stage.alarm->address.space == Space::kAlarm || step != stage.alarm->last_step)
    return;
  const Place place = stream_.places.Resolve({Space::kAlarm});
  stream_.queue.Read(&words_.emplace_back(), *place.buffer, place.offset, sizeof kAlarmRaised);
  // A word of an output is about to be written over, but one of the arena would stay raised.
  static constexpr std::uint32_t kQuiet = 0;
  if (stage.alarm->address.space == Space::kArena)
    stream_.queue.Write(*place.buffer, place.offset, &kQuiet, sizeof kQuiet);
}

void AlarmWatch::AfterSteps() {
  if (!pinned_ || !shares_a_download_) return;
  stream_.queue.Finish();
  ReadPinned();
}

void AlarmWatch::ReadPinned() {
  std::byte* const word = std::exchange(pinned_, nullptr);
  if (!word || std::memcmp(word, &kAlarmRaised, sizeof kAlarmRaised) != 0) return;
  std::memcpy(word, &displaced_, sizeof displaced_);
  raised_ = true;
}

bool AlarmWatch::TakeRaised() {
  ReadPinned();
  raised_ = raised_ || std::ranges::count(words_, kAlarmRaised) > 0;
  words_.clear();
  return std::exchange(raised_, false);
}

}  // namespace tonnage::plugin
