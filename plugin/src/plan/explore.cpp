#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <set>

#include "graph/ports.hpp"
#include "plan/stage_tree.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

// Branches multiply. Past this many stages, the rest is planned as inferences reach it.
constexpr std::size_t kMaxStagesAtLoad = 128;

using Contents = std::vector<graph::Constant>;

bool IsBounded(const graph::Port& port) {
  return port.shape && std::ranges::all_of(*port.shape, &Dimension::IsBounded);
}

/// Every combination of the readbacks' worst cases, up to a little past the limit.
std::vector<Contents> WorstCases(const std::vector<graph::Readback>& readbacks) {
  std::vector<Contents> combinations(1);
  for (const graph::Readback& readback : readbacks) {
    std::vector<Contents> longer;
    for (const Contents& prefix : combinations) {
      if (longer.size() > kMaxStagesAtLoad) break;
      for (const graph::Constant& value : readback.worst_cases) {
        longer.emplace_back(prefix).push_back(value);
      }
    }
    combinations = std::move(longer);
  }
  return combinations;
}

/// The shapes that DATA_SHAPE gives, with the static ones for the inputs that it leaves out.
graph::TraceInputs GivenInputs(const graph::Model& model,
                               const std::map<std::string, Shape>& shapes) {
  std::vector<std::optional<Shape>> given(model.inputs.size());
  const auto ports = Describe(model.inputs);
  for (const auto& [name, shape] : shapes) {
    given[name.empty() && given.size() == 1 ? 0 : RequirePort(ports, name, "input")] = shape;
  }
  graph::TraceInputs inputs{{}, std::vector<std::optional<Shape>>(model.variables.size())};
  for (std::size_t i = 0; i < given.size(); ++i) {
    const graph::Port& port = model.inputs[i];
    const Shape shape =
        given[i] || !IsStatic(port) ? given[i].value_or(Shape()) : ToShape(ports[i].shape);
    if ((!given[i] && !IsStatic(port)) || (port.shape && !Admits(*port.shape, shape))) {
      throw InvalidArgument(fmt::format("DATA_SHAPE must give '{}' a shape within {}", port.name,
                                        ToString(ports[i].shape)));
    }
    inputs.inputs.push_back(shape);
  }
  return inputs;
}

class Explorer {
 public:
  /// Plans the first inference at these shapes, and the next if variables carry over.
  void Run(const StageCompiler& compiler, graph::TraceInputs inputs, bool reserves) {
    const auto first = Walk(compiler, inputs, reserves);
    if (inputs.variables.empty() || first.empty()) return;
    inputs.variables = VariablesAfter(*first.front(), inputs);
    for (const StageNodePtr& last : Walk(compiler, inputs, reserves)) {
      const auto after = VariablesAfter(*last, inputs);
      for (std::size_t i = 0; i < after.size(); ++i) {
        if (after[i] != inputs.variables[i]) unbounded.insert(compiler.model().variables[i].name);
      }
    }
  }

  std::vector<StageNodePtr> nodes;
  std::set<std::string> unbounded;

 private:
  /// Gives the stages that end an inference.
  std::vector<StageNodePtr> Walk(const StageCompiler& compiler, const graph::TraceInputs& inputs,
                                 bool reserves) {
    std::vector<StageNodePtr> last;
    std::deque<StageNodePtr> pending = {Keep(compiler.Root(inputs), reserves)};
    for (std::size_t count = 1; !pending.empty(); pending.pop_front()) {
      const StageNodePtr node = pending.front();
      if (!node->next) {
        last.push_back(node);
        continue;
      }
      for (const graph::Readback& readback : node->readbacks) {
        if (readback.worst_cases.empty()) unbounded.insert(readback.name);
      }
      for (const Contents& contents : WorstCases(node->readbacks)) {
        if (++count > kMaxStagesAtLoad) {
          unbounded.insert(node->readbacks.empty() ? "(a long loop)"
                                                   : node->readbacks.front().name);
          break;
        }
        try {
          pending.push_back(Keep(compiler.Child(*node, contents), reserves));
        } catch (const InvalidModel&) {
          // A branch may be invalid at shapes for which it is never taken.
          if (contents.empty()) throw;
        }
      }
    }
    return last;
  }

