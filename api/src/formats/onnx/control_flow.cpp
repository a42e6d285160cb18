#include "formats/onnx/control_flow.hpp"

#include <algorithm>

#include "formats/registry.hpp"
#include "graph/check.hpp"

namespace tonnage::onnx {
namespace {

using namespace graph;

// A Scan becomes a Loop between these three ops. Exported networks store their names.
constexpr std::string_view kScanLength = "tonnage.ScanLength";
constexpr std::string_view kScanElement = "tonnage.ScanElement";
constexpr std::string_view kScanResult = "tonnage.ScanResult";

void ScanLength(Translation& t) {
  const Ints axes = t.IntList("axes");
  const std::int64_t length = t.Input(0).dim(axes.empty() ? 0 : axes[0]);
  for (int i = 1; i < t.InputCount(); ++i) {
    Require(t.Input(i).dim(i < axes.size() ? axes[i] : 0) == length,
            "The scanned inputs differ in length");
  }
  t.SetOutput(t.builder().Scalar(ElementType::i64, length));
}

void ScanElement(Translation& t) {
  const Value iteration = Reshape(t.Input(1), {});
  t.SetOutput(Gather(t.Input(0), t.Flag("reverse") ? -1.0 - iteration : iteration, t.Int("axis")));
}

void ScanResult(Translation& t) {
  Value stacked = t.Input(0);
  if (t.Flag("reverse")) stacked = Slice(stacked, 0, -1, INT64_MIN, -1);
  t.SetOutput(MoveAxis(stacked, 0, t.Int("axis")));
}

const TranslatorTable kTable(Dialect::kOnnx, {{kScanLength, ScanLength},
                                              {kScanElement, ScanElement},
                                              {kScanResult, ScanResult}});

template <class T>
T AttributeOr(const SourceNode& node, std::string_view name, const T& fallback) {
  const auto found = node.attributes.find(name);
  const T* value = found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
  return value ? *value : fallback;
}

TensorId NewTensor(std::vector<SourceTensor>& tensors) {
  tensors.emplace_back();
  return static_cast<TensorId>(tensors.size() - 1);
}

SourceNode Helper(const SourceNode& scan, std::string_view type, std::vector<TensorId> inputs,
                  TensorId output) {
  return {.name = scan.name,
          .dialect = Dialect::kOnnx,
          .type = std::string(type),
          .version = 1,
          .inputs = std::move(inputs),
          .outputs = {output}};
}

// Gives a helper the axis and the direction of one of the Scan's inputs or outputs.
SourceNode Along(SourceNode helper, const Ints& axes, const Ints& directions, std::size_t index) {
  helper.attributes["axis"] = index < axes.size() ? axes[index] : 0;
  helper.attributes["reverse"] = index < directions.size() ? directions[index] : 0;
  return helper;
}

void AppendScan(SourceNode scan, std::vector<SourceNode>& nodes,
                std::vector<SourceTensor>& tensors) {
  const auto scanned = AttributeOr<std::int64_t>(scan, "num_scan_inputs", 0);
  Require(scanned > 0 && scanned <= std::ssize(scan.inputs) && scan.bodies.size() == 1,
          "The Scan '{}' lacks its body or its scanned inputs", scan.name);
  const std::size_t states = scan.inputs.size() - scanned;
  Body& step = scan.bodies[0];
  Require(step.inputs.size() == scan.inputs.size() && step.outputs.size() == scan.outputs.size() &&
              step.outputs.size() >= states,
          "The Scan '{}' and its body differ in their inputs or outputs", scan.name);

  const TensorId length = NewTensor(tensors);
  const TensorId iteration = NewTensor(tensors);
  const TensorId condition = NewTensor(tensors);
  const Ints input_axes = AttributeOr(scan, "scan_input_axes", Ints());
  const Ints input_directions = AttributeOr(scan, "scan_input_directions", Ints());
  nodes.push_back(
      Helper(scan, kScanLength, {scan.inputs.begin() + states, scan.inputs.end()}, length));
  nodes.back().attributes["axes"] = input_axes;

  SourceNode loop{.name = scan.name, .type = "Loop", .inputs = {length, kNoTensor}};
  Body body{.inputs = {iteration, condition}, .outputs = {condition}};
  for (std::size_t i = 0; i < scan.inputs.size(); ++i) {
    if (i < states) {
      loop.inputs.push_back(scan.inputs[i]);
      body.inputs.push_back(step.inputs[i]);
    } else {
      auto element = Helper(scan, kScanElement, {scan.inputs[i], iteration}, step.inputs[i]);
      body.nodes.push_back(Along(std::move(element), input_axes, input_directions, i - states));
    }
  }
  std::ranges::move(step.nodes, std::back_inserter(body.nodes));
  body.outputs.insert(body.outputs.end(), step.outputs.begin(), step.outputs.end());
  loop.bodies.push_back(std::move(body));

  const Ints output_axes = AttributeOr(scan, "scan_output_axes", Ints());
  const Ints output_directions = AttributeOr(scan, "scan_output_directions", Ints());
  std::vector<SourceNode> results;
  loop.outputs = scan.outputs;
  for (std::size_t i = states; i < scan.outputs.size(); ++i) {
    loop.outputs[i] = NewTensor(tensors);
    auto result = Helper(scan, kScanResult, {loop.outputs[i]}, scan.outputs[i]);
    results.push_back(Along(std::move(result), output_axes, output_directions, i - states));
  }
  nodes.push_back(std::move(loop));
  std::ranges::move(results, std::back_inserter(nodes));
}

// In opset 8 every tensor of a Scan has a batch axis in front, which is one more Scan around it.
SourceNode ScanOverBatch(SourceNode scan, std::vector<SourceTensor>& tensors) {
  if (scan.inputs.empty() || scan.inputs[0] != kNoTensor) {
    throw Unsupported(fmt::format(
        "The Scan '{}' has sequence_lens, which is not supported. Export with opset 9 or later",
        scan.name));
  }
  scan.inputs.erase(scan.inputs.begin());
  SourceNode outer{.name = scan.name, .inputs = scan.inputs, .outputs = scan.outputs};
  outer.attributes["num_scan_inputs"] = std::int64_t{std::ssize(scan.inputs)};
  scan.attributes["scan_input_directions"] = AttributeOr(scan, "directions", Ints());
  for (TensorId& input : scan.inputs) input = NewTensor(tensors);
  for (TensorId& output : scan.outputs) output = NewTensor(tensors);
  outer.bodies.push_back({scan.inputs, scan.outputs});
  AppendScan(std::move(scan), outer.bodies[0].nodes, tensors);
  return outer;
}

void CheckIf(const SourceNode& node) {
  const auto fits = [&](const Body& body) {
    return body.inputs.empty() && body.outputs.size() == node.outputs.size();
  };
  Require(node.inputs.size() == 1 && node.inputs[0] != kNoTensor && node.bodies.size() == 2 &&
              std::ranges::all_of(node.bodies, fits),
          "The If '{}' needs a condition, and two branches with as many outputs as it has",
          node.name);
}

void CheckLoop(const SourceNode& node) {
  Require(node.bodies.size() == 1 && node.bodies[0].inputs.size() == node.inputs.size() &&
              node.bodies[0].outputs.size() == node.outputs.size() + 1 &&
              node.outputs.size() + 2 >= node.inputs.size(),
          "The Loop '{}' and its body differ in their inputs or outputs", node.name);
}

}  // namespace

void AppendControlFlow(SourceNode node, std::vector<SourceNode>& nodes,
                       std::vector<SourceTensor>& tensors) {
  if (node.type == "Scan") {
    if (node.version < 9) node = ScanOverBatch(std::move(node), tensors);
    return AppendScan(std::move(node), nodes, tensors);
  }
  if (node.type == "If") {
    CheckIf(node);
  } else {
    if (node.inputs.size() < 2) node.inputs.resize(2, kNoTensor);
    CheckLoop(node);
    // As in ONNX Runtime and ONNX's reference, a body can stop a loop that has no first condition.
    if (node.inputs[1] == kNoTensor) {
      node.inputs[1] = NewTensor(tensors);
      tensors.back().constant = Constant::FromInts({ElementType::boolean}, Ints{1});
    }
  }
  node.dialect = Dialect::kCore;
  nodes.push_back(std::move(node));
}

}  // namespace tonnage::onnx
