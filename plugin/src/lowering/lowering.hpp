#pragma once

#include "lowering/kernel_call.hpp"
#include "memory/device_info.hpp"
#include "stage/compile_options.hpp"

namespace tonnage::plugin {

class StageBuilder;

/// Turns one node into launches. Nodes whose outputs are all empty are never lowered, and a launch
/// of no work-items is dropped.
class Lowering {
 public:
  Lowering(StageBuilder& stage, const graph::Graph& graph, const graph::Node& node,
           std::vector<Tensor>& tensors, const std::vector<bool>& graph_outputs);

  const runtime::DeviceInfo& device() const;
  const CompileOptions& options() const;
  const graph::Node& node() const { return node_; }
  int InputCount() const { return static_cast<int>(node_.inputs.size()); }
  int OutputCount() const { return static_cast<int>(node_.outputs.size()); }

  /// Whether kernels should use many small work-items: on a GPU, or where "portable" is forced.
  bool GpuShaped() const;
  /// The value of a tuning parameter, or `fallback`. Throws InvalidArgument outside [low, high].
  std::int64_t Tuned(std::string_view name, std::int64_t fallback, std::int64_t low,
                     std::int64_t high) const;
  /// How many elements a work-item should move at once, if all rows of these tensors allow it.
  int VectorWidth(std::initializer_list<Tensor> tensors) const;

  /// Dense, and of the type that the graph declares. Most ops need no more than these four.
  Tensor Input(int index);
  Tensor Output(int index = 0);
  /// Scratch memory, live from the first launch that uses it to the last.
  Tensor Workspace(ElementType type, const Shape& shape);
  /// `work` may point to a struct that describes what the launch computes, for a StepMerger.
  void Launch(const KernelCall& call, const std::any& work = {});

  /// An input as it lies: with any strides, and in the float type that it is stored in.
  const Tensor& View(int index) const;
  const graph::TensorType& InputType(int index) const;
  const graph::TensorType& OutputType(int index = 0) const;
  bool IsGraphOutput(int index = 0) const;
  /// The type to store output 0 in: see passes/precision.hpp.
  ElementType StorageType() const;
  /// The same for a kernel that cannot narrow what it takes from `source`.
  ElementType StorageType(const Tensor& source) const;
  /// The same for a product, which leaves widening a graph's output to a copy.
  ElementType ProductType() const;
  /// Whether output 0 is in 16 bits by the precision's choice, and not by the model's.
  bool IsNarrowed() const;
  /// Activation memory whose axes lie in `order`, by default row-major.
  Tensor Allocate(ElementType type, const Shape& shape, const Axes& order = {});
  void SetOutput(int index, Tensor tensor);
  /// Where output 0 must go, if it is, or is a part of, a concatenation that is built in place.
  std::optional<Tensor> Destination() const;
  /// Says that the last launch also works with `out` in the memory of `in`, should that die there.
  void AllowInPlace(const Tensor& out, const Tensor& in);

  /// The tensor itself if it is dense and of this type; else a copy, or a recipe for a constant.
  Tensor Dense(const Tensor& tensor, ElementType type);
  /// A view in another shape, of a copy if the strides allow none.
  Tensor Reshaped(const Tensor& tensor, const Shape& shape);
  /// Like Dense, but only asks for RowsAlignTo(multiple), with a last axis that is a multiple long.
  /// A copy pads that axis with zeros.
  Tensor AlignedRows(const Tensor& tensor, ElementType type, std::int64_t multiple);
  /// A dense copy with zeros around it, in one launch, or a recipe for a constant.
  Tensor ZeroPadded(const Tensor& tensor, ElementType type, const Shape& before,
                    const Shape& after);
  /// Between tensors of one shape, and any strides and types.
  void Copy(const Tensor& from, const Tensor& to);
  /// Like Copy, but arranges if it can for `from` to be computed in the place of `to`.
  void CopyOrPlace(const Tensor& from, const Tensor& to);

 private:
  /// The recipe for a view of a whole constant in another type.
  std::optional<graph::Constant> Converted(const Tensor& tensor, ElementType type);

  StageBuilder& stage_;
  const graph::Graph& graph_;
  const graph::Node& node_;
  std::vector<Tensor>& tensors_;
  const std::vector<bool>& graph_outputs_;
};

using LowerFunction = std::function<void(Lowering&, const graph::Op&)>;

void RegisterLowering(std::string_view op_name, LowerFunction lower);
/// Throws Unsupported if the op has none.
const LowerFunction& FindLowering(std::string_view op_name);

/// An op's one registration: `const Lowers<ops::Gather> kGather(LowerGather);`
template <class T>
struct Lowers {
  explicit Lowers(void (*lower)(Lowering&, const T&)) {
    RegisterLowering(T::kName, [lower](Lowering& lowering, const graph::Op& op) {
      lower(lowering, *op.As<T>());
    });
  }
};

}  // namespace tonnage::plugin
