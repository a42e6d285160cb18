#include "data/inputs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <sstream>

#include "data/elements.hpp"
#include "data/image.hpp"
#include "data/npy.hpp"
#include "files.hpp"
#include "models.hpp"
#include "terminal.hpp"
#include "tonnage/error.hpp"

namespace tonnage::cli {
namespace {

/// Names and paths may hold the separators themselves, so each is tried, the last first.
std::optional<std::pair<std::size_t, std::string>> SplitAtName(
    const std::vector<TensorInfo>& inputs, const std::string& argument) {
  for (std::size_t at = argument.size(); at-- > 1;) {
    if (argument[at] != '=' && argument[at] != ':') continue;
    if (const auto index = FindInput(inputs, argument.substr(0, at))) {
      return std::pair(*index, argument.substr(at + 1));
    }
  }
  return std::nullopt;
}

/// Spells out benchmark_app's lists, in which a name holds until the next: a:1.png,2.png,b:3.png.
std::vector<std::string> SplitLists(const std::vector<TensorInfo>& inputs,
                                    const std::vector<std::string>& arguments) {
  std::vector<std::string> items;
  for (const std::string& argument : arguments) {
    const auto whole = SplitAtName(inputs, argument);
    if (argument.find(',') == argument.npos || Exists(whole ? whole->second : argument)) {
      items.push_back(argument);
      continue;
    }
    std::string prefix;
    std::istringstream list(argument);
    for (std::string item; std::getline(list, item, ',');) {
      const auto named = SplitAtName(inputs, item);
      if (named) prefix = inputs[named->first].name + "=";
      items.push_back(named ? item : prefix + item);
    }
  }
  return items;
}

bool IsInteger(ElementType type) { return !IsFloat(type) && type != ElementType::boolean; }

/// Floats become any float type, and integers any integer type that holds them.
Blob::Ptr ConvertForModel(const Blob::Ptr& blob, ElementType type) {
  const ElementType stored = blob->element_type();
  if (stored == type || (IsFloat(stored) && IsFloat(type))) return Convert(blob, type);
  if (!IsInteger(stored) || !IsInteger(type)) {
    throw InvalidArgument(fmt::format("it holds {0}, but the model takes {1}. Save it as {1}.",
                                      ToString(stored), ToString(type)));
  }
  Blob::Ptr converted = Convert(blob, type);
  for (std::size_t i = 0; i < blob->size(); ++i) {
    if (GetElement(*converted, i) != GetElement(*blob, i)) {
      throw InvalidArgument(fmt::format("it holds {:.0f}, which is outside the model's type, {}.",
                                        GetElement(*blob, i), ToString(type)));
    }
  }
  return converted;
}

Blob::Ptr Decode(std::string_view contents, const std::shared_ptr<Mapping>& mapping,
                 const TensorInfo& input, const ImageOptions& options) {
  if (contents.empty()) throw InvalidArgument("the file is empty.");
  if (contents.starts_with("PK\x03\x04")) {
    throw InvalidArgument("it is a zip archive, such as a .npz. Save one array with numpy.save.");
  }
  if (contents.starts_with("version https://git-lfs")) {
    throw InvalidArgument("it is a Git LFS pointer. Fetch the file with `git lfs pull`.");
  }
  if (!IsNpy(contents)) return DecodeImage(contents, input, options);

  const Blob::Ptr blob = DecodeNpy(contents, mapping);
  if (input.rank_known && !Admits(input.shape, blob->shape())) {
    throw InvalidArgument(fmt::format(
        "its shape is {}, but the model takes {}. Reshape the data, or the model with --shape.",
        ToString(blob->shape()), ToString(input.shape)));
  }
  return ConvertForModel(blob, input.element_type);
}

}  // namespace

std::vector<std::vector<std::string>> AssignFiles(const std::vector<TensorInfo>& inputs,
                                                  const std::vector<std::string>& arguments) {
  std::vector<std::vector<std::string>> files(inputs.size());
  std::vector<std::string> unnamed;
  for (const std::string& argument : SplitLists(inputs, arguments)) {
    if (const auto named = SplitAtName(inputs, argument)) {
      files[named->first].push_back(named->second);
    } else if (argument.find('=') == argument.npos || Exists(argument)) {
      unnamed.push_back(argument);
    } else {
      RejectInputName(inputs, argument.substr(0, argument.find('=')));
    }
  }
  for (const std::string& path : unnamed) {
    auto open = std::ranges::find_if(files, [](const auto& paths) { return paths.empty(); });
    if (files.size() == 1) open = files.begin();
    if (open == files.end()) RejectInputName(inputs, "");
    open->push_back(path);
  }
  return files;
}

Blob::Ptr ReadInput(const std::string& path, const TensorInfo& input, const ImageOptions& options) {
  const std::shared_ptr<Mapping> mapping = Mapping::OfFile(path);
  const std::string read = mapping ? "" : ReadFile(path);
  const std::span<const char> contents = mapping ? mapping->bytes() : std::span(read);
  try {
    return Decode({contents.data(), contents.size()}, mapping, input, options);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(
        fmt::format("cannot use '{}' for the input '{}': {}", path, input.name, error.what()));
  }
}

Shape ChooseShape(const TensorInfo& input) {
  if (!input.rank_known) {
    throw InvalidArgument(
        fmt::format("the input '{0}' has no shape. Give one with --shape {0}=...", input.name));
  }
  Shape shape;
  for (const Dimension& extent : input.shape) {
    shape.push_back(extent.IsBounded() ? extent.max : std::max<std::int64_t>(extent.min, 1));
  }
  if (!std::ranges::all_of(input.shape, &Dimension::IsBounded)) {
    Note(fmt::format("the input '{0}' is {1}, so it runs as {2}. Choose with --shape {0}=...",
                     input.name, ToString(input.shape), ToString(shape)));
  }
  return shape;
}

Blob::Ptr MakeNoise(const TensorInfo& input) {
  const ElementType type = input.element_type;
  Blob::Ptr blob = Blob::Create(type, ChooseShape(input));
  const int levels = IsFloat(type) || type == ElementType::u8 ? 256 : 2;
  const double step = IsFloat(type) ? 1.0 / levels : 1.0;
  std::minstd_rand random;
  for (std::size_t i = 0; i < blob->size(); ++i) SetElement(*blob, i, step * (random() % levels));
  return blob;
}

}  // namespace tonnage::cli
