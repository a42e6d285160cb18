#include <algorithm>

#include "graph/trace/state.hpp"

namespace tonnage::graph {
namespace {

void MarkNeeded(const std::vector<TensorId>& tensors, std::vector<bool>& needed) {
  for (const TensorId tensor : tensors) {
    if (tensor != kNoTensor) needed[tensor] = true;
  }
}

void MarkNeeded(const std::vector<SourceNode>& nodes, std::vector<bool>& needed) {
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!IsNeeded(*node, needed)) continue;
    MarkNeeded(node->inputs, needed);
    for (const Body& body : node->bodies) {
      MarkNeeded(body.outputs, needed);
      MarkNeeded(body.nodes, needed);
    }
  }
}

class LiveTensors {
 public:
  explicit LiveTensors(const std::vector<bool>& needed) : needed_(needed), seen_(needed.size()) {}

  void Read(const std::vector<TensorId>& tensors) {
    for (const TensorId tensor : tensors) {
      if (tensor == kNoTensor || seen_[tensor]) continue;
      seen_[tensor] = true;
      live_.push_back(tensor);
    }
  }

  void Write(const std::vector<TensorId>& tensors) { MarkNeeded(tensors, seen_); }

  void Run(std::span<const SourceNode> nodes) {
    for (const SourceNode& node : nodes) {
      if (!IsNeeded(node, needed_)) continue;
      Read(node.inputs);
      for (const Body& body : node.bodies) Run(body);
      Write(node.outputs);
    }
  }

  void Run(const Body& body) {
    Write(body.inputs);
    Run(body.nodes);
    Read(body.outputs);
  }

  const std::vector<TensorId>& live() const { return live_; }

 private:
  const std::vector<bool>& needed_;
  std::vector<bool> seen_;
  std::vector<TensorId> live_;
};

std::vector<TensorId> OutputTensors(const Model& model) {
  std::vector<TensorId> tensors;
  tensors.reserve(model.outputs.size());
  for (const Port& port : model.outputs) tensors.push_back(port.tensor);
  return tensors;
}

}  // namespace

void Progress::ForEachValue(const std::function<void(Value&)>& visit) {
  const auto visit_all = [&](std::span<Value> values) {
    for (Value& value : values) {
      if (value.id() >= 0) visit(value);
    }
  };
  visit_all(read);
  visit_all(assigned);
  for (auto& counted : memory.counted) visit_all(counted.results);
  for (auto& frame : frames) {
    if (!frame.loop) continue;
    visit_all({&frame.loop->condition, 1});
    visit_all(frame.loop->carried);
    for (auto& stack : frame.loop->stacks) visit_all(stack);
  }
}

bool IsNeeded(const SourceNode& node, const std::vector<bool>& needed) {
  if (node.dialect == Dialect::kCore && (node.type == "Assign" || node.type == "ReadValue")) {
    return true;
  }
  return std::ranges::any_of(
      node.outputs, [&](TensorId tensor) { return tensor != kNoTensor && needed[tensor]; });
}

std::vector<bool> FindNeededTensors(const Model& model) {
  std::vector<bool> needed(model.tensors->size());
  MarkNeeded(OutputTensors(model), needed);
  MarkNeeded(*model.nodes, needed);
  return needed;
}

std::vector<TensorId> FindLiveTensors(const TraceContext& context,
                                      const std::vector<Frame>& frames) {
  LiveTensors tensors(context.needed);
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    std::size_t next = frame->next;
    // An outer frame is at the node whose body has just been gone through.
    if (frame != frames.rbegin()) tensors.Write((*frame->nodes)[next++].outputs);
    if (!frame->loop || !frame->loop->is_between_iterations) {
      tensors.Run(std::span(*frame->nodes).subspan(next));
      if (frame->body) tensors.Read(frame->body->outputs);
    }
    if (frame->loop && frame->body) tensors.Run(*frame->body);
  }
  tensors.Read(OutputTensors(context.model));
  return tensors.live();
}

}  // namespace tonnage::graph
