#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

/// A library that stands between a program and the OpenCL loader, linked in or by LD_PRELOAD. It
/// shares no code with Tonnage, so its counts are a second opinion on the ledger's.
///
/// OPENCL_WATCH_REPORT  a file that gets the counts as JSON when the process exits
/// OPENCL_WATCH_AS_GPU  if set, CPU devices pass for discrete GPUs
namespace opencl_watch {

struct Counts {
  std::map<std::string, std::uint64_t> bytes_by_type;  ///< with the ledger's five keys
  std::uint64_t bytes = 0;
  std::uint64_t peak_bytes = 0;
  std::uint64_t peak_unpinned_bytes = 0;  ///< without usm_host
  std::uint64_t largest_allocation = 0;
  /// In buffers that the driver has not destroyed yet, which may be some time after their release.
  std::uint64_t undestroyed_bytes = 0;
  /// Written to or read from buffers with host memory that is not pinned.
  std::uint64_t pageable_bytes = 0;
  /// Live queues, kernels and events.
  std::int64_t objects = 0;
  /// Queues with commands that nobody has waited for.
  std::size_t busy_queues = 0;
  std::map<std::string, std::uint64_t, std::less<>> calls;  ///< by function
};

Counts Count();
/// Starts the peak, the largest allocation, the pageable bytes and the calls anew.
void Reset();

/// Runs before each call that can fail, on the caller's thread. It may block. A status other than
/// 0 is returned in place of the driver's.
using Hook = std::function<int(std::string_view function)>;
void SetHook(Hook hook);

}  // namespace opencl_watch
