#pragma once

#include "execution/network.hpp"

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
  };

  /// An inference reads `current` and writes `next`, so a failure leaves the value alone.
  struct Variable {
    std::optional<Shape> shape;  ///< absent until it has a value
    runtime::BufferPtr current;
    runtime::BufferPtr next;
  };

  /// Commits all of the request's memory, or none.
  explicit RequestTensors(const Network& network);

  /// Gives back all that the ledger counts. The outputs move to ordinary memory.
  void Free();

  void SetBlob(Direction direction, std::size_t index, const Blob::Ptr& blob);
  /// Throws InvalidArgument for a dynamic port that has no shape yet.
  const Blob::Ptr& GetBlob(Direction direction, std::size_t index);

  Blob::Ptr GetState(const std::string& name) const;
  void SetState(const std::string& name, const Blob::CPtr& value);
  /// The variable's `next` if `bytes` fit in it, else a new buffer.
  runtime::BufferPtr RoomFor(const Variable& variable, std::uint64_t bytes) const;
  /// Makes `buffer`, from RoomFor, the variable's value.
  static void Assign(Variable& variable, runtime::BufferPtr buffer, Shape shape);

  std::vector<Port> inputs, outputs;
  std::vector<Variable> variables;

 private:
  std::size_t FindVariable(const std::string& name) const;

  const Network& network_;
};

}  // namespace tonnage::plugin
