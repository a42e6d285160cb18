#pragma once

#include <string>
#include <vector>

namespace tonnage::cli {

/// Rewrites benchmark_app's spellings (-nstreams, --number_iterations, -pc true) as the options of
/// `tonnage bench`. Throws InvalidArgument for a flag that only benchmark_app has.
std::vector<std::string> TranslateBenchmarkFlags(const std::vector<std::string>& arguments);

}  // namespace tonnage::cli
