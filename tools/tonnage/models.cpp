#include "models.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "terminal.hpp"
#include "tonnage/error.hpp"

namespace tonnage::cli {
namespace {

namespace fs = std::filesystem;

std::vector<NamedShapes> ParseBracketedShapes(std::string_view text) {
  std::vector<NamedShapes> result;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t open = rest.find('[');
    const std::size_t close = rest.find(']', open);
    if (close == rest.npos) {
      throw InvalidArgument(fmt::format(
          "cannot read the shape '{}'. Write NAME=1,3,224,224 or NAME[1,3,224,224].", text));
    }
    std::string_view name = rest.substr(0, open);
    name.remove_prefix(std::min(name.find_first_not_of(", "), name.size()));
    if (!name.empty() || result.empty()) result.push_back({std::string(name), {}});
    result.back().shapes.push_back(ParsePartialShape(rest.substr(open, close + 1 - open)));
    rest.remove_prefix(close + 1);
  }
  return result;
}

void ApplyShapes(const std::vector<std::string>& arguments, std::vector<CNNNetwork>& networks) {
  std::vector<CNNNetwork::PartialShapes> changes(networks.size());
  for (const std::string& argument : arguments) {
    for (const auto& [name, shapes] : ParseShapes(argument)) {
      if (shapes.size() > 1) {
        throw InvalidArgument(fmt::format(
            "'{}' gives an input several shapes. Give one, with ranges such as 1..8.", argument));
      }
      std::vector<TensorInfo> all_inputs;
      bool found = false;
      for (std::size_t i = 0; i < networks.size(); ++i) {
        const std::vector<TensorInfo> inputs = networks[i].inputs();
        all_inputs.insert(all_inputs.end(), inputs.begin(), inputs.end());
        if (const auto index = FindInput(inputs, name)) {
          changes[i][inputs[*index].name] = shapes.front();
          found = true;
        }
      }
      if (!found) RejectInputName(all_inputs, name);
    }
  }
  for (std::size_t i = 0; i < networks.size(); ++i) {
    if (!changes[i].empty()) networks[i].reshapePartial(changes[i]);
  }
}

/// The file's name, since exporters call every graph the same. If another file has that name too,
/// the folder goes before it.
std::string NameOf(const fs::path& path, const std::vector<std::string>& all_paths) {
  const bool ambiguous = std::ranges::any_of(all_paths, [&](const fs::path& other) {
    return other.stem() == path.stem() && other.parent_path() != path.parent_path();
  });
  return ambiguous ? path.parent_path().filename() / path.stem() : path.stem();
}

}  // namespace

std::vector<NamedShapes> ParseShapes(std::string_view text) {
  if (const std::size_t equals = text.rfind('='); equals != text.npos) {
    return {{std::string(text.substr(0, equals)), {ParsePartialShape(text.substr(equals + 1))}}};
  }
  if (text.find('[') == text.npos) return {{"", {ParsePartialShape(text)}}};
  return ParseBracketedShapes(text);
}

std::optional<std::size_t> FindInput(const std::vector<TensorInfo>& inputs, std::string_view name) {
  if (name.empty() && inputs.size() == 1) return 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].name == name) return i;
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (std::ranges::count(inputs[i].names, name) > 0) return i;
  }
  return std::nullopt;
}

void RejectInputName(const std::vector<TensorInfo>& inputs, std::string_view name) {
  std::string message = name.empty() ? "say which input is meant, as NAME=..."
                                     : fmt::format("there is no input '{}'.", name);
  message += inputs.empty() ? " The model takes none." : " The inputs are:";
  for (const TensorInfo& input : inputs) message += "\n  " + Printable(Describe(input));
  throw InvalidArgument(message);
}

std::string Describe(const TensorInfo& tensor) {
  return fmt::format("{} {} {}", tensor.name, ToString(tensor.element_type),
                     tensor.rank_known ? ToString(tensor.shape) : "[...]");
}

std::vector<CNNNetwork> ReadModels(const Core& core, const Options& options) {
  std::vector<CNNNetwork> networks;
  networks.reserve(options.models.size());
  for (const std::string& path : options.models) {
    networks.emplace_back(core.ReadNetwork(path)).setName(NameOf(path, options.models));
  }
  ApplyShapes(options.shapes, networks);
  if (options.batch) {
    for (CNNNetwork& network : networks) network.setBatchSize(*options.batch);
  }
  return networks;
}

ExecutableNetwork Load(Core& core, const CNNNetwork& network, const Options& options) {
  ProgressBar bar(network.getName());
  return core.LoadNetwork(network, options.device, options.config,
                          [&bar](std::string_view phase, std::uint64_t done, std::uint64_t total) {
                            bar.Update(phase, done, total);
                          });
}

std::string ResolveDevice(const Core& core, const std::string& device) {
  return core.GetMemorySnapshot(device).device.name;
}

}  // namespace tonnage::cli
