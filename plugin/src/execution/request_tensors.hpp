#pragma once

#include "execution/network.hpp"
#include "execution/output_memory.hpp"

namespace tonnage::plugin {

/// One request's inputs, outputs and variables. It does no locking.
class RequestTensors {
 public:
  struct Port {
    const Blob::Ptr& blob() const { return given ? given : own; }

    Blob::Ptr given;
    Blob::Ptr own;
    /// Whether kernels use `device`. If not, the tensor passes through a stream's slot.
    bool is_held = false;
    runtime::BufferPtr device;
    OutputMemory host_memory;  ///< for `own`, if its shape is not known at load
  };

  /// An inference reads `current` and writes `next`, so a failure leaves the value alone.
  struct Variable {
    void Reset();

    std::optional<Shape> shape;  ///< absent until it has a value
    runtime::BufferPtr current;
    runtime::BufferPtr next;
    bool is_set_once = false;  ///< so that one buffer serves
  };

  /// Commits all of the request's memory, or none.
  explicit RequestTensors(const Network& network);
  /// The ports of a decoder as its user sees them, which only hold Blobs.
  static RequestTensors WithoutMemory(const Network& network);

  const std::vector<TensorInfo>& Ports(Direction direction) const {
    return direction == Direction::kInput ? input_infos_ : output_infos_;
  }

  /// Gives back all that the ledger counts. The outputs move to ordinary memory.
  void Free();
  /// Gives back what the variables that have no value have grown to.
  void FreeResetVariables();

  void SetBlob(Direction direction, std::size_t index, const Blob::Ptr& blob);
  /// Throws InvalidArgument for a dynamic port that has no shape yet.
  const Blob::Ptr& GetBlob(Direction direction, std::size_t index);

  Blob::Ptr GetState(const std::string& name) const;
  void SetState(const std::string& name, const Blob::CPtr& value);
  /// The variable's `next` if `bytes` fit in it, else a new buffer.
  runtime::BufferPtr RoomFor(const Variable& variable, std::uint64_t bytes) const;
  /// Makes `buffer`, from RoomFor, the variable's value.
  static void Assign(Variable& variable, runtime::BufferPtr buffer, Shape shape);
  /// One of a decoder's caches.
  Place CacheAt(std::size_t index) const;

  std::vector<Port> inputs, outputs;
  std::vector<Variable> variables;

 private:
  RequestTensors(const Network& network, std::vector<TensorInfo> input_infos,
                 std::vector<TensorInfo> output_infos);

  std::size_t FindVariable(const std::string& name) const;

  const Network& network_;
  const std::vector<TensorInfo> input_infos_, output_infos_;
  std::vector<runtime::BufferPtr> cache_blocks_;
};

}  // namespace tonnage::plugin
