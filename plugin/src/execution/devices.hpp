#pragma once

#include "opencl/engine.hpp"
#include "plan/planner.hpp"

namespace tonnage::plugin {

std::vector<runtime::DeviceInfo> PresentDevices();

/// Throws DeviceError if there is no OpenCL device at all, and InvalidArgument if not this one.
runtime::Engine& FindEngine(const std::string& device);

/// A device to plan for: one that is present, or one from a saved profile.
struct Target {
  /// `engine` is null for a profile.
  Room RoomFor(const Settings& settings) const;

  runtime::DeviceInfo info;
  runtime::Engine* engine = nullptr;
};

/// An empty `profile` means the devices that are present.
Target FindTarget(const std::string& device, const std::string& profile);

}  // namespace tonnage::plugin
