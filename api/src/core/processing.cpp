// Steps become IR nodes of the model, so estimates, exports and dynamic shapes need not know them.

#include "core/processing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/registry.hpp"
#include "tonnage/error.hpp"

namespace tonnage {
namespace {

using graph::TensorId;
using Ints = std::vector<std::int64_t>;
using Attributes = decltype(graph::SourceNode::attributes);

constexpr int kOpset = 11;

const char* ModeOf(steps::Resize::Method method) {
  using enum steps::Resize::Method;
  if (method == kPillowLinear) return "bilinear_pillow";
  if (method == kPillowCubic) return "bicubic_pillow";
  return method == kNearest ? "nearest" : method == kCubic ? "cubic" : "linear";
}

bool Overlap(const PartialShape& a, const PartialShape& b) {
  return std::ranges::equal(a, b, [](const Dimension& x, const Dimension& y) {
    return x.min <= y.max && y.min <= x.max;
  });
}

/// Writes the nodes of some steps, and moves a port along to their result.
class StepWriter {
 public:
  StepWriter(graph::Port& port, std::vector<graph::SourceTensor>& tensors, std::string_view stage)
      : port_(port), tensors_(tensors), stage_(stage) {}

  std::vector<graph::SourceNode> Write(const std::vector<ProcessingStep>& steps) {
    for (const ProcessingStep& step : steps) {
      std::visit([this](const auto& each) { Add(each); }, step);
    }
    graph::ResolveTranslators(nodes_);
    return std::move(nodes_);
  }

 private:
  void Add(const steps::Convert& step) {
    Check(BitWidth(step.type) >= 8, "only weights may have 4 bits");
    Emit("Convert", {}, {{"destination_type", std::string(ToString(step.type))}});
    port_.type = step.type;
  }

  void Add(const steps::Transpose& step) {
    Ints order;
    PartialShape shape;
    for (const int axis : step.order) shape.push_back(Extents()[order.emplace_back(Axis(axis))]);
    Ints all(Extents().size());
    std::iota(all.begin(), all.end(), 0);
    Check(std::ranges::is_permutation(order, all), "[{}] is not an order of {} axes",
          fmt::join(step.order, ","), all.size());
    Emit("Transpose", {Store(order)});
    Extents() = shape;
    port_.symbols.clear();
  }

  void Add(const steps::Subtract& step) { Emit("Subtract", {Operand(step.values, step.axis)}); }

  void Add(const steps::Divide& step) {
    Check(std::ranges::count(step.values, 0.0) == 0, "a divisor is zero");
    Emit("Divide", {Operand(step.values, step.axis)});
  }

  void Add(const steps::Reverse& step) {
    Emit("Reverse", {Store(Ints{Axis(step.axis)})}, {{"mode", "index"}});
  }

  void Add(const steps::Crop& step) {
    const int axis = Axis(step.axis);
    Emit("Slice",
         {Store(Ints{step.begin}), Store(Ints{step.end}), Store(Ints{1}), Store(Ints{axis})});
    Dimension& extent = Extents()[axis];
    if (!extent.IsStatic()) {
      extent.min = 0;
      return;
    }
    const auto place = [&](std::int64_t index) {
      return std::clamp<std::int64_t>(index < 0 ? index + extent.max : index, 0, extent.max);
    };
    const std::int64_t kept = place(step.end) - place(step.begin);
    Check(kept > 0, "the crop leaves nothing of axis {}", axis);
    extent = kept;
  }

  void Add(const steps::Resize& step) {
    Check(step.axes.size() == step.sizes.size(), "there are {} sizes for {} axes",
          step.sizes.size(), step.axes.size());
    Ints axes;
    for (std::size_t i = 0; i < step.axes.size(); ++i) {
      Check(step.sizes[i] > 0, "{} is not a size", step.sizes[i]);
      Check(!std::ranges::count(axes, Axis(step.axes[i])), "an axis is resized twice");
      Extents()[axes.emplace_back(Axis(step.axes[i]))] = step.sizes[i];
    }
    const double cubic = step.method == steps::Resize::Method::kPillowCubic ? -0.5 : -0.75;
    Emit("Interpolate", {Store(step.sizes), Store(axes)},
         {{"mode", ModeOf(step.method)}, {"cube_coeff", cubic}});
  }

  TensorId Operand(const std::vector<double>& values, int given_axis) {
    Check(IsFloat(port_.type), "it is {}; convert it to floats before a mean or a scale",
          ToString(port_.type));
    Check(!values.empty() && std::ranges::all_of(values, [](double x) { return std::isfinite(x); }),
          "a mean or a scale needs finite values");
    Shape shape;
    if (values.size() > 1) {
      const int axis = Axis(given_axis);
      Check(Extents()[axis].Admits(std::ssize(values)), "there are {} values for axis {} of {}",
            values.size(), axis, ToString(Extents()));
      shape.assign(Extents().size() - axis, 1);
      shape.front() = std::ssize(values);
    }
    return Store(graph::Constant::FromFloats({port_.type, shape}, values));
  }

