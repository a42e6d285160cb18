#pragma once

#include <functional>
#include <memory>

#include "execution/stage_cache.hpp"

namespace tonnage::plugin {

/// A first stage that was compiled before any inference asked for it.
struct ForeseenStage {
  StageNodePtr node;
  LoadedStagePtr loaded;  ///< null if loading it takes the device: for a program, or a weight
};

/// Plans a network's likely shapes on the plugin's threads, as PLAN_AHEAD allows. It is the same
/// planning as an inference would do, so a guess costs only the host's time and memory.
/// Thread-safe.
class Foresight {
 public:
  /// Must not use the device or the ledger. It throws if the model does not take the shapes, and
  /// gives no node if there is no call for one.
  using Planner = std::function<ForeseenStage(const graph::TraceInputs&)>;

  /// Starts at once. It holds at most `most_stages`.
  Foresight(const graph::Model& model, int most_stages, Planner planner);
  Foresight(const Foresight&) = delete;
  Foresight& operator=(const Foresight&) = delete;
  /// Waits for the calls of the planner that have begun.
  ~Foresight();

  /// Waits until it has nothing more to plan, but not for long. Gives the stages that it holds.
  std::size_t AwaitBriefly();
  /// For shapes that the network has no stage for. No node if they were not foreseen.
  ForeseenStage Take(const graph::TraceInputs& inputs);

 private:
  class State;
  const std::shared_ptr<State> state_;
};

}  // namespace tonnage::plugin
