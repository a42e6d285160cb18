#include "lowering/stage_builder.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "lowering/overflow.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

bool SameLayout(const Tensor& a, const Tensor& b) {
  if (a.type != b.type || a.shape != b.shape) return false;
  for (int i = 0; i < a.Rank(); ++i) {
    if (a.shape[i] != 1 && a.strides[i] != b.strides[i]) return false;
  }
  return true;
}

std::uint64_t DistinctBytes(const Tensor& tensor) {
  std::int64_t count = 1;
  for (int i = 0; i < tensor.Rank(); ++i) count *= tensor.strides[i] ? tensor.shape[i] : 1;
  return ByteSize(tensor.type, count);
}

void ResolveAddress(Address& address, const StorageTable& storages) {
  if (address.space == Space::kArena) address = storages.Resolve(address.index, address.offset);
}

void ResolveAddresses(Launch& launch, const StorageTable& storages) {
  for (Argument& argument : launch.arguments) {
    if (auto* address = std::get_if<Address>(&argument)) ResolveAddress(*address, storages);
  }
  if (!launch.fallback) return;
  Launch fallback = *launch.fallback;
  ResolveAddresses(fallback, storages);
  launch.fallback = std::make_shared<const Launch>(std::move(fallback));
}

}  // namespace

Program ForDevice(Program program, const runtime::DeviceInfo& device) {
  if (!device.is_gpu) program.defines += "#define CPU_DEVICE 1\n";
  if (device.is_gpu && device.vendor == runtime::Vendor::kIntel)
    program.defines += "#define INTEL_GPU 1\n";
  if (device.compute_capability) program.defines += "#define NVIDIA 1\n";
  if (device.compute_capability >= 80) program.defines += "#define AMPERE_OR_LATER 1\n";
  std::string identity = program.defines + program.options + (program.needs_sm90a ? "+" : "-");
  for (const std::string_view file : program.files) identity += file;
  program.hash = XXH3_64bits(identity.data(), identity.size());
  return program;
}

std::int64_t StageBuilder::Tuned(std::string_view name, std::int64_t fallback, std::int64_t low,
                                 std::int64_t high) const {
  const auto entry = options_.tuning.find(name);
  if (entry == options_.tuning.end()) return fallback;
  if (entry->second < low || entry->second > high) {
    throw InvalidArgument(fmt::format("The tuning parameter {} is {}, but {} takes {} to {}", name,
                                      entry->second, device_.name, low, high));
  }
  return entry->second;
}

Tensor StageBuilder::AddStorage(ElementType type, const Shape& shape, Storage storage) {
  storage.layer = layer_;
  storage.size = ByteSize(type, ElementCount(shape));
  return {.type = type,
          .shape = shape,
          .strides = DenseStrides(shape),
          .storage = storages_.Add(std::move(storage))};
}

Tensor StageBuilder::AddInput(const graph::TensorType& type) {
  const Address address = {Space::kInput, static_cast<int>(stage_.inputs.size())};
  stage_.inputs.push_back(type);
  return AddStorage(type.type, type.shape, {.address = address});
}

std::optional<Tensor> StageBuilder::AddOutput(const graph::TensorType& type, const Tensor& value) {
  const Address address = {Space::kOutput, static_cast<int>(stage_.outputs.size())};
  stage_.outputs.push_back(type);
  Tensor output = AddStorage(type.type, type.shape, {.address = address});
  output_storages_.push_back(output.storage);
  if (Place(value, output)) return std::nullopt;
  return output;
}

Tensor StageBuilder::Allocate(ElementType type, const Shape& shape, bool is_workspace) {
  return AddStorage(type, shape, {.is_workspace = is_workspace});
}

bool StageBuilder::IsWholeStorage(const Tensor& tensor) const {
  return tensor.storage >= 0 && tensor.offset == 0 && tensor.Count() > 0 &&
         storages_[tensor.storage].size == ByteSize(tensor.type, tensor.Count()) &&
         tensor.Permuted(tensor.MemoryOrder()).IsDense();
}

