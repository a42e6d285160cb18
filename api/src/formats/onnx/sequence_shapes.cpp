#include "formats/onnx/sequence_shapes.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "graph/check.hpp"

namespace tonnage::onnx {
namespace {

using namespace graph;

constexpr std::array<std::string_view, 5> kReaders = {
    "ConcatFromSequence", "SequenceAt", "SequenceErase", "SequenceInsert", "SequenceLength"};
constexpr std::array<std::string_view, 5> kMakers = {
    "SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SplitToSequence"};

class Rewriter {
 public:
  explicit Rewriter(std::vector<SourceTensor>& tensors) : tensors_(tensors) {}

  bool IsSequence(TensorId tensor) const { return shapes_.contains(tensor); }

  void Rewrite(Body& body) {
    for (SourceNode& node : body.nodes) {
      if (node.dialect != Dialect::kCore) {
        RewriteOp(node);
      } else if (node.type == "If") {
        RewriteIf(node);
      } else {
        RewriteLoop(node);
      }
    }
  }

 private:
  TensorId NewShapes(TensorId sequence) {
    if (sequence == kNoTensor) return kNoTensor;
    tensors_.emplace_back();
    return shapes_[sequence] = static_cast<TensorId>(tensors_.size() - 1);
  }

  TensorId ShapesOf(TensorId sequence, const SourceNode& node) const {
    Require(IsSequence(sequence), "The {} '{}' has a tensor where it needs a sequence", node.type,
            node.name);
    return shapes_.at(sequence);
  }

  void RewriteOp(SourceNode& node) {
    const TensorId first = node.inputs.empty() ? kNoTensor : node.inputs[0];
    const TensorId result = node.outputs.empty() ? kNoTensor : node.outputs[0];
    if (node.type == "Identity" && IsSequence(first)) {
      if (result != kNoTensor) shapes_[result] = ShapesOf(first, node);
      return;
    }
    const bool reads = std::ranges::count(kReaders, node.type) > 0;
    for (std::size_t i = reads ? 1 : 0; i < node.inputs.size(); ++i) {
      if (!IsSequence(node.inputs[i])) continue;
      throw Unsupported(fmt::format("The {} '{}' cannot take a sequence", node.type, node.name));
    }
    if (reads) node.inputs.push_back(ShapesOf(first, node));
    if (std::ranges::count(kMakers, node.type)) node.outputs = {result, NewShapes(result)};
  }

  void RewriteIf(SourceNode& node) {
    for (Body& branch : node.bodies) Rewrite(branch);
    for (std::size_t i = 0, count = node.outputs.size(); i < count; ++i) {
      const auto gives_sequence = [&](const Body& branch) { return IsSequence(branch.outputs[i]); };
      if (std::ranges::none_of(node.bodies, gives_sequence)) continue;
      for (Body& branch : node.bodies) branch.outputs.push_back(ShapesOf(branch.outputs[i], node));
      node.outputs.push_back(NewShapes(node.outputs[i]));
    }
  }

  void RewriteLoop(SourceNode& node) {
    Body& body = node.bodies[0];
    const std::size_t carried = node.inputs.size() - 2;
    std::vector<std::size_t> sequences;
    for (std::size_t i = 0; i < carried; ++i) {
      if (!IsSequence(node.inputs[2 + i])) continue;
      sequences.push_back(i);
      node.inputs.push_back(ShapesOf(node.inputs[2 + i], node));
      body.inputs.push_back(NewShapes(body.inputs[2 + i]));
    }
    Rewrite(body);
    const auto is_sequence = [&](TensorId tensor) { return IsSequence(tensor); };
    Require(std::ranges::count_if(body.outputs, is_sequence) <= std::ssize(sequences),
            "The Loop '{}' gives a sequence where it needs a tensor", node.name);
    std::vector<TensorId> next, last;
    for (const std::size_t i : sequences) {
      next.push_back(ShapesOf(body.outputs[1 + i], node));
      last.push_back(NewShapes(node.outputs[i]));
    }
    body.outputs.insert(body.outputs.begin() + 1 + carried, next.begin(), next.end());
    node.outputs.insert(node.outputs.begin() + carried, last.begin(), last.end());
  }

  std::vector<SourceTensor>& tensors_;
  std::unordered_map<TensorId, TensorId> shapes_;
};

}  // namespace

void AddSequenceShapes(Body& main, std::vector<SourceTensor>& tensors) {
  Rewriter rewriter(tensors);
  rewriter.Rewrite(main);
  if (std::ranges::any_of(main.outputs, [&](TensorId id) { return rewriter.IsSequence(id); })) {
    throw Unsupported("An output is a sequence. Export the model with plain tensors as outputs");
  }
}

}  // namespace tonnage::onnx
