#pragma once

#include "lowering/shared_struct.hpp"
#include "stage/stage.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin {

/// One launch of a kernel. Arguments are given in the kernel's order. Every define makes another
/// program to build, so extents are arguments.
class KernelCall {
 public:
  /// The kernel `entry` of `file`, which is compiled after common.cl and the includes.
  KernelCall(std::string_view file, std::string entry);

  /// Files are named without their folder, by string literals.
  KernelCall& Include(std::string_view file);
  KernelCall& Define(std::string_view name, std::int64_t value);
  KernelCall& Define(std::string_view name, std::string_view text);
  KernelCall& BuildOption(std::string_view option);
  KernelCall& NeedsSm90a();

  /// For BUFFER(name): the address of the tensor's first element, and its type.
  KernelCall& Buffer(std::string_view name, const Tensor& tensor);
  /// Throws Unsupported if the value does not fit an int.
  KernelCall& Int(std::int64_t value);
  KernelCall& Long(std::int64_t value);
  KernelCall& Float(double value);
  /// For a struct that holds an array of `length` ints or longs. Missing entries are zero.
  KernelCall& Ints(const Shape& values, int length);
  KernelCall& Longs(const Shape& values, int length);
  KernelCall& Double(double value);
  /// One of a .h file, which the call must include: see shared_struct.hpp.
  template <class T>
  requires std::is_trivially_copyable_v<T> KernelCall& Struct(const T& value) {
    return Raw(&value, sizeof value);
  }

  /// At least `count` work-items along dimension 0; the kernel returns early in the surplus. The
  /// work-group size suits the device, unless tuning sets "<entry>.group".
  KernelCall& Items(std::int64_t count);
  KernelCall& Groups(std::array<std::int64_t, 3> groups, std::array<std::int64_t, 3> group_size);

  /// For reports: the name, which is the entry's by default, and the arithmetic done.
  KernelCall& Label(std::string label);
  KernelCall& Flops(std::uint64_t flops);
  /// Runs instead if this one does not build. It may use only this call's buffers.
  KernelCall& Fallback(KernelCall call);
  /// Marks a heavy op on a reference kernel, of which the plan then warns.
  KernelCall& Slow(bool is_slow = true);
  /// Says that the kernel's results may be too large for `out`. Its parameters must end with the
  /// ALARM_PARAMETER of overflow.cl.
  KernelCall& MayOverflow(const Tensor& out);

 private:
  friend class StageBuilder;

  KernelCall& Raw(const void* data, std::size_t size);

  std::string entry_, label_;
  Program program_;
  std::vector<std::variant<Tensor, Bytes>> arguments_;
  std::optional<std::int64_t> items_;
  std::array<std::int64_t, 3> groups_ = {1, 1, 1};
  std::array<std::int64_t, 3> group_size_ = {1, 1, 1};
  std::uint64_t flops_ = 0;
  std::shared_ptr<const KernelCall> fallback_;
  bool is_slow_ = false;
  bool may_overflow_ = false;
};

}  // namespace tonnage::plugin
