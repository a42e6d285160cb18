#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "options.hpp"
#include "tonnage/core.hpp"

namespace tonnage::cli {

/// The shapes given for one input. With no name, they are for a model's only input.
struct NamedShapes {
  std::string name;
  std::vector<PartialShape> shapes;
};

/// Reads "NAME=1,3", "1,3", or benchmark_app's "a[1,3],b[1,4][1,8]".
std::vector<NamedShapes> ParseShapes(std::string_view text);

/// The input that answers to `name`. An empty name finds the only input.
std::optional<std::size_t> FindInput(const std::vector<TensorInfo>& inputs, std::string_view name);
/// Throws InvalidArgument, with the inputs that there are.
[[noreturn]] void RejectInputName(const std::vector<TensorInfo>& inputs, std::string_view name);

/// "image f32 [1,3,?,?]".
std::string Describe(const TensorInfo& tensor);

/// Reads the models, names them after their files, and applies --shape and --batch. A shape goes
/// to each model with that input.
std::vector<CNNNetwork> ReadModels(const Core& core, const Options& options);

/// Loads on the chosen device, showing progress.
ExecutableNetwork Load(Core& core, const CNNNetwork& network, const Options& options);

/// "CPU" or "GPU.1" where the user may have said "AUTO".
std::string ResolveDevice(const Core& core, const std::string& device);

}  // namespace tonnage::cli
