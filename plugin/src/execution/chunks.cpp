#include "execution/chunks.hpp"

#include <fmt/core.h>

#include "execution/blob_slices.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {

std::vector<Blob::Ptr> InputsOf(RequestTensors& tensors) {
  std::vector<Blob::Ptr> inputs(tensors.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = tensors.GetBlob(Direction::kInput, i);
  return inputs;
}

std::int64_t CommonExtent(const InputRoles& roles, RequestTensors& tensors, Role role,
                          std::int64_t otherwise) {
  const std::vector<TensorInfo>& ports = tensors.Ports(Direction::kInput);
  int first = -1;
  for (int input = 0; input < std::ssize(ports); ++input) {
    const int axis = roles.AxisOf(input, role);
    if (axis < 0) continue;
    const std::int64_t extent = tensors.GetBlob(Direction::kInput, input)->shape()[axis];
    if (first >= 0 && extent != otherwise) {
      throw InvalidArgument(
          fmt::format("The input '{}' has {} {}, but '{}' has {}", ports[input].name, extent,
                      role == Role::kBatch ? "rows" : "tokens", ports[first].name, otherwise));
    }
    first = input;
    otherwise = extent;
  }
  return otherwise;
}

void Append(std::vector<ProfileInfo> chunk, std::vector<ProfileInfo>& profile) {
  for (ProfileInfo& entry : chunk) {
    entry.execution_index = static_cast<unsigned>(profile.size());
    profile.push_back(std::move(entry));
  }
}

void JoinedOutputs::Collect(const RequestTensors& run, std::int64_t first, std::int64_t count) {
  outputs_.resize(run.outputs.size());
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Blob::Ptr& part = run.outputs[i].blob();
    const int axis = count == tokens_ ? -1 : token_axes_[i];
    if (axis < 0) {
      outputs_[i] = part;
      continue;
    }
    Shape shape = part->shape();
    shape[axis] = tokens_;
    if (!outputs_[i]) outputs_[i] = Blob::Create(part->element_type(), shape);
    CopyAlong(axis, *part, 0, *outputs_[i], first, count);
  }
}

void JoinedOutputs::Publish(RequestTensors& request) const {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Blob::Ptr& given = request.outputs[i].given;
    const Blob& made = *outputs_[i];
    if (!given || (given->shape() == made.shape() && given->element_type() == made.element_type()))
      continue;
    throw InvalidArgument(fmt::format(
        "The output '{}' is {} {} at these inputs, but its tensor has the shape {}. Set one that "
        "fits, or none",
        request.Ports(Direction::kOutput)[i].name, ToString(made.element_type()),
        ToString(made.shape()), ToString(given->shape())));
  }
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    RequestTensors::Port& port = request.outputs[i];
    if (!port.given) {
      port.own = outputs_[i];
    } else if (port.given != outputs_[i] && port.given->size()) {
      port.given->CopyFrom(outputs_[i]->data());
    }
  }
}

}  // namespace tonnage::plugin
