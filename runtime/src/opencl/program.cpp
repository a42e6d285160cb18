#include "opencl/program.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/disk_cache.hpp"
#include "opencl/build_options.hpp"
#include "opencl/driver.hpp"
#include "opencl/engine.hpp"
#include "opencl/pocl/binary.hpp"
#include "opencl/pocl/built_ins.hpp"
#include "opencl/pocl/environment.hpp"
#include "opencl/pocl/outline.hpp"
#include "tonnage/error.hpp"

namespace tonnage::runtime {
namespace {

// A program takes megabytes on PoCL. Networks hold their own, so this only limits the spare ones.
constexpr std::size_t kProgramsInMemory = 256;
constexpr std::size_t kLongestLog = 4000;

std::string BuildLog(Engine& engine, cl_program program) {
  size_t size = 0;
  Cl().clGetProgramBuildInfo(program, engine.device(), CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size, '\0');
  Cl().clGetProgramBuildInfo(program, engine.device(), CL_PROGRAM_BUILD_LOG, size, log.data(),
                             nullptr);
  return log.substr(0, std::min(log.find('\0'), kLongestLog));
}

ProgramPtr Compile(Engine& engine, Handle<_cl_program> program, const std::string& options) {
  // Oclgrind's compiler crashes if two threads use it.
  static std::mutex one_at_a_time;
  std::unique_lock lock(one_at_a_time, std::defer_lock);
  if (engine.info().name.starts_with("Oclgrind")) lock.lock();
  cl_device_id device = engine.device();
  const auto build = [&] {
    return Cl().clBuildProgram(program.get(), 1, &device, options.c_str(), nullptr, nullptr);
  };
  cl_int status = build();
  // At a Ctrl-C, PoCL's compiler deletes its temporary files, and then fails for want of them.
  if (status == CL_BUILD_PROGRAM_FAILURE &&
      BuildLog(engine, program.get()).find("unable to rename temporary") != std::string::npos) {
    status = build();
  }
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    DeviceError error(fmt::format("The OpenCL driver of {} failed to build a kernel:\n{}",
                                  engine.info().id, BuildLog(engine, program.get())));
    error.status = status;
    throw std::move(error);
  }
  Check(status, "build a kernel");
  return program;
}

ProgramPtr FromText(Engine& engine, const std::string& source, const std::string& options) {
  const char* text = source.c_str();
  cl_int status = CL_SUCCESS;
  Handle<_cl_program> program(
      Cl().clCreateProgramWithSource(engine.context(), 1, &text, nullptr, &status));
  Check(status, "create a program");
  // PoCL prints a count of its warnings on the application's standard error.
  return Compile(engine, std::move(program), options + DriverOptions(engine.device()) + " -w");
}

ProgramPtr FromSource(Engine& engine, const ProgramSource& source) {
  if (IsPocl(engine.info())) {
    try {
      return FromText(engine, DeclareBuiltIns(source.text) + OutlineKernels(source.text),
                      source.options + kWithoutBuiltIns);
    } catch (const DeviceError& error) {
      // As it was written it builds, or gives the true reason why not.
      if (!std::strstr(error.what(), "error:")) throw;
    }
  }
  return FromText(engine, source.text, source.options);
}

ProgramPtr FromBinary(Engine& engine, const std::string& binary) {
  cl_device_id device = engine.device();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t size = binary.size();
  cl_int status = CL_SUCCESS;
  Handle<_cl_program> program(Cl().clCreateProgramWithBinary(engine.context(), 1, &device, &size,
                                                             &bytes, nullptr, &status));
  Check(status, "load a program");
  return Compile(engine, std::move(program), "");
}

/// Null if the driver refuses it, as after a change under the same version. The source still
/// builds.
ProgramPtr FromBinaryIfValid(Engine& engine, const std::string& binary) try {
  return FromBinary(engine, binary);
} catch (const DeviceError&) {
  return nullptr;
}

/// Empty if the driver gives none.
std::string BinaryOf(const ProgramPtr& program) {
  size_t size = 0;
  if (Cl().clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr))
    return {};
  std::string binary(size, '\0');
  char* bytes = binary.data();
  if (Cl().clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof bytes, &bytes, nullptr))
    return {};
  return binary;
}

