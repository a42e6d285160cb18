#include "opencl/queue.hpp"

#include "base/copy.hpp"
#include "opencl/driver.hpp"
#include "opencl/engine.hpp"

namespace tonnage::runtime {
namespace {

/// Lends an OpenCL call a place for its event, if the caller wants one.
class EventSlot {
 public:
  explicit EventSlot(Event* target) : target_(target) {}
  EventSlot(const EventSlot&) = delete;
  EventSlot& operator=(const EventSlot&) = delete;
  ~EventSlot() {
    if (target_) target_->reset(event_);
  }
  operator cl_event*() { return target_ ? &event_ : nullptr; }

 private:
  Event* target_;
  cl_event event_ = nullptr;
};

}  // namespace

void Await(const Event& event) {
  cl_event awaited = event.get();
  Check(Cl().clWaitForEvents(1, &awaited), "wait for a command");
}

std::uint64_t Nanoseconds(const Event& event) {
  const auto time = [&](cl_profiling_info key) {
    cl_ulong value = 0;
    Check(Cl().clGetEventProfilingInfo(event.get(), key, sizeof value, &value, nullptr),
          "report a command's time");
    return value;
  };
  return time(CL_PROFILING_COMMAND_END) - time(CL_PROFILING_COMMAND_START);
}

Queue::Queue(Engine& engine, bool profiling) : engine_(&engine) {
  cl_int status = CL_SUCCESS;
  queue_.reset(Cl().clCreateCommandQueue(engine.context(), engine.device(),
                                         profiling ? CL_QUEUE_PROFILING_ENABLE : 0, &status));
  Check(status, "create a queue");
}

void Queue::Launch(const Kernel& kernel, const Range& global, const Range& local, Event* done) {
  Check(Cl().clEnqueueNDRangeKernel(handle(), kernel.handle(), 3, nullptr, global.data(),
                                    local[0] ? local.data() : nullptr, 0, nullptr, EventSlot(done)),
        "launch a kernel");
}

void Queue::Write(const Buffer& to, std::uint64_t offset, const void* from, std::uint64_t bytes,
                  bool blocking, Event* done) {
  if (!bytes) return;
  Check(to.usm() ? engine_->extensions().copy(handle(), blocking, to.usm() + offset, from, bytes, 0,
                                              nullptr, EventSlot(done))
                 : Cl().clEnqueueWriteBuffer(handle(), to.memory(), blocking, offset, bytes, from,
                                             0, nullptr, EventSlot(done)),
        "copy to the device");
}

void Queue::Read(void* to, const Buffer& from, std::uint64_t offset, std::uint64_t bytes,
                 bool blocking, Event* done) {
  if (!bytes) return;
  Check(from.usm() ? engine_->extensions().copy(handle(), blocking, to, from.usm() + offset, bytes,
                                                0, nullptr, EventSlot(done))
                   : Cl().clEnqueueReadBuffer(handle(), from.memory(), blocking, offset, bytes, to,
                                              0, nullptr, EventSlot(done)),
        "copy from the device");
}

void Queue::Write(const Buffer& to, std::uint64_t offset, const void* from, std::uint64_t bytes,
                  Event* done) {
  Write(to, offset, from, bytes, false, done);
}

void Queue::Read(void* to, const Buffer& from, std::uint64_t offset, std::uint64_t bytes,
                 Event* done) {
  Read(to, from, offset, bytes, false, done);
}

void Queue::WriteNow(const Buffer& to, std::uint64_t offset, const void* from,
                     std::uint64_t bytes) {
  Write(to, offset, from, bytes, true, nullptr);
}

void Queue::ReadNow(void* to, const Buffer& from, std::uint64_t offset, std::uint64_t bytes) {
  Read(to, from, offset, bytes, true, nullptr);
}

void Queue::Copy(const Buffer& to, std::uint64_t to_offset, const Buffer& from,
                 std::uint64_t from_offset, std::uint64_t bytes) {
  if (!bytes) return;
  Check(to.usm() ? engine_->extensions().copy(handle(), CL_FALSE, to.usm() + to_offset,
                                              from.usm() + from_offset, bytes, 0, nullptr, nullptr)
                 : Cl().clEnqueueCopyBuffer(handle(), from.memory(), to.memory(), from_offset,
                                            to_offset, bytes, 0, nullptr, nullptr),
        "copy on the device");
}

void Queue::Copy(const Buffer& to, const Strided& to_box, const Buffer& from,
                 const Strided& from_box) {
  // One call takes the innermost level of runs, except in USM, which has no such call.
  const bool by_planes = !to.usm() && !to_box.levels.empty();
  const Range region = {to_box.run, by_planes ? to_box.levels.back().count : 1, 1};
  const auto start_of = [](const Strided& box, std::size_t first) {
    std::size_t start = 0;
    box.ForEach(first, 1, [&](std::size_t at, std::size_t, std::size_t) { start = at; });
    return start;
  };
  for (std::size_t first = 0; first < to_box.Size(); first += region[0] * region[1]) {
    const std::size_t to_start = start_of(to_box, first), from_start = start_of(from_box, first);
    if (!by_planes) {
      Copy(to, to_start, from, from_start, to_box.run);
      continue;
    }
    const std::size_t to_pitch = to_box.levels.back().stride;
    const std::size_t from_pitch = from_box.levels.back().stride;
    const Range to_origin = {to_start % to_pitch, to_start / to_pitch, 0};
    const Range from_origin = {from_start % from_pitch, from_start / from_pitch, 0};
    Check(Cl().clEnqueueCopyBufferRect(handle(), from.memory(), to.memory(), from_origin.data(),
                                       to_origin.data(), region.data(), from_pitch, 0, to_pitch, 0,
                                       0, nullptr, nullptr),
          "copy on the device");
  }
}

void Queue::Zero(const Buffer& buffer) {
  const cl_uint zero = 0;
  const size_t width = buffer.size() % sizeof zero ? 1 : sizeof zero;
  Check(buffer.usm() ? engine_->extensions().fill(handle(), buffer.usm(), &zero, width,
                                                  buffer.size(), 0, nullptr, nullptr)
                     : Cl().clEnqueueFillBuffer(handle(), buffer.memory(), &zero, width, 0,
                                                buffer.size(), 0, nullptr, nullptr),
        "clear a buffer");
}

Event Queue::Mark() {
  Event event;
  Check(Cl().clEnqueueMarkerWithWaitList(handle(), 0, nullptr, EventSlot(&event)), "mark a queue");
  Flush();
  return event;
}

void Queue::WaitFor(const Event& event) {
  cl_event awaited = event.get();
  Check(Cl().clEnqueueBarrierWithWaitList(handle(), 1, &awaited, nullptr), "order two queues");
}

void Queue::Flush() { Check(Cl().clFlush(handle()), "flush a queue"); }

void Queue::Finish() { Check(Cl().clFinish(handle()), "finish its commands"); }

void Queue::Drain() noexcept {
  if (Cl().clFinish(handle()) == CL_SUCCESS) return;
  Event marker;
  Cl().clEnqueueMarkerWithWaitList(handle(), 0, nullptr, EventSlot(&marker));
  if (cl_event awaited = marker.get()) Cl().clWaitForEvents(1, &awaited);
}

}  // namespace tonnage::runtime
