#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "formats/registry.hpp"

namespace tonnage::graph {
namespace {

constexpr const char* kPage = "docs/ops.md";
constexpr std::string_view kBegin = "<!-- Generated from the registry. -->\n";
constexpr std::string_view kEnd = "<!-- End of the generated table. -->\n";

// By initial. Ops of other domains come last, and the readers' own helpers are left out.
std::map<std::string, std::string> Cells(Dialect dialect, std::set<std::string> control_flow) {
  std::set<std::string> types = std::move(control_flow);
  for (const std::string& type : SupportedOps(dialect)) types.insert(type);
  std::map<std::string, std::string> cells;
  for (const std::string& type : types) {
    if (type.starts_with("tonnage.")) continue;
    std::string& cell = cells[type.find('.') == std::string::npos ? type.substr(0, 1) : "other"];
    cell += (cell.empty() ? "" : ", ") + type;
  }
  return cells;
}

// The readers rewrite control flow and state, so those ops have no translator to register.
std::string Table() {
  auto onnx = Cells(Dialect::kOnnx, {"If", "Loop", "Scan"});
  auto ir = Cells(Dialect::kIr, {"Assign", "If", "Loop", "ReadValue", "TensorIterator"});
  for (const auto& [initial, cell] : ir) onnx.try_emplace(initial);
  std::ostringstream table;
  table << "| | ONNX | OpenVINO IR |\n| --- | --- | --- |\n";
  for (const auto& [initial, cell] : onnx) {
    table << "| " << initial << " | " << cell << " | " << ir[initial] << " |\n";
  }
  return table.str();
}

TEST(OpsTable, IsCurrent) {
  std::ostringstream contents;
  contents << std::ifstream(kPage).rdbuf();
  const std::string page = contents.str();
  const std::size_t begin = page.find(kBegin);
  const std::size_t end = page.find(kEnd);
  ASSERT_TRUE(begin < end && end != std::string::npos) << "Run this from the project's root";

  const std::string current = page.substr(0, begin + kBegin.size()) + Table() + page.substr(end);
  if (std::getenv("TONNAGE_UPDATE_DOCS")) {
    std::ofstream(kPage) << current;
    GTEST_SKIP() << "Rewrote " << kPage;
  }
  EXPECT_EQ(page, current) << "Run this test with TONNAGE_UPDATE_DOCS=1 to rewrite " << kPage;
}

}  // namespace
}  // namespace tonnage::graph
