#pragma once

#include <atomic>
#include <filesystem>

#include "graph/model.hpp"
#include "passes/passes.hpp"
#include "stage/stage.hpp"

namespace tonnage::plugin {

/// Writes what DUMP_DIR asks for: a folder for the model, with one for each stage that is compiled
/// and one for the kernels' sources. Thread-safe. Throws InvalidArgument if it cannot write.
class Dump {
 public:
  Dump(const std::string& directory, const graph::Model& model);

  /// Calls `compile` with an observer that writes the graph, and writes the stage that it gives.
  Stage Record(const graph::Graph& traced,
               const std::function<Stage(const PassObserver&)>& compile);

 private:
  const std::filesystem::path folder_;
  std::atomic<int> stages_ = 0;
};

}  // namespace tonnage::plugin
