#include "graph/translation.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "graph/check.hpp"
#include "graph/trace/state.hpp"

namespace tonnage::graph {
namespace {

void ListUnsupported(const std::vector<SourceNode>& nodes, const std::vector<bool>& needed,
                     std::vector<const SourceNode*>& list) {
  for (const SourceNode& node : nodes) {
    if (!IsNeeded(node, needed)) continue;
    if (node.dialect != Dialect::kCore && !node.translate) list.push_back(&node);
    for (const Body& body : node.bodies) ListUnsupported(body.nodes, needed, list);
  }
}

const Attribute* Find(const SourceNode& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found == node.attributes.end() ? nullptr : &found->second;
}

[[noreturn]] void RejectAttribute(const SourceNode& node, std::string_view name,
                                  std::string_view expected) {
  if (!Find(node, name)) Reject("The attribute '{}' is missing", name);
  Reject("The attribute '{}' is not {}", name, expected);
}

template <class T, class Parser>
std::vector<T> NumbersOf(const SourceNode& node, std::string_view name, Parser parse,
                         std::string_view expected) {
  const Attribute* attribute = Find(node, name);
  if (!attribute) return {};
  if (const auto* list = std::get_if<std::vector<T>>(attribute)) return *list;
  if (const auto* number = std::get_if<T>(attribute)) return {*number};
  if (const auto* integer = std::get_if<std::int64_t>(attribute)) return {static_cast<T>(*integer)};
  if (const auto* integers = std::get_if<std::vector<std::int64_t>>(attribute)) {
    return {integers->begin(), integers->end()};
  }
  const auto* text = std::get_if<std::string>(attribute);
  if (!text) RejectAttribute(node, name, expected);
  std::vector<T> numbers;
  for (const auto item : SplitList(*text)) {
    const auto number = parse(item);
    if (!number) RejectAttribute(node, name, expected);
    numbers.push_back(*number);
  }
  return numbers;
}

template <class T>
T OnlyNumber(const SourceNode& node, std::string_view name, const std::vector<T>& numbers,
             std::optional<T> fallback) {
  if (numbers.empty() && fallback) return *fallback;
  if (numbers.size() != 1) RejectAttribute(node, name, "one number");
  return numbers.front();
}

}  // namespace

Value Translation::Input(int index) {
  const Value value = OptionalInput(index);
  Require(static_cast<bool>(value), "Input {} is missing", index);
  return value;
}

std::vector<Value> Translation::Inputs() {
  std::vector<Value> values;
  values.reserve(InputCount());
  for (int i = 0; i < InputCount(); ++i) values.push_back(Input(i));
  return values;
}

bool Translation::Has(std::string_view name) const { return Find(node(), name) != nullptr; }

std::int64_t Translation::Int(std::string_view name, std::optional<std::int64_t> fallback) const {
  return OnlyNumber(node(), name, IntList(name), fallback);
}

double Translation::Float(std::string_view name, std::optional<double> fallback) const {
  return OnlyNumber(node(), name, FloatList(name), fallback);
}

bool Translation::Flag(std::string_view name, bool fallback) const {
  if (const auto* text = std::get_if<std::string>(Find(node(), name))) {
    const std::string word = Lowercase(*text);
    if (word == "true" || word == "false") return word == "true";
  }
  return Int(name, fallback) != 0;
}

std::string Translation::Text(std::string_view name, const char* fallback) const {
  if (const auto* text = std::get_if<std::string>(Find(node(), name))) return *text;
  if (!fallback || Has(name)) RejectAttribute(node(), name, "text");
  return fallback;
}

Constant Translation::Tensor(std::string_view name) const {
  if (const auto* tensor = std::get_if<Constant>(Find(node(), name))) return *tensor;
  RejectAttribute(node(), name, "a tensor");
}

std::vector<std::int64_t> Translation::IntList(std::string_view name) const {
  return NumbersOf<std::int64_t>(node(), name, ParseInt, "made of integers");
}

std::vector<double> Translation::FloatList(std::string_view name) const {
  return NumbersOf<double>(node(), name, ParseFloat, "made of numbers");
}

std::vector<std::string> Translation::TextList(std::string_view name) const {
  if (const auto* list = std::get_if<std::vector<std::string>>(Find(node(), name))) return *list;
  const std::string text = Text(name, "");
  const auto items = SplitList(text);
  return {items.begin(), items.end()};
}

std::vector<const SourceNode*> UnsupportedNodes(const Model& model) {
  std::vector<const SourceNode*> list;
  ListUnsupported(*model.nodes, FindNeededTensors(model), list);
  return list;
}

void RequireSupportedOps(const Model& model) {
  std::map<std::string, int> missing;
  const std::vector<const SourceNode*> nodes = UnsupportedNodes(model);
  if (nodes.empty()) return;
  for (const SourceNode* node : nodes) ++missing[node->type];
  std::string list;
  for (const auto& [type, count] : missing) {
    list += (list.empty() ? "" : ", ") + Printable(type);
    if (count > 1) list += fmt::format(" ({} nodes)", count);
  }
  Unsupported error(fmt::format(
      "The model '{}' uses unsupported ops: {}. Export it without them; docs/ops.md lists the ops "
      "that run",
      Printable(model.name), list));
  error.layer = nodes.front()->name;
  error.layer_type = nodes.front()->type;
  throw std::move(error);
}

}  // namespace tonnage::graph
