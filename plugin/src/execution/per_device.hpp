#pragma once

#include <map>
#include <mutex>

#include "opencl/engine.hpp"

namespace tonnage::plugin {

/// The one T of a device, made from its engine at first use. Like the engine, it is never
/// destroyed.
template <class T>
T& PerDevice(runtime::Engine& engine) {
  struct All {
    std::mutex mutex;
    std::map<const runtime::Engine*, T> by_engine;
  };
  static auto* const all = new All;
  const std::lock_guard lock(all->mutex);
  return all->by_engine.try_emplace(&engine, engine).first->second;
}

}  // namespace tonnage::plugin