bool StageBuilder::Place(const Tensor& from, const Tensor& to) {
  const std::uint64_t offset = ByteSize(to.type, to.offset);
  if (!IsWholeStorage(from) || !storages_.IsFree(from.storage) || !SameLayout(from, to) ||
      offset % kAlignment != 0) {
    return false;
  }
  storages_.Nest(from.storage, to.storage, offset);
  return true;
}

void StageBuilder::AllowInPlace(const Tensor& out, const Tensor& in) {
  if (!IsWholeStorage(in) || !IsWholeStorage(out) || !SameLayout(in, out)) return;
  // Through any other view, a work-item could read what another has already overwritten.
  const int root = storages_.Root(in.storage);
  const auto reads = std::ranges::count_if(last_arguments_, [&](const Tensor& argument) {
    return argument.storage >= 0 && storages_.Root(argument.storage) == root;
  });
  if (reads != 1) return;
  storages_.AllowInPlace(out.storage, in.storage, static_cast<int>(stage_.steps.size()) - 1);
}

Address StageBuilder::AddressOfConstant(const Tensor& tensor) {
  const graph::Constant& constant = *tensor.constant;
  const auto [entry, is_new] = constants_.try_emplace(constant.Key());
  if (!is_new) return entry->second;

  const auto* resident = options_.resident_weights;
  const bool is_latecomer = resident && !resident->contains(constant.Key()) &&
                            (options_.uploads_late_weights || !constant.ReadsFile());
  if (tensor.varying || is_latecomer) {
    const int storage = Allocate(constant.type().type, constant.type().shape, false).storage;
    entry->second = {Space::kArena, storage};
    storages_.Use(storage, static_cast<int>(stage_.steps.size()));
    stage_.steps.push_back({Upload{constant, entry->second}, layer_, "upload"});
  } else {
    entry->second = {Space::kWeight, static_cast<int>(stage_.weights.size())};
    stage_.weights.push_back(constant);
  }
  return entry->second;
}

Address StageBuilder::AddressOf(const Tensor& tensor) {
  // An empty tensor is never touched, but the kernel still needs a valid buffer.
  if (tensor.Count() == 0) return {Space::kArena, Allocate(tensor.type, {}, false).storage};
  Address address =
      tensor.constant ? AddressOfConstant(tensor) : Address{Space::kArena, tensor.storage};
  address.offset += ByteSize(tensor.type, tensor.offset);
  return address;
}

std::shared_ptr<const Program> StageBuilder::Intern(Program program) {
  program = ForDevice(std::move(program), device_);
  auto& interned = programs_[program.hash];
  if (!interned) interned = std::make_shared<const Program>(std::move(program));
  return interned;
}

Launch StageBuilder::MakeLaunch(const KernelCall& call) {
  const bool is_checked = call.may_overflow_ && options_.ChecksOverflow();
  Program program = call.program_;
  if (is_checked) program.defines += CheckingDefines();
  Launch launch = {
      .program = Intern(std::move(program)), .entry = call.entry_, .is_checked = is_checked};
  auto groups = call.groups_;
  auto group_size = call.group_size_;
  if (call.items_) {
    const int limit = device_.max_work_group_size;
    group_size[0] =
        Tuned(call.entry_ + ".group", std::min(device_.is_gpu ? 256 : 8, limit), 1, limit);
    groups[0] = CeilDiv(*call.items_, group_size[0]);
  }
  for (int i = 0; i < 3; ++i) {
    launch.local[i] = group_size[i];
    launch.global[i] = groups[i] * group_size[i];
  }
  for (const auto& argument : call.arguments_) {
    const auto* tensor = std::get_if<Tensor>(&argument);
    if (!tensor) {
      launch.arguments.emplace_back(std::get<Bytes>(argument));
      continue;
    }
    if (tensor->type == ElementType::f64 && !device_.has_f64) {
      throw Unsupported(fmt::format("Layer '{}' computes in f64, which {} lacks: export it in f32",
                                    layer_->name, device_.name));
    }
    launch.arguments.emplace_back(AddressOf(*tensor));
  }
  if (is_checked) launch.arguments.emplace_back(Address{Space::kAlarm});
  if (call.fallback_) {
    launch.fallback = std::make_shared<const Launch>(MakeLaunch(*call.fallback_));
    launch.fallback_kernel = call.fallback_->label_;
  }
  return launch;
}

