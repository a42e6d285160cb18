#pragma once

#include <fmt/core.h>

#include "base/mapped_file.hpp"
#include "graph/constant.hpp"
#include "tonnage/error.hpp"

namespace tonnage::formats {

/// Throws an error about a whole file, whose name stands in for the message's first field.
template <class Error = InvalidModel, class... Args>
[[noreturn]] void RejectFile(const MappedFile& file,
                             fmt::format_string<const std::string&, Args...> format,
                             Args&&... args) {
  Error error(fmt::format(format, file.name(), std::forward<Args>(args)...));
  error.path = file.name();
  throw std::move(error);
}

/// The dense little-endian tensor at `offset`, with no copy. Throws InvalidModel if it passes the
/// end.
graph::Constant TensorIn(const MappedFile& file, graph::TensorType type, std::uint64_t offset);

}  // namespace tonnage::formats
