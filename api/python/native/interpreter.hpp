#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <memory>
#include <vector>

#include "tonnage/infer_request.hpp"
#include "tonnage/interruption.hpp"

/// How calls into the library get along with the GIL, with signals and with Python's exit.
namespace tonnage::python {

/// Lets go of the GIL. Python ends a daemon thread that asks for it back during the exit, by
/// unwinding a stack that C++ cannot let it unwind. Such a thread sleeps for ever instead.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

  /// Drops `held` as soon as this thread has the GIL.
  static void DropLater(std::shared_ptr<void> held);

  /// Calls `action` without the GIL. A signal's handler may be running inside an inference, for
  /// which `action` would wait for ever: it is then put off until that call has ended.
  static void OutsideAnyCall(std::function<void()> action);

 protected:
  /// Runs Python's signal handlers, and says whether one raised. Its error stays set.
  bool HandlerRaised();

 private:
  PyThreadState* state_;
  std::vector<std::shared_ptr<void>> dropped_;
};

/// A call without the GIL, which ends early on Ctrl-C, or when Python exits.
class Interruptible : Unlocked {
 public:
  Interruptible();

 private:
  InterruptionScope scope_;
};

using WithoutGil = nanobind::call_guard<Interruptible>;

/// The same pointer, for the library to keep, to something that needs the GIL to be dropped.
template <class T>
std::shared_ptr<T> DroppedUnderGil(std::shared_ptr<T> object) {
  T* const pointer = object.get();
  if (!pointer) return nullptr;
  return {pointer, [held = std::shared_ptr<void>(std::move(object))](T*) mutable {
            Unlocked::DropLater(std::move(held));
          }};
}

/// A request that is still running when Python has exited is cancelled. Call these under the GIL.
void CancelAtExit(InferRequest& request);
void ForgetAtExit(InferRequest& request);

/// Has the process wait for the calls of daemon threads to end, before it unloads the drivers.
void WatchExit();

}  // namespace tonnage::python
