#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tonnage::plugin {

/// Sizes by name. In a whole tuning, a name is "kernel.size", or "kernel@shape.size" for the layers
/// of one shape; within one kernel it is just the size's, such as "tile_m".
using Sizes = std::map<std::string, std::int64_t, std::less<>>;

/// A set of sizes that a kernel is known to run well with, and its times in nanoseconds on an H100.
struct Tile {
  Sizes sizes;
  double step = 0;        ///< for one step of its loop, on a compute unit that is kept full
  double lone_step = 0;   ///< the same when it has the unit to itself
  double finish = 0;      ///< to start the tile and to store it
  double hidden = 0;      ///< more of that, which a second team's steps hide
  double residual = 0;    ///< more again, where the epilogue reads one
  double activation = 0;  ///< more than other tiles take for an exponential in the epilogue
};

/// The rows of plugin/tuning/tiles.json, by kernel.
const std::map<std::string, std::vector<Tile>, std::less<>>& KnownTiles();
/// The same as JSON, for `tonnage tune`.
std::string_view KnownTilesText();

/// Merges, from weakest to strongest: the file named by TONNAGE_TUNING_FILE, `file`, the variable
/// TONNAGE_TUNING, and `text`. The last two read "name=value,...". Throws InvalidArgument.
Sizes ResolveTuning(const std::string& device_name, const std::string& file,
                    const std::string& text);

}  // namespace tonnage::plugin
