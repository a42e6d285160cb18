#include "memory/tally.hpp"

#include <algorithm>
#include <string>

namespace tonnage::runtime {

void Tally::Counter::Add(std::uint64_t bytes) {
  current += bytes;
  peak = std::max(peak, current);
}

void Tally::Add(const Block& block, bool resident) {
  const auto type = static_cast<std::size_t>(block.type);
  for (std::size_t i = 0; i < block.bytes.size(); ++i) held_[type].bytes[i] += block.bytes[i];
  by_type_[type].Add(block.size());
  total_.Add(block.size());
  (resident ? resident_ : host_).Add(block.size());
  held_[type].rounding += block.rounding;
  if (resident) committed_.Add(block.size() + block.rounding);
}

void Tally::Remove(const Block& block, bool resident) {
  const auto type = static_cast<std::size_t>(block.type);
  for (std::size_t i = 0; i < block.bytes.size(); ++i) held_[type].bytes[i] -= block.bytes[i];
  by_type_[type].current -= block.size();
  total_.current -= block.size();
  (resident ? resident_ : host_).current -= block.size();
  held_[type].rounding -= block.rounding;
  if (resident) committed_.current -= block.size() + block.rounding;
}

void Tally::ResetPeaks() {
  for (auto& counter : by_type_) counter.peak = counter.current;
  for (auto* counter : {&total_, &resident_, &host_, &committed_}) counter->peak = counter->current;
}

Block Tally::Held(MemoryType type) const {
  Block block = held_[static_cast<std::size_t>(type)];
  block.type = type;
  return block;
}

MemoryFigures Tally::Figures() const {
  MemoryFigures figures;
  for (std::size_t type = 0; type < kMemoryTypeNames.size(); ++type) {
    const std::string type_name(kMemoryTypeNames[type]);
    figures.statistics[type_name] = by_type_[type].current;
    figures.peak_statistics[type_name] = by_type_[type].peak;
    for (std::size_t purpose = 0; purpose < kPurposeNames.size(); ++purpose) {
      const std::string purpose_name(kPurposeNames[purpose]);
      figures.breakdown[purpose_name] += held_[type].bytes[purpose];
      figures.by_purpose[purpose_name][type_name] = held_[type].bytes[purpose];
    }
  }
  figures.current_bytes = total_.current;
  figures.peak_bytes = total_.peak;
  figures.device_bytes = resident_.peak;
  figures.host_bytes = host_.peak;
  figures.committed_bytes = committed_.peak;
  return figures;
}

}  // namespace tonnage::runtime
