#pragma once

#include <string>
#include <string_view>

#include "tonnage/memory.hpp"

namespace tonnage::cli {

/// Text for the HTML page. Every string from a model passes through here.
std::string Text(std::string_view raw);

/// The page's section that draws a network's tiles. Empty if it has none.
std::string TilesSection(const MemoryEstimate& network);

}  // namespace tonnage::cli
