#pragma once

#include "plan/decoding/decoder.hpp"

namespace tonnage::plugin {

/// The longest of a step's traces needs at least this past, so that two shorter ones differ from
/// it.
inline constexpr std::int64_t kLeastTracedPast = 4;

/// The step at these shapes of the step model's inputs. It lacks the inputs that it does not read,
/// and the variables that it leaves as they are.
graph::Segment TraceStep(const Decoder& decoder, const graph::TraceInputs& inputs,
                         graph::TraceLog* log);

/// The model whose every trace is a TraceStep.
graph::Model StepModel(std::shared_ptr<const Decoder> decoder);

}  // namespace tonnage::plugin
