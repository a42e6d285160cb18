#pragma once

#include <atomic>

#include "execution/profiler.hpp"
#include "execution/stream.hpp"
#include "opencl/staging.hpp"

namespace tonnage::plugin {

class AlarmWatch;

/// Enqueues a stage's steps on a stream whose scratch covers it, and whose input and output places
/// are set. It does not wait for them, and `returning` may be null. Throws InferCancelled once
/// `cancelled` is set.
void EnqueueStage(const LoadedStage& stage, Stream& stream, runtime::Staging& staging,
                  WeightReturn* returning, AlarmWatch& alarm, Profiler& profiler,
                  const std::atomic<bool>& cancelled);

void ThrowIfCancelled(const std::atomic<bool>& cancelled);

}  // namespace tonnage::plugin
