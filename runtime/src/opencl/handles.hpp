#pragma once

#include <memory>

// OpenCL's opaque types, declared here so that only the runtime's sources include its headers.
struct _cl_platform_id;
struct _cl_device_id;
struct _cl_context;
struct _cl_command_queue;
struct _cl_mem;
struct _cl_program;
struct _cl_kernel;
struct _cl_event;

namespace tonnage::runtime {

struct Releaser {
  void operator()(_cl_context* context) const;
  void operator()(_cl_command_queue* queue) const;
  void operator()(_cl_mem* memory) const;
  void operator()(_cl_program* program) const;
  void operator()(_cl_kernel* kernel) const;
  void operator()(_cl_event* event) const;
};

template <class T>
using Handle = std::unique_ptr<T, Releaser>;

}  // namespace tonnage::runtime
