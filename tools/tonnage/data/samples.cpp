#include "data/samples.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "data/inputs.hpp"
#include "files.hpp"
#include "models.hpp"
#include "terminal.hpp"
#include "tonnage/error.hpp"

namespace tonnage::cli {
namespace {

/// A folder may be a whole data set, and all samples are held in memory.
constexpr std::size_t kMostFilesFromAFolder = 64;

/// Each input as it is fed: once for each shape that -data_shape gives it, or else as declared.
std::vector<std::vector<TensorInfo>> ApplyDataShapes(const std::vector<TensorInfo>& inputs,
                                                     const std::string& data_shape) {
  std::vector<std::vector<TensorInfo>> forms(inputs.size());
  for (const auto& [name, shapes] :
       data_shape.empty() ? std::vector<NamedShapes>() : ParseShapes(data_shape)) {
    const auto index = FindInput(inputs, name);
    if (!index) RejectInputName(inputs, name);
    for (const PartialShape& shape : shapes) {
      TensorInfo& form = forms[*index].emplace_back(inputs[*index]);
      if (!IsStatic(shape) || (form.rank_known && !Admits(form.shape, ToShape(shape)))) {
        throw InvalidArgument(
            fmt::format("-data_shape {} is not a fixed shape that the input {} admits. Use -shape "
                        "to change the model.",
                        ToString(shape), Describe(form)));
      }
      form.shape = shape;
      form.rank_known = true;
    }
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (forms[i].empty()) forms[i].push_back(inputs[i]);
  }
  return forms;
}

std::vector<Blob::Ptr> MakeValues(const std::vector<TensorInfo>& forms,
                                  const std::vector<std::string>& paths,
                                  const ImageOptions& options) {
  std::vector<Blob::Ptr> values;
  for (const std::string& path : paths) {
    std::vector<std::string> files = ListFiles(path);
    if (files.size() > kMostFilesFromAFolder) {
      Note(fmt::format("using the first {} files of '{}'", kMostFilesFromAFolder, path));
      files.resize(kMostFilesFromAFolder);
    }
    for (const std::string& file : files) {
      values.push_back(ReadInput(file, forms[values.size() % forms.size()], options));
    }
  }
  if (!values.empty()) return values;
  for (const TensorInfo& form : forms) values.push_back(MakeNoise(form));
  return values;
}

}  // namespace

std::vector<Sample> MakeSamples(const std::vector<TensorInfo>& inputs, const Options& options) {
  const auto forms = ApplyDataShapes(inputs, options.bench.data_shape);
  const auto files = AssignFiles(inputs, options.inputs);
  std::vector<std::vector<Blob::Ptr>> values(inputs.size());
  std::size_t count = 1;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    values[i] = MakeValues(forms[i], files[i], options.image);
    count = std::max(count, values[i].size());
  }
  std::vector<Sample> samples(count);
  for (std::size_t s = 0; s < count; ++s) {
    for (const auto& of_input : values) samples[s].push_back(of_input[s % of_input.size()]);
  }
  return samples;
}

}  // namespace tonnage::cli
