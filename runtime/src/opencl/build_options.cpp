#include "opencl/build_options.hpp"

#include <algorithm>
#include <array>

#include "opencl/driver.hpp"

namespace tonnage::runtime {
namespace {

constexpr cl_device_info kSubGroupSizesIntel = 0x4108;

/// OpenCL lets a quotient be 2.5 ulp off, which can make a floor or a quantisation give the wrong
/// integer. Where the driver has nothing better, common.cl corrects those quotients itself.
std::string Division(cl_device_id device) {
  const auto abilities =
      QueryDevice<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG).value_or(0);
  return abilities & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT ? " -cl-fp32-correctly-rounded-divide-sqrt"
                                                         : " -DAPPROXIMATE_DIVISION";
}

/// Intel's later GPUs have no sub-groups of 8, and registers twice as wide.
std::string Lanes(cl_device_id device) {
  const std::string extensions = QueryDeviceText(device, CL_DEVICE_EXTENSIONS);
  if (extensions.find("cl_intel_required_subgroup_size") == std::string::npos) return "";
  const auto sizes = QueryDevice<std::array<size_t, 8>>(device, kSubGroupSizesIntel);
  return sizes && !std::ranges::count(*sizes, 8) ? " -DFEWEST_LANES=16" : "";
}

}  // namespace

std::string DriverOptions(cl_device_id device) { return Division(device) + Lanes(device); }

}  // namespace tonnage::runtime
