#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/model.hpp"
#include "tonnage/tensor_info.hpp"

namespace tonnage {

std::vector<TensorInfo> Describe(const std::vector<graph::Port>& ports);
InputsDataMap ByName(const std::vector<TensorInfo>& ports);

/// The port of that name, or else with that alias.
std::optional<std::size_t> FindPort(const std::vector<TensorInfo>& ports, const std::string& name);
/// The same, but throws InvalidArgument with the names that there are. `kind` is "input" or
/// "output".
std::size_t RequirePort(const std::vector<TensorInfo>& ports, const std::string& name,
                        std::string_view kind);

/// "'a', 'b'", or "none".
std::string ListNames(const std::vector<TensorInfo>& ports);

}  // namespace tonnage
