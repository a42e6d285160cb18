#pragma once

#include "graph/translation.hpp"

namespace tonnage::graph {

/// A static one registers translators by op type. IR's types ignore case.
struct TranslatorTable {
  TranslatorTable(Dialect dialect,
                  std::initializer_list<std::pair<std::string_view, Translator>> translators);
};

/// Sets the translator of every node that has one, in bodies too.
void ResolveTranslators(std::vector<SourceNode>& nodes);

/// The registered op types, sorted.
std::vector<std::string> SupportedOps(Dialect dialect);

}  // namespace tonnage::graph
