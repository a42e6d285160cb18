#include "interpreter.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <unordered_set>
#include <utility>

#include "tonnage/error.hpp"
#include "tonnage/process.hpp"

namespace tonnage::python {
namespace {

using namespace std::chrono_literals;

constexpr auto kExitPatience = 20s;

std::atomic<bool> has_exited = false;
std::atomic<int> calls = 0;
/// Null while this thread has the GIL.
thread_local Unlocked* current = nullptr;
/// The call within which this thread is running a signal's handler.
thread_local Unlocked* suspended = nullptr;

std::unordered_set<InferRequest*>& StartedRequests() {
  static auto* const requests = new std::unordered_set<InferRequest*>;
  return *requests;
}

[[noreturn]] void SleepForEver() {
  while (true) pause();
}

// In a frame of its own, so that the unwinding meets this before any function that forbids it.
[[gnu::noinline]] void TakeGil(PyThreadState* state) {
  struct Sleeper {
    ~Sleeper() {
      if (is_unwinding) SleepForEver();
    }
    bool is_unwinding = true;
  } sleeper;
  if (has_exited) SleepForEver();
  PyEval_RestoreThread(state);
  sleeper.is_unwinding = false;
}

void EndCalls() {
  has_exited = true;
  if (!IsForkedChild()) {
    for (InferRequest* request : StartedRequests()) request->Cancel();
  }
  const auto deadline = std::chrono::steady_clock::now() + kExitPatience;
  while (calls > 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
}

}  // namespace

Unlocked::Unlocked() {
  current = this;
  ++calls;
  state_ = PyEval_SaveThread();
}

Unlocked::~Unlocked() {
  --calls;
  TakeGil(state_);
  current = nullptr;
  if (dropped_.empty()) return;
  const nanobind::error_scope keeps_a_handlers_error;
  dropped_.clear();
}

void Unlocked::DropLater(std::shared_ptr<void> held) {
  if (current) current->dropped_.push_back(std::move(held));
}

void Unlocked::OutsideAnyCall(std::function<void()> action) {
  if (!suspended) {
    const Interruptible call;
    return action();
  }
  suspended->dropped_.emplace_back(nullptr, [action = std::move(action)](void*) {
    try {
      OutsideAnyCall(action);
    } catch (const Exception& error) {
      PySys_WriteStderr("tonnage: in a signal's handler: %.900s\n", error.what());
    }
  });
}

bool Unlocked::HandlerRaised() {
  if (gettid() != getpid()) return false;  // Only the main thread runs them.
  TakeGil(state_);
  current = nullptr;
  Unlocked* const outer = std::exchange(suspended, this);
  const bool raised = PyErr_CheckSignals() != 0;
  suspended = outer;
  current = this;
  state_ = PyEval_SaveThread();
  return raised;
}

Interruptible::Interruptible() : scope_([this] { return has_exited || HandlerRaised(); }) {}

void CancelAtExit(InferRequest& request) { StartedRequests().insert(&request); }

void ForgetAtExit(InferRequest& request) {
  // Dropping it would wait for a result that nobody can read any more.
  if (StartedRequests().erase(&request) && !Py_IsInitialized() && !IsForkedChild())
    request.Cancel();
}

void WatchExit() {
  Py_AtExit(EndCalls);
  pthread_atfork(nullptr, nullptr, [] { calls = 0; });
}

}  // namespace tonnage::python
