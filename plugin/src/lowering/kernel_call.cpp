#include "lowering/kernel_call.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tonnage/error.hpp"

namespace tonnage::plugin {

shared::Int::Int(std::int64_t value) : value_(static_cast<std::int32_t>(value)) {
  if (value_ != value) {
    throw Unsupported(fmt::format(
        "An extent or stride of {} is too large for its kernel: use a smaller batch or shape",
        value));
  }
}

KernelCall::KernelCall(std::string_view file, std::string entry)
    : entry_(std::move(entry)), label_(entry_) {
  program_.files = {"common.cl", file};
}

KernelCall& KernelCall::Include(std::string_view file) {
  auto& files = program_.files;
  if (!std::ranges::count(files, file)) files.insert(files.end() - 1, file);
  return *this;
}

KernelCall& KernelCall::Define(std::string_view name, std::int64_t value) {
  return Define(name, std::to_string(value));
}

KernelCall& KernelCall::Define(std::string_view name, std::string_view text) {
  program_.defines.append("#define ").append(name).append(" ").append(text).append("\n");
  return *this;
}

KernelCall& KernelCall::BuildOption(std::string_view option) {
  program_.options.append(" ").append(option);
  return *this;
}

KernelCall& KernelCall::NeedsSm90a() {
  program_.needs_sm90a = true;
  return *this;
}

KernelCall& KernelCall::Buffer(std::string_view name, const Tensor& tensor) {
  arguments_.emplace_back(tensor);
  if (tensor.type == ElementType::f64) Define("USES_F64", 1);
  return Define(std::string(name) + "_TYPE", ToString(tensor.type));
}

KernelCall& KernelCall::Int(std::int64_t value) { return Ints({value}, 1); }

KernelCall& KernelCall::Long(std::int64_t value) { return Raw(&value, sizeof value); }

KernelCall& KernelCall::Float(double value) {
  const auto narrow = static_cast<float>(value);
  return Raw(&narrow, sizeof narrow);
}

KernelCall& KernelCall::Double(double value) { return Raw(&value, sizeof value); }

KernelCall& KernelCall::Ints(const Shape& values, int length) {
  std::vector<shared::Int> array(length);
  for (int i = 0; i < values.size(); ++i) array.at(i) = values[i];
  return Raw(array.data(), array.size() * sizeof array[0]);
}

KernelCall& KernelCall::Longs(const Shape& values, int length) {
  Shape array(length);
  for (int i = 0; i < values.size(); ++i) array.at(i) = values[i];
  return Raw(array.data(), array.size() * sizeof array[0]);
}

KernelCall& KernelCall::Raw(const void* data, std::size_t size) {
  const auto* bytes = static_cast<const std::byte*>(data);
  arguments_.emplace_back(Bytes(bytes, bytes + size));
  return *this;
}

KernelCall& KernelCall::Items(std::int64_t count) {
  items_ = count;
  return *this;
}

KernelCall& KernelCall::Groups(std::array<std::int64_t, 3> groups,
                               std::array<std::int64_t, 3> group_size) {
  groups_ = groups;
  group_size_ = group_size;
  return *this;
}

KernelCall& KernelCall::Label(std::string label) {
  label_ = std::move(label);
  return *this;
}

KernelCall& KernelCall::Flops(std::uint64_t flops) {
  flops_ = flops;
  return *this;
}

KernelCall& KernelCall::Fallback(KernelCall call) {
  fallback_ = std::make_shared<const KernelCall>(std::move(call));
  return *this;
}

KernelCall& KernelCall::MayOverflow(const Tensor& out) {
  may_overflow_ = out.type == ElementType::f16;
  return Include("overflow.cl");
}

KernelCall& KernelCall::Slow(bool is_slow) {
  is_slow_ = is_slow;
  return *this;
}

}  // namespace tonnage::plugin