  StageNodePtr Keep(StageNode node, bool reserves) {
    node.reserves_memory = reserves;
    return nodes.emplace_back(std::make_shared<const StageNode>(std::move(node)));
  }

  static std::vector<std::optional<Shape>> VariablesAfter(const StageNode& last,
                                                          const graph::TraceInputs& inputs) {
    auto shapes = inputs.variables;
    for (std::size_t i = 0; i < last.outputs.size(); ++i) {
      if (last.outputs[i].kind != graph::Binding::Kind::kVariable) continue;
      shapes.at(last.outputs[i].index) = last.stage.outputs[i].shape;
    }
    return shapes;
  }
};

bool HasFixedOutputs(const std::vector<StageNodePtr>& nodes) {
  std::map<int, graph::TensorType> types;
  for (const StageNodePtr& node : nodes) {
    if (!node->readbacks.empty()) return false;
    for (std::size_t i = 0; i < node->outputs.size(); ++i) {
      if (node->outputs[i].kind != graph::Binding::Kind::kPort) continue;
      const graph::TensorType& type = node->stage.outputs[i];
      if (types.emplace(node->outputs[i].index, type).first->second != type) return false;
    }
  }
  return true;
}

/// Extents of 1 can change the kernels, and with them the weights, so bounds are tried at both
/// ends.
void AddSmallestShapes(const StageCompiler& compiler, Explorer& explorer) {
  const graph::Model& model = compiler.model();
  graph::TraceInputs inputs{{}, std::vector<std::optional<Shape>>(model.variables.size())};
  for (const graph::Port& port : model.inputs) {
    Shape& shape = inputs.inputs.emplace_back();
    for (const Dimension& bounds : port.shape.value_or(PartialShape())) {
      shape.push_back(std::clamp<std::int64_t>(1, bounds.min, bounds.max));
    }
  }
  try {
    explorer.Run(compiler, inputs, true);
  } catch (const InvalidArgument&) {
    // Bounds may be wider than what the model can take.
  }
}

/// Plans at DATA_SHAPE just as an inference at those shapes would, after loading.
void AddDataShapes(const StageCompiler& compiler, const graph::TraceInputs& inputs,
                   Explorer& explorer) {
  std::unordered_set<std::uint64_t> resident;
  std::uint64_t arena = 0;
  const std::string key = StageCompiler::RootKey(inputs);
  for (const StageNodePtr& node : explorer.nodes) {
    for (const graph::Constant& weight : node->stage.weights) resident.insert(weight.Key());
    if (!node->reserves_memory || node->stage.arena_blocks.empty()) continue;
    arena = std::max(arena, node->stage.arena_blocks.front());
  }
  const bool planned = !explorer.nodes.empty() && explorer.nodes.front()->key == key;
  explorer.Run(planned ? compiler : compiler.AfterLoading(resident, arena), inputs, true);
}

}  // namespace

StageTree Explore(const StageCompiler& compiler, const Settings& settings) {
  const graph::Model& model = compiler.model();
  const auto is_static = [](const graph::Port& port) { return IsStatic(port); };
  const bool static_inputs = std::ranges::all_of(model.inputs, is_static);
  const bool bounded = std::ranges::all_of(model.inputs, IsBounded);
  Explorer explorer;
  if (static_inputs) {
    explorer.Run(compiler, GivenInputs(model, settings.data_shapes), true);
  } else {
    if (const auto guess = graph::GuessInputs(model)) explorer.Run(compiler, *guess, bounded);
    if (bounded && !explorer.nodes.empty()) AddSmallestShapes(compiler, explorer);
    if (!settings.data_shapes.empty()) {
      AddDataShapes(compiler, GivenInputs(model, settings.data_shapes), explorer);
    } else {
      for (const graph::Port& port : model.inputs) {
        if (!IsBounded(port) || explorer.nodes.empty()) explorer.unbounded.insert(port.name);
      }
    }
  }
  StageTree tree = TreeOf(std::move(explorer.nodes));
  tree.unbounded = {explorer.unbounded.begin(), explorer.unbounded.end()};
  tree.fixed_outputs = static_inputs && std::ranges::all_of(model.variables, is_static) &&
                       tree.unbounded.empty() && HasFixedOutputs(tree.nodes);
  return tree;
}

}  // namespace tonnage::plugin
