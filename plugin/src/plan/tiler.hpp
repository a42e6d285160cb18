#pragma once

#include "plan/partitioner.hpp"
#include "plan/tiles/borders.hpp"

namespace tonnage::plugin {

/// A second buffer lets the transfers of one tile overlap the kernels of another.
inline int MostTileBuffers(const runtime::DeviceInfo& device) { return device.is_discrete ? 2 : 1; }

/// What a stream may hold for a tile.
struct TileLimit {
  /// How much of the tightest limit a stage takes: above 1 if it does not fit.
  double LoadOf(const StageNode& node, const runtime::DeviceInfo& device) const;
  double LoadOf(const std::vector<StageNodePtr>& nodes, const runtime::DeviceInfo& device) const;

  std::uint64_t bytes = UINT64_MAX;  ///< the arena and the buffers together
  std::uint64_t arena = UINT64_MAX;
  std::uint64_t buffer = UINT64_MAX;
};

/// Cuts a model, at one shape of its inputs, along the axes of its image or volume. If its batch
/// can be split, that runs a row at a time.
class Tiler {
 public:
  Tiler(const Partitioner& partitioner, ElementType precision);

  bool CanTile() const { return !courses_.empty(); }
  /// The fastest that was found, or null.
  TilingPtr Within(const TileLimit& limit, int buffers);
  /// A lower limit at which tiles would still cost next to nothing, or else the same.
  std::uint64_t LeanerThan(std::uint64_t bytes, int buffers) const;
  /// With every region as short and every tile as small as can be. Null if a kernel refuses that.
  TilingPtr Smallest();
  /// About what that holds, without compiling it.
  std::uint64_t SmallestBytes() const;
  /// What keeps the tiles from being smaller than in Smallest, as a sentence.
  std::string Obstacle() const;

 private:
  tiles::Machine MachineFor(int buffers) const;
  std::vector<tiles::Region> RegionsOf(const tiles::Borders& borders) const;
  std::optional<tiles::Grid> GridWithin(const tiles::Region& region, const TileLimit& limit,
                                        int buffers);
  TilingPtr Within(const tiles::Borders& borders, const TileLimit& limit, int buffers);
  TilingPtr Build(const std::vector<tiles::Region>& regions, const std::vector<tiles::Grid>& grids,
                  int buffers);
  /// The first node of the region that cannot be cut along the image, or null.
  const Node* BlockerOf(const tiles::Region& region) const;
  std::string EndingOf(const tiles::Region& region, const tiles::Region& next) const;

  const Partitioner& partitioner_;
  const ElementType precision_;
  const std::unique_ptr<const tiles::WholeGraph> whole_;
  const std::vector<tiles::Course> courses_;
  std::optional<tiles::BorderFinder> borders_;
  tiles::TileCompiler compiler_;
};

/// Why partitions and tiles can make a model no smaller than they do, a sentence each.
std::vector<std::string> LimitsOfParts(const Partitioner& partitioner, ElementType precision);

/// For an inference whose shapes the load did not plan: the whole as one tile, or else the fewest
/// partitions, or else tiles. If nothing is within the limit, it is the smallest that there is.
/// Null if the model cannot be cut at all.
TilingPtr TileForInference(const StageCompiler& compiler, const Settings& settings,
                           const std::vector<Shape>& shapes, const TileLimit& limit, int buffers);

}  // namespace tonnage::plugin
