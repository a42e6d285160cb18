#include "plan/decoding/last_logits.hpp"

#include <fmt/core.h>

#include "graph/check.hpp"
#include "graph/ports.hpp"
#include "graph/translation.hpp"

namespace tonnage::plugin {
namespace {

constexpr std::string_view kNeeds =
    "LOGITS=LAST needs logits of the shape [batch, positions, vocabulary]";

void TakeLastPosition(graph::Translation& t) {
  const graph::Value logits = t.Input(0);
  graph::Require(logits.rank() == 3 && logits.dim(1) > 0, "{}, but they are {}", kNeeds,
                 ToString(logits.shape()));
  t.SetOutput(Slice(logits, 1, logits.dim(1) - 1, logits.dim(1)));
}

}  // namespace

graph::Model WithLastLogits(graph::Model model) {
  graph::Port& logits = model.outputs.at(FindPort(Describe(model.outputs), "logits").value_or(0));
  if (logits.shape && logits.shape->size() != 3) {
    throw InvalidArgument(
        fmt::format("{}, but the output '{}' is {}", kNeeds, logits.name, ToString(*logits.shape)));
  }
  auto tensors = std::make_shared<std::vector<graph::SourceTensor>>(*model.tensors);
  auto nodes = std::make_shared<std::vector<graph::SourceNode>>(*model.nodes);
  const auto last = static_cast<graph::TensorId>(tensors->size());
  tensors->push_back({{logits.name}});
  nodes->push_back({.name = logits.name,
                    .dialect = graph::Dialect::kOnnx,
                    .type = "Slice",
                    .inputs = {logits.tensor},
                    .outputs = {last},
                    .translate = TakeLastPosition});
  logits.tensor = last;
  if (logits.shape) (*logits.shape)[1] = 1;
  if (logits.symbols.size() > 1) logits.symbols[1].clear();
  model.tensors = std::move(tensors);
  model.nodes = std::move(nodes);
  return model;
}

}  // namespace tonnage::plugin
