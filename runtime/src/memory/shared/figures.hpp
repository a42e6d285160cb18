#pragma once

#include <vector>

#include "memory/shared/record.hpp"
#include "tonnage/memory.hpp"

namespace tonnage::runtime::shared {

/// The records in the public form, with texts that are valid UTF-8.
AllProcessesSnapshot ToSnapshot(const std::string& device, bool is_discrete,
                                const std::vector<Record>& records);

}  // namespace tonnage::runtime::shared