  PartialShape& Extents() {
    if (!port_.shape) Refuse("its rank is unknown; reshape the network first");
    return *port_.shape;
  }

  int Axis(int axis) {
    const int rank = static_cast<int>(Extents().size());
    Check(-rank <= axis && axis < rank, "{} has no axis {}", ToString(Extents()), axis);
    return axis < 0 ? axis + rank : axis;
  }

  TensorId Store(const Ints& values) {
    return Store(graph::Constant::FromInts({ElementType::i64, {std::ssize(values)}}, values));
  }

  TensorId Store(std::optional<graph::Constant> constant) {
    tensors_.push_back({{}, std::move(constant)});
    return static_cast<TensorId>(tensors_.size()) - 1;
  }

  void Emit(const std::string& type, std::vector<TensorId> inputs, Attributes attributes = {}) {
    inputs.insert(inputs.begin(), port_.tensor);
    port_.tensor = Store(std::nullopt);
    nodes_.push_back({fmt::format("{}/{}/{}_{}", port_.name, stage_, type, port_.tensor),
                      graph::Dialect::kIr,
                      type,
                      kOpset,
                      std::move(attributes),
                      std::move(inputs),
                      {port_.tensor}});
  }

  [[noreturn]] void Refuse(std::string_view reason) const {
    throw InvalidArgument(fmt::format("Cannot {} '{}': {}", stage_, port_.name, reason));
  }

  template <class... Arguments>
  void Check(bool holds, fmt::format_string<Arguments...> reason, Arguments&&... arguments) const {
    if (!holds) Refuse(fmt::format(reason, std::forward<Arguments>(arguments)...));
  }

  graph::Port& port_;
  std::vector<graph::SourceTensor>& tensors_;
  std::string_view stage_;
  std::vector<graph::SourceNode> nodes_;
};

void Replace(graph::Model& model, std::vector<graph::SourceNode> first,
             const std::vector<graph::SourceNode>& rest, std::vector<graph::SourceTensor> tensors) {
  first.insert(first.end(), rest.begin(), rest.end());
  model.nodes = std::make_shared<const std::vector<graph::SourceNode>>(std::move(first));
  model.tensors = std::make_shared<const std::vector<graph::SourceTensor>>(std::move(tensors));
}

}  // namespace

void PrependSteps(graph::Model& model, std::size_t input, ElementType type,
                  const PartialShape& shape, const std::vector<ProcessingStep>& steps) {
  graph::Port& port = model.inputs.at(input);
  const graph::Port taken = port;
  if (BitWidth(type) < 8) throw InvalidArgument("Only weights may have 4 bits, and no input");
  std::vector<graph::SourceTensor> tensors = *model.tensors;
  if (!steps.empty()) {
    port.tensor = static_cast<TensorId>(tensors.size());
    tensors.push_back({tensors[taken.tensor].names});
  }
  port.type = type;
  port.shape = shape;
  if (port.shape != taken.shape) port.symbols.clear();
  const auto moves_axes = [](const ProcessingStep& step) {
    return std::holds_alternative<steps::Transpose>(step);
  };
  if (std::ranges::any_of(steps, moves_axes)) port.layout.clear();

  graph::Port result = port;
  std::vector<graph::SourceNode> nodes = StepWriter(result, tensors, "preprocess").Write(steps);
  const PartialShape given = result.shape.value_or(PartialShape());
  if (result.type != taken.type || (taken.shape && !Overlap(given, *taken.shape))) {
    throw InvalidArgument(
        fmt::format("Preprocessing '{}' gives {} {}, but the model takes {} {}. Add a step that "
                    "converts, transposes or resizes it",
                    port.name, ToString(result.type), ToString(given), ToString(taken.type),
                    taken.shape ? ToString(*taken.shape) : "[...]"));
  }
  if (!nodes.empty()) nodes.back().outputs = {taken.tensor};
  Replace(model, std::move(nodes), *model.nodes, std::move(tensors));
}

void AppendSteps(graph::Model& model, std::size_t output,
                 const std::vector<ProcessingStep>& steps) {
  std::vector<graph::SourceTensor> tensors = *model.tensors;
  graph::Port& port = model.outputs.at(output);
  const TensorId given = port.tensor;
  const auto nodes = StepWriter(port, tensors, "postprocess").Write(steps);
  // Or else addOutput would make a second output of the same name.
  std::swap(tensors[given].names, tensors[port.tensor].names);
  Replace(model, *model.nodes, nodes, std::move(tensors));
}

}  // namespace tonnage