void ReplaceAll(std::string& text, std::string_view from, std::string_view to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

/// Copies each directive marked in a kernel's body to the end of that kernel's header.
void HoistDirectives(std::string& ptx) {
  const std::string_view open = "/*HEADER", close = "HEADER*/";
  for (auto at = ptx.find(open); at != std::string::npos; at = ptx.find(open, at)) {
    at += open.size();
    const auto end = ptx.find(close, at);
    const auto body = ptx.find('{', ptx.rfind(".entry", at));
    if (end == std::string::npos || body > at) {
      throw DeviceError("The OpenCL driver's PTX has a directive outside any kernel");
    }
    const std::string directive = ptx.substr(at, end - at) + "\n";
    ptx.insert(body, directive);
    at += directive.size();
  }
}

// NVIDIA's binary is PTX text, and no build option selects sm_90a.
std::string RetargetToSm90a(std::string ptx) {
  const std::string_view target = ".target sm_90";
  if (ptx.find(target) == std::string::npos) {
    throw DeviceError("The OpenCL driver's binary is not PTX for sm_90");
  }
  HoistDirectives(ptx);
  ReplaceAll(ptx, "/*X", "   ");
  ReplaceAll(ptx, "X*/", "   ");
  if (ptx.find(".target sm_90a") == std::string::npos) ReplaceAll(ptx, target, ".target sm_90a");
  return ptx;
}

/// Rewrites `binary`. A driver that it does not suit has failed to build, to which a load may
/// adapt.
ProgramPtr FromRetargeted(Engine& engine, std::string& binary) try {
  binary = RetargetToSm90a(std::move(binary));
  return FromBinary(engine, binary);
} catch (DeviceError& error) {
  if (error.status == CL_SUCCESS || error.status == CL_INVALID_BINARY)
    error.status = CL_BUILD_PROGRAM_FAILURE;
  throw;
}

}  // namespace

ProgramPtr ProgramCache::Get(const ProgramSource& source, const std::string& directory) {
  const DeviceInfo& device = engine_.info();
  const std::string key = Fingerprint(
      fmt::format("{}\n{}\n{}\n{}\n{}", device.name, device.driver, source.retarget_sm90a,
                  source.options + DriverOptions(engine_.device()), source.text));
  // With the directory in the name, a second one is filled too.
  const std::string name = key + directory;
  std::unique_lock lock(mutex_);
  if (const auto found = entries_.find(name); found != entries_.end()) {
    found->second.last_use = ++uses_;
    const auto program = found->second.program;
    lock.unlock();
    return program.get();
  }
  Evict();
  std::promise<ProgramPtr> promise;
  entries_[name] = {promise.get_future().share(), ++uses_};
  ++builds_;
  lock.unlock();
  try {
    ProgramPtr program = Build(source, key, directory);
    promise.set_value(program);
    return program;
  } catch (...) {
    lock.lock();
    entries_.erase(name);
    promise.set_exception(std::current_exception());
    throw;
  }
}

ProgramPtr ProgramCache::Build(const ProgramSource& source, const std::string& key,
                               const std::string& directory) const {
  const DiskCache disk(directory);
  if (const auto binary = disk.Load(key)) {
    const auto complete = CompletePoclBinary(*binary, source.group);
    if (ProgramPtr program = FromBinaryIfValid(engine_, complete.value_or(*binary))) return program;
  }
  ProgramPtr program = FromSource(engine_, source);
  if (directory.empty() && !source.retarget_sm90a && !IsPocl(engine_.info())) return program;
  std::string binary = BinaryOf(program);
  if (source.retarget_sm90a) {
    program = FromRetargeted(engine_, binary);
  } else if (const auto complete = CompletePoclBinary(binary, source.group)) {
    if (ProgramPtr ready = FromBinaryIfValid(engine_, *complete)) program = std::move(ready);
  }
  if (!binary.empty()) disk.Store(key, binary);
  return program;
}

void ProgramCache::Evict() {
  if (entries_.size() < kProgramsInMemory) return;
  entries_.erase(std::ranges::min_element(entries_, {},
                                          [](const auto& entry) { return entry.second.last_use; }));
}

std::uint64_t ProgramCache::builds() const {
  const std::lock_guard lock(mutex_);
  return builds_;
}

Kernel::Kernel(Engine& engine, ProgramPtr program, const std::string& name)
    : engine_(&engine), program_(std::move(program)) {
  cl_int status = CL_SUCCESS;
  kernel_.reset(Cl().clCreateKernel(program_.get(), name.c_str(), &status));
  if (status != CL_SUCCESS) ThrowStatus(status, "create the kernel " + name);
}

std::size_t Kernel::LargestGroup() const {
  size_t items = 0;
  Check(Cl().clGetKernelWorkGroupInfo(handle(), engine_->device(), CL_KERNEL_WORK_GROUP_SIZE,
                                      sizeof items, &items, nullptr),
        "report a kernel's largest work-group");
  return items;
}

void Kernel::SetBuffer(unsigned index, const Buffer* buffer) {
  if (buffer && buffer->usm()) {
    Check(engine_->extensions().set_pointer_argument(handle(), index, buffer->usm()),
          "set a kernel's argument");
  } else {
    cl_mem memory = buffer ? buffer->memory() : nullptr;
    SetBytes(index, &memory, sizeof(cl_mem));
  }
}

void Kernel::SetBytes(unsigned index, const void* value, std::size_t size) {
  Check(Cl().clSetKernelArg(handle(), index, size, value), "set a kernel's argument");
}

}  // namespace tonnage::runtime
