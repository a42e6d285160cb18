#include "opencl/driver.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include "opencl/handles.hpp"
#include "tonnage/error.hpp"

namespace tonnage::runtime {
namespace {

// RTLD_DEFAULT, rather than the loader's handle, lets a preloaded tracer see every call.
template <class Function>
bool Resolve(Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr;
}

OpenCl OpenLoader() {
  OpenCl api;
  api.present = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_GLOBAL) != nullptr;
#define TONNAGE_RESOLVE(name) api.present = api.present && Resolve(api.name, #name);
  TONNAGE_OPENCL_FUNCTIONS(TONNAGE_RESOLVE)
#undef TONNAGE_RESOLVE
  return api;
}

const char* NameOf(cl_int status) {
  switch (status) {
#define TONNAGE_NAME(code) \
  case code:               \
    return #code;
    TONNAGE_NAME(CL_DEVICE_NOT_AVAILABLE)
    TONNAGE_NAME(CL_COMPILER_NOT_AVAILABLE)
    TONNAGE_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE)
    TONNAGE_NAME(CL_OUT_OF_RESOURCES)
    TONNAGE_NAME(CL_OUT_OF_HOST_MEMORY)
    TONNAGE_NAME(CL_BUILD_PROGRAM_FAILURE)
    TONNAGE_NAME(CL_INVALID_VALUE)
    TONNAGE_NAME(CL_INVALID_COMMAND_QUEUE)
    TONNAGE_NAME(CL_INVALID_MEM_OBJECT)
    TONNAGE_NAME(CL_INVALID_KERNEL_NAME)
    TONNAGE_NAME(CL_INVALID_ARG_INDEX)
    TONNAGE_NAME(CL_INVALID_ARG_SIZE)
    TONNAGE_NAME(CL_INVALID_KERNEL_ARGS)
    TONNAGE_NAME(CL_INVALID_WORK_GROUP_SIZE)
    TONNAGE_NAME(CL_INVALID_WORK_ITEM_SIZE)
    TONNAGE_NAME(CL_INVALID_GLOBAL_WORK_SIZE)
    TONNAGE_NAME(CL_INVALID_BUFFER_SIZE)
#undef TONNAGE_NAME
    default:
      return "error";
  }
}

}  // namespace

const OpenCl& Cl() {
  static const OpenCl api = OpenLoader();
  return api;
}

Extensions::Extensions(cl_platform_id platform, bool has_usm, bool is_nvidia) {
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function =
        reinterpret_cast<Function>(Cl().clGetExtensionFunctionAddressForPlatform(platform, name));
  };
  if (is_nvidia) find(create_buffer_nv, "clCreateBufferNV");
  if (!has_usm) return;
  find(host_alloc, "clHostMemAllocINTEL");
  find(device_alloc, "clDeviceMemAllocINTEL");
  find(shared_alloc, "clSharedMemAllocINTEL");
  find(blocking_free, "clMemBlockingFreeINTEL");
  find(set_pointer_argument, "clSetKernelArgMemPointerINTEL");
  find(copy, "clEnqueueMemcpyINTEL");
  find(fill, "clEnqueueMemFillINTEL");
}

void ThrowStatus(cl_int status, const std::string& action) {
  const auto message =
      fmt::format("The OpenCL driver failed to {}: {} ({})", action, NameOf(status), status);
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) {
    throw OutOfMemory(message + ". It is out of memory", "Free some, or set OVER_BUDGET=ADAPT");
  }
  DeviceError error(message);
  error.status = status;
  throw std::move(error);
}

std::string QueryDeviceText(cl_device_id device, cl_device_info key) {
  size_t size = 0;
  if (Cl().clGetDeviceInfo(device, key, 0, nullptr, &size) != CL_SUCCESS) return {};
  std::string text(size, '\0');
  if (Cl().clGetDeviceInfo(device, key, size, text.data(), nullptr) != CL_SUCCESS) return {};
  text.erase(text.find_last_not_of(std::string(" \0", 2)) + 1);
  return text;
}

void Releaser::operator()(cl_context context) const { Cl().clReleaseContext(context); }
void Releaser::operator()(cl_command_queue queue) const { Cl().clReleaseCommandQueue(queue); }
void Releaser::operator()(cl_mem memory) const { Cl().clReleaseMemObject(memory); }
void Releaser::operator()(cl_program program) const { Cl().clReleaseProgram(program); }
void Releaser::operator()(cl_kernel kernel) const { Cl().clReleaseKernel(kernel); }
void Releaser::operator()(cl_event event) const { Cl().clReleaseEvent(event); }

}  // namespace tonnage::runtime
