#include "base/fork.hpp"

#include <pthread.h>

#include "tonnage/error.hpp"

namespace tonnage {
namespace {

// Written only while the child has one thread.
bool is_forked_child = false;

}  // namespace

void NoteDriversOpened() {
  [[maybe_unused]] static const int once =
      pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
}

bool IsForkedChild() { return is_forked_child; }

void RefuseForkedChild() {
  if (!is_forked_child) return;
  throw DeviceError(
      "This process was forked after its parent had opened the OpenCL drivers, which do not "
      "survive "
      "a fork. Start it with spawn (in Python, multiprocessing.get_context('spawn')), or fork "
      "before the first call that concerns a device");
}

}  // namespace tonnage
