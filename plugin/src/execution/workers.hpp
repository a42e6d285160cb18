#pragma once

#include <functional>

/// The plugin's own threads. One comes when there is work and none is idle, so a blocked task
/// starves nobody. The process waits for their tasks before it exits.
namespace tonnage::plugin {

/// False once the process is exiting. Whoever begins new work asks first, and a long task asks as
/// it goes.
bool AcceptsWork();

/// Throws OutOfMemory if there is no thread and the system refuses one.
void PostToWorker(std::function<void()> task);

}  // namespace tonnage::plugin
