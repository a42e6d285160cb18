#pragma once

#include <optional>
#include <string>
#include <vector>

#include "options.hpp"

namespace tonnage::cli {

struct Invocation {
  void (*command)(const Options&) = nullptr;
  Options options;
};

/// Takes the arguments after the program's name. Returns nothing once it has printed the help or
/// the version. Throws InvalidArgument for a mistake.
std::optional<Invocation> ParseCommandLine(std::vector<std::string> arguments);

}  // namespace tonnage::cli
