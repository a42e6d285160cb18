#pragma once

#include "plan/tiles/division.hpp"

namespace tonnage::plugin::tiles {

/// Compiles the tiles of one graph, each distinct one once. It throws Unsupported.
class TileCompiler {
 public:
  /// `key` tells this graph from the model's others. With `early_parts`, a tile that is a partition
  /// runs its first layers in so many parts, where that lowers its peak.
  TileCompiler(const StageCompiler& compiler, std::string key, int early_parts = 1)
      : compiler_(compiler), key_(std::move(key)), early_parts_(early_parts) {}

  /// In the order of Pass::stages.
  std::vector<StageNodePtr> All(const Region& region, const std::vector<Division>& divisions,
                                int buffers);
  /// The stage of the tile that holds the most.
  StageNodePtr Largest(const Region& region, const std::vector<Division>& divisions, int buffers);
  /// The stage that merges the statistics of a node, from parts with these shares.
  StageNodePtr Merge(const WholeGraph& whole, const Node& node, const std::vector<double>& shares,
                     int buffers);

  const runtime::DeviceInfo& device() const { return compiler_.device(); }

 private:
  StageNodePtr Tile(const Region& region, const std::vector<Position>& positions, int buffers);
  graph::Graph InEarlyParts(graph::Graph graph) const;
  StageNodePtr Compiled(const std::string& identity, const WholeGraph& whole,
                        const std::vector<ValueId>& outputs, int buffers,
                        const std::function<graph::Graph()>& make_graph);

  const StageCompiler& compiler_;
  const std::string key_;
  const int early_parts_;
  std::map<std::string, std::map<int, StageNodePtr>> stages_;  // by identity, then buffers
};

}  // namespace tonnage::plugin::tiles
