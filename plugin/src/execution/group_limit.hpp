#pragma once

#include "tonnage/error.hpp"

namespace tonnage::plugin {

/// The driver will not run one of a stage's kernels in work-groups as large as the plan's. That is
/// known only once the kernel is built, since it follows from the registers that it takes.
class GroupTooLarge : public DeviceError {
 public:
  using DeviceError::DeviceError;

  int largest_group = 1;  ///< that all of the stage's kernels would run in
};

/// Calls `plan_and_build(largest_group)`, with ever smaller work-groups until the driver takes
/// them.
template <class Attempt>
auto WithinGroupLimits(int largest_group, const Attempt& plan_and_build) {
  while (true) {
    try {
      return plan_and_build(largest_group);
    } catch (const GroupTooLarge& error) {
      if (error.largest_group >= largest_group) throw;
      largest_group = error.largest_group;
    }
  }
}

}  // namespace tonnage::plugin
