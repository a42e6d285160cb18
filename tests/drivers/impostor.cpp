// Preloaded, this makes the OpenCL driver that is present behave as others do, in ways that the
// specification allows.
//
// IMPOSTOR_ANSWER_<KEY>  the bytes, in hex, of the device's answer to the query KEY, also in hex
// IMPOSTOR_LIMIT         "N" or "N KERNEL": the largest work-group of all kernels, or of one
// IMPOSTOR_COPIES        if set, CL_MEM_USE_HOST_PTR buffers are copies of the host's memory
// IMPOSTOR_SIGNALLED     if set, the first build fails as PoCL's does when a Ctrl-C comes
// IMPOSTOR_ROUGH         if set, division is inexact unless a build asks otherwise
//
// It refuses a build option or a kernel's local memory that its answers do not allow.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>

#define NEXT(name) reinterpret_cast<decltype(&::name)>(dlsym(RTLD_NEXT, #name))

namespace {

thread_local bool lost_its_files = false;

template <class T>
T AnswerTo(cl_device_info key, cl_device_id device) {
  T value{};
  clGetDeviceInfo(device, key, sizeof value, &value, nullptr);
  return value;
}

size_t LimitOf(cl_kernel kernel) {
  const char* setting = std::getenv("IMPOSTOR_LIMIT");
  if (!setting) return SIZE_MAX;
  size_t limit = 0;
  std::string only;
  std::istringstream(setting) >> limit >> only;
  std::array<char, 256> name{};
  NEXT(clGetKernelInfo)(kernel, CL_KERNEL_FUNCTION_NAME, name.size(), name.data(), nullptr);
  return only.empty() || only == name.data() ? limit : SIZE_MAX;
}

bool FitsLocalMemory(cl_command_queue queue, cl_kernel kernel) {
  cl_device_id device = nullptr;
  NEXT(clGetCommandQueueInfo)(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &device, nullptr);
  cl_ulong used = 0;
  clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof used, &used, nullptr);
  return used <= AnswerTo<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE, device);
}

}  // namespace

extern "C" {

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info key, size_t room, void* value,
                       size_t* size) {
  std::ostringstream name;
  name << "IMPOSTOR_ANSWER_" << std::hex << key;
  const char* answer = std::getenv(name.str().c_str());
  if (!answer) return NEXT(clGetDeviceInfo)(device, key, room, value, size);
  const size_t bytes = std::strlen(answer) / 2;
  if (size) *size = bytes;
  if (value && room < bytes) return CL_INVALID_VALUE;
  for (size_t i = 0; value && i < bytes; ++i) {
    static_cast<unsigned char*>(value)[i] = std::stoi(std::string(answer + 2 * i, 2), nullptr, 16);
  }
  return CL_SUCCESS;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                      const char* options, void (*notify)(cl_program, void*), void* data) {
  static std::atomic<bool> signalled = std::getenv("IMPOSTOR_SIGNALLED") != nullptr;
  lost_its_files = signalled.exchange(false);
  if (lost_its_files) return CL_BUILD_PROGRAM_FAILURE;
  std::string given = options;
  if (given.find("-cl-fp32-correctly-rounded-divide-sqrt") == std::string::npos) {
    if (std::getenv("IMPOSTOR_ROUGH")) given += " -cl-fast-relaxed-math";
  } else if (!(AnswerTo<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG, *devices) &
               CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)) {
    return CL_INVALID_BUILD_OPTIONS;
  }
  return NEXT(clBuildProgram)(program, count, devices, given.c_str(), notify, data);
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info key,
                             size_t room, void* value, size_t* size) {
  if (!lost_its_files) return NEXT(clGetProgramBuildInfo)(program, device, key, room, value, size);
  const std::string log = "error: <invalid loc>: unable to rename temporary 'tempfile.cl.tmp'";
  if (size) *size = log.size() + 1;
  if (value) std::memcpy(value, log.c_str(), std::min(room, log.size() + 1));
  return CL_SUCCESS;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* status) {
  if (std::getenv("IMPOSTOR_COPIES") && (flags & CL_MEM_USE_HOST_PTR))
    flags ^= CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;
  return NEXT(clCreateBuffer)(context, flags, size, host, status);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info key, size_t room, void* value,
                                size_t* size) {
  const cl_int status = NEXT(clGetKernelWorkGroupInfo)(kernel, device, key, room, value, size);
  if (status == CL_SUCCESS && key == CL_KERNEL_WORK_GROUP_SIZE && value) {
    auto& items = *static_cast<size_t*>(value);
    items = std::min(items, LimitOf(kernel));
  }
  return status;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t* offset, const size_t* global, const size_t* local,
                              cl_uint count, const cl_event* after, cl_event* event) {
  size_t items = 1;
  for (cl_uint i = 0; local && i < rank; ++i) items *= local[i];
  if (items > LimitOf(kernel)) return CL_INVALID_WORK_GROUP_SIZE;
  if (!FitsLocalMemory(queue, kernel)) return CL_OUT_OF_RESOURCES;
  const auto launch = NEXT(clEnqueueNDRangeKernel);
  return launch(queue, kernel, rank, offset, global, local, count, after, event);
}

}  // extern "C"
