#pragma once

#include <map>

#include "plan/stage_tree.hpp"

namespace tonnage::plugin {

/// Compiles a model for parts of its batch, each size once.
class Partitioner {
 public:
  explicit Partitioner(const StageCompiler& compiler);

  /// 0 if the batch cannot be split.
  std::int64_t batch() const { return batch_; }
  /// Why it cannot, as the end of a sentence.
  const std::string& obstacle() const { return obstacle_; }
  /// The stage for so many rows, then one for those that are left over. Nothing if a kernel cannot
  /// take that many.
  std::optional<StageTree> TreeFor(std::int64_t rows);

 private:
  /// Empty if there is none.
  std::string FindObstacle();
  StageNodePtr Compile(std::int64_t rows) const;

  const StageCompiler& compiler_;
  graph::Segment whole_;
  std::int64_t batch_ = 0;
  std::string obstacle_;
  std::map<std::int64_t, StageNodePtr> compiled_;
};

}  // namespace tonnage::plugin
