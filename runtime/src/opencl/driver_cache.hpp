#pragma once

#include <string>

namespace tonnage::runtime {

/// PoCL offers no device, or builds no kernel, if it cannot write to its own cache, and does not
/// say why. This gives the sentences to end such an error with, or nothing if the folder is fine.
std::string BlamePoclCache();

}  // namespace tonnage::runtime
