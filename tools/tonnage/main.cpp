#include <sched.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "command_line.hpp"
#include "terminal.hpp"
#include "tonnage/error.hpp"

namespace {

enum ExitStatus { kDone = 0, kDeviceOrInternalError = 1, kBadInput = 2, kNoMemory = 3 };

int Fail(ExitStatus status, const char* message) {
  std::fflush(stdout);
  std::fprintf(stderr, "tonnage: %s\n", tonnage::cli::PrintableLines(message).c_str());
  return status;
}

/// PoCL's threads sleep between launches, and often wake on one core unless they are pinned. It
/// pins thread i to core i, which suits only a process that runs on all of them. The library cannot
/// do this, since setenv is unsafe once there are other threads.
void PinPoclThreads() {
  cpu_set_t allowed;
  const bool has_all_cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
                             CPU_COUNT(&allowed) == sysconf(_SC_NPROCESSORS_ONLN);
  if (has_all_cores && !std::getenv("POCL_MAX_PTHREAD_COUNT") &&
      !std::getenv("POCL_CPU_MAX_CU_COUNT")) {
    setenv("POCL_AFFINITY", "1", 0);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  PinPoclThreads();
  if (const auto invocation = tonnage::cli::ParseCommandLine({argv + 1, argv + argc})) {
    invocation->command(invocation->options);
  }
  if (std::fflush(stdout) != 0) return Fail(kDeviceOrInternalError, "cannot write the output");
  return kDone;
} catch (const tonnage::InvalidArgument& error) {
  return Fail(kBadInput, error.what());
} catch (const tonnage::PrecisionOverflow& error) {
  return Fail(kBadInput, error.what());
} catch (const tonnage::OutOfMemory& error) {
  return Fail(kNoMemory, error.what());
} catch (const std::bad_alloc&) {
  return Fail(kNoMemory, "the host is out of memory. Try a smaller shape or batch.");
} catch (const std::exception& error) {
  return Fail(kDeviceOrInternalError, error.what());
}