std::optional<std::size_t> StageBuilder::Emit(const KernelCall& call) {
  if (call.items_ == 0 || std::ranges::count(call.groups_, 0)) return std::nullopt;
  Launch launch = MakeLaunch(call);
  for (const Launch* part = &launch; part; part = part->fallback.get()) {
    for (const Argument& argument : part->arguments) {
      const auto* address = std::get_if<Address>(&argument);
      if (address && address->space == Space::kArena) {
        storages_.Use(address->index, static_cast<int>(stage_.steps.size()));
      }
    }
  }

  last_arguments_.clear();
  std::uint64_t bytes = 0;
  for (const auto& argument : call.arguments_) {
    const auto* tensor = std::get_if<Tensor>(&argument);
    if (!tensor) continue;
    // The output also stands in for absent buffers.
    const bool repeated = std::ranges::any_of(last_arguments_, [&](const Tensor& earlier) {
      return tensor->storage >= 0 && earlier.storage == tensor->storage &&
             earlier.offset == tensor->offset;
    });
    if (!repeated) bytes += DistinctBytes(*tensor);
    last_arguments_.push_back(*tensor);
  }
  stage_.steps.push_back(
      {std::move(launch), layer_, call.label_, call.flops_, bytes, call.is_slow_});
  return stage_.steps.size() - 1;
}

void StageBuilder::NoteNarrowed(const graph::Constant& constant) {
  if (options_.ChecksOverflow()) stage_.narrowed.push_back({constant, layer_});
}

std::vector<int> StageBuilder::IdleOutputs() const {
  std::vector<int> idle = output_storages_;
  for (const auto& [input, output] : stage_.updates) std::erase(idle, output_storages_[output]);
  return idle;
}

std::optional<OverflowAlarm> StageBuilder::PlaceAlarm() {
  const std::vector<std::size_t> checked = CheckedSteps(stage_);
  // NVIDIA's kernels can write to the host's memory, which then learns of an overflow for nothing.
  // A merged launch takes an alarm whatever its steps are.
  if (device_.compute_capability && options_.ChecksOverflow() &&
      (!checked.empty() || stage_.merging.program)) {
    return OverflowAlarm{{Space::kAlarm}};
  }
  if (checked.empty()) return std::nullopt;

  // An output's memory is idle until it is written, so there the alarm adds nothing to a budget.
  const int last = static_cast<int>(checked.back());
  for (const int output : options_.lends_outputs ? std::vector<int>() : IdleOutputs()) {
    if (storages_[output].first_step > last && storages_[output].size >= sizeof kAlarmRaised) {
      return OverflowAlarm{{Space::kArena, output}, checked.back()};
    }
  }
  const int own = Allocate(ElementType::u32, {}, true).storage;
  storages_.Use(own, static_cast<int>(checked.front()));
  storages_.Use(own, last);
  return OverflowAlarm{{Space::kArena, own}, checked.back()};
}

Stage StageBuilder::Finish() {
  stage_.dynamic = options_.dynamic;
  if (merger_) stage_.merging = merger_->Finish(stage_);
  stage_.alarm = PlaceAlarm();
  if (options_.lends_outputs) {
    for (const int output : IdleOutputs()) storages_.AllowLending(output);
  }
  storages_.Plan(device_.max_allocation, options_, stage_);
  if (stage_.alarm) ResolveAddress(stage_.alarm->address, storages_);
  for (Step& step : stage_.steps) {
    if (auto* upload = std::get_if<Upload>(&step.action)) {
      ResolveAddress(upload->to, storages_);
    } else {
      ResolveAddresses(std::get<Launch>(step.action), storages_);
    }
  }
  return std::move(stage_);
}

}  // namespace tonnage::plugin
