#include "formats/registry.hpp"

#include <set>

#include "base/text.hpp"

namespace tonnage::graph {
namespace {

struct Registration {
  std::string_view type;
  Translator translate;
};

using Registry = std::map<std::pair<Dialect, std::string>, Registration>;

Registry& TheRegistry() {
  static Registry registry;
  return registry;
}

Registry::key_type KeyOf(Dialect dialect, std::string_view type) {
  return {dialect, dialect == Dialect::kIr ? Lowercase(type) : std::string(type)};
}

}  // namespace

TranslatorTable::TranslatorTable(
    Dialect dialect, std::initializer_list<std::pair<std::string_view, Translator>> translators) {
  for (const auto& [type, translate] : translators) {
    TheRegistry()[KeyOf(dialect, type)] = {type, translate};
  }
}

void ResolveTranslators(std::vector<SourceNode>& nodes) {
  for (auto& node : nodes) {
    for (auto& body : node.bodies) ResolveTranslators(body.nodes);
    const auto found = TheRegistry().find(KeyOf(node.dialect, node.type));
    if (found != TheRegistry().end()) node.translate = found->second.translate;
  }
}

std::vector<std::string> SupportedOps(Dialect dialect) {
  std::set<std::string> types;
  for (const auto& [key, registration] : TheRegistry()) {
    // The IR reader adds these itself; no file has them.
    const bool is_own = registration.type.starts_with("Loop.");
    if (key.first == dialect && !is_own) types.emplace(registration.type);
  }
  return {types.begin(), types.end()};
}

}  // namespace tonnage::graph
