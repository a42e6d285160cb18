#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "opencl/handles.hpp"

namespace tonnage {
struct Strided;
}

namespace tonnage::runtime {

class Buffer;
class Engine;
class Kernel;

using Event = Handle<_cl_event>;
using Range = std::array<std::size_t, 3>;

/// Blocks until the command has run.
void Await(const Event& event);
/// How long a finished command of a profiling queue ran.
std::uint64_t Nanoseconds(const Event& event);

/// An in-order command queue. Nothing blocks but Finish and the calls that say so: host memory
/// must stay valid until then. Thread-safe. Failures throw OutOfMemory or DeviceError.
class Queue {
 public:
  explicit Queue(Engine& engine, bool profiling = false);

  /// A `local` of zeros leaves the work-group size to the driver.
  void Launch(const Kernel& kernel, const Range& global, const Range& local, Event* done = nullptr);
  void Write(const Buffer& to, std::uint64_t offset, const void* from, std::uint64_t bytes,
             Event* done = nullptr);
  void Read(void* to, const Buffer& from, std::uint64_t offset, std::uint64_t bytes,
            Event* done = nullptr);
  void Copy(const Buffer& to, std::uint64_t to_offset, const Buffer& from,
            std::uint64_t from_offset, std::uint64_t bytes);
  /// Copies between two boxes with the same runs and counts.
  void Copy(const Buffer& to, const Strided& to_box, const Buffer& from, const Strided& from_box);
  void Zero(const Buffer& buffer);

  /// These two return when the bytes have moved.
  void WriteNow(const Buffer& to, std::uint64_t offset, const void* from, std::uint64_t bytes);
  void ReadNow(void* to, const Buffer& from, std::uint64_t offset, std::uint64_t bytes);

  /// An event for all that is queued so far, flushed so that another queue may wait for it.
  Event Mark();
  void WaitFor(const Event& event);
  /// Has the device start on what is queued.
  void Flush();
  void Finish();
  /// Finish for failure paths: waits by whatever means still work.
  void Drain() noexcept;

  _cl_command_queue* handle() const { return queue_.get(); }

 private:
  void Write(const Buffer& to, std::uint64_t offset, const void* from, std::uint64_t bytes,
             bool blocking, Event* done);
  void Read(void* to, const Buffer& from, std::uint64_t offset, std::uint64_t bytes, bool blocking,
            Event* done);

  Engine* engine_;
  Handle<_cl_command_queue> queue_;
};

}  // namespace tonnage::runtime
