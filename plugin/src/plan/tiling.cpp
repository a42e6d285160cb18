#include "plan/tiling.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tonnage::plugin {
namespace {

std::int64_t MostTiles(const std::vector<TiledRegion>& regions) {
  return std::ranges::max(regions, {}, &TiledRegion::tiles).tiles;
}

std::string GridOf(const TiledRegion& region) {
  Shape counts;
  counts.reserve(region.axes.size());
  for (const TiledAxis& axis : region.axes) counts.push_back(axis.tiles);
  return counts.size() > 1 ? fmt::format(", {}", fmt::join(counts, " by ")) : "";
}

}  // namespace

std::int64_t Pass::Axis::Count() const {
  std::int64_t count = 0;
  for (const Strip& strip : strips) count += strip.count;
  return count;
}

std::int64_t Pass::Tiles() const {
  std::int64_t tiles = 1;
  for (const Axis& axis : axes) tiles *= axis.Count();
  return tiles;
}

std::vector<std::int64_t> Pass::Runs() const {
  std::vector<std::int64_t> runs = {1};
  for (const Axis& axis : axes) {
    std::vector<std::int64_t> finer(runs.size() * axis.variants);
    for (std::size_t i = 0; i < runs.size(); ++i) {
      for (const Strip& strip : axis.strips)
        finer[i * axis.variants + strip.variant] += runs[i] * strip.count;
    }
    runs = std::move(finer);
  }
  return runs;
}

std::vector<StageNodePtr> Tiling::Stages() const {
  std::vector<StageNodePtr> stages;
  for (const Pass& pass : passes)
    stages.insert(stages.end(), pass.stages.begin(), pass.stages.end());
  return stages;
}

std::uint64_t Tiling::BetweenBytes() const {
  std::vector<std::uint64_t> by_pass(passes.size() + 1);
  for (const TiledTensor& tensor : tensors) {
    if (tensor.kind != TiledTensor::Kind::kBetween) continue;
    for (int pass = tensor.first_pass; pass <= tensor.last_pass; ++pass)
      by_pass[pass] += tensor.type.Bytes();
  }
  return std::ranges::max(by_pass);
}

void Tiling::Describe(MemoryPlan& report) const {
  report.partitions = Partitions();
  report.partition_rows = rows;
  report.tiles = Partitions() * (regions.empty() ? 1 : MostTiles(regions));
  report.regions = regions;
  report.between_regions_bytes = BetweenBytes();
}

std::vector<std::string> Tiling::Sentences() const {
  std::vector<std::string> sentences;
  if (rows) {
    const std::int64_t rest = batch % rows;
    sentences.push_back(fmt::format("The batch of {} runs in {} partitions of {}{}", batch,
                                    Partitions(), rows,
                                    rest ? fmt::format(", the last of {}", rest) : ""));
  }
  const char* subject = rows ? "Each row" : "The input";
  if (regions.size() == 1) {
    sentences.push_back(
        fmt::format("{} runs in {} tiles{}", subject, regions[0].tiles, GridOf(regions[0])));
  } else if (regions.size() > 1) {
    sentences.push_back(fmt::format(
        "{} runs through {} regions of up to {} tiles, with {} of host memory between them",
        subject, regions.size(), MostTiles(regions), FormatBytes(BetweenBytes())));
  }
  return sentences;
}

std::vector<std::uint64_t> TileOffsets(const Stage& stage) {
  std::vector<std::uint64_t> offsets = {0};
  for (const graph::TensorTypes* types : {&stage.inputs, &stage.outputs}) {
    for (const graph::TensorType& type : *types)
      offsets.push_back(offsets.back() + Aligned(type.Bytes()));
  }
  return offsets;
}

}  // namespace tonnage::plugin
