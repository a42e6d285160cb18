#include <fmt/core.h>

#include "commands/commands.hpp"
#include "data/decoder_inputs.hpp"
#include "data/inputs.hpp"
#include "data/npy.hpp"
#include "files.hpp"
#include "models.hpp"
#include "report/report.hpp"
#include "terminal.hpp"
#include "tonnage/error.hpp"

namespace tonnage::cli {
namespace {

/// What a decoder's first step takes beside the tokens in its file, by input.
std::vector<Blob::Ptr> ImpliedInputs(const std::vector<TensorInfo>& inputs,
                                     const std::vector<std::vector<std::string>>& files,
                                     const Options& options) {
  if (!ContextOf(options)) return std::vector<Blob::Ptr>(inputs.size());
  const DecoderInputs decoder(inputs);
  const std::size_t tokens = decoder.tokens_input();
  const Shape shape =
      files[tokens].empty()
          ? Shape{decoder.batch(), 1}
          : ReadInput(files[tokens].front(), inputs[tokens], options.image)->shape();
  std::vector<Blob::Ptr> implied = decoder.ForTokens(shape[0], 0, shape[1]);
  if (!options.random_inputs) implied[tokens] = nullptr;
  return implied;
}

std::vector<Blob::Ptr> ReadInputs(const std::vector<TensorInfo>& inputs, const Options& options) {
  const auto files = AssignFiles(inputs, options.inputs);
  std::vector<Blob::Ptr> blobs = ImpliedInputs(inputs, files, options);
  std::string missing;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (files[i].empty() && !blobs[i] && !options.random_inputs)
      missing += "\n  " + Printable(Describe(inputs[i]));
    if (files[i].size() > 1) {
      throw InvalidArgument(fmt::format("-i gives the input '{}' twice", inputs[i].name));
    }
  }
  if (!missing.empty()) {
    throw InvalidArgument("an input is missing. Give -i NAME=FILE for each of these, or --random:" +
                          missing);
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!files[i].empty()) blobs[i] = ReadInput(files[i].front(), inputs[i], options.image);
    if (!blobs[i]) blobs[i] = MakeNoise(inputs[i]);
  }
  return blobs;
}

/// With every shape known at load, the budget is checked before any work, and kernels are chosen
/// for that shape. Inputs that --shape describes stay as it says.
void FixDynamicShapes(CNNNetwork& network, const std::vector<Blob::Ptr>& blobs,
                      const Options& options) {
  const std::vector<TensorInfo> inputs = network.inputs();
  CNNNetwork::PartialShapes shapes;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].IsStatic()) shapes[inputs[i].name] = ToPartialShape(blobs[i]->shape());
  }
  for (const std::string& argument : options.shapes) {
    for (const NamedShapes& given : ParseShapes(argument)) {
      if (const auto index = FindInput(inputs, given.name)) shapes.erase(inputs[*index].name);
    }
  }
  if (!shapes.empty()) network.reshapePartial(shapes);
}

/// By output: the file that tiles write straight into, if it has one.
std::vector<MappedNpy> MapOutputs(const ExecutableNetwork& network, const Options& options) {
  std::vector<MappedNpy> files(network.outputs().size());
  if (options.output.empty() || network.GetMemoryPlan().tiles == 1) return files;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const TensorInfo& output = network.outputs()[i];
    if (output.IsStatic())
      files[i] = CreateNpy(options.output, output.element_type, ToShape(output.shape));
  }
  return files;
}

}  // namespace

void Run(const Options& options) {
  Core core;
  CNNNetwork network = ReadModels(core, options).front();
  // Only the load tells which of a decoder's inputs are left once its cache is state.
  const bool decodes = ContextOf(options).has_value();
  std::vector<Blob::Ptr> inputs;
  if (!decodes) {
    inputs = ReadInputs(network.inputs(), options);
    FixDynamicShapes(network, inputs, options);
  }
  if (!options.output.empty()) CreateFolder(options.output);

  const ExecutableNetwork loaded = Load(core, network, options);
  if (decodes) inputs = ReadInputs(loaded.inputs(), options);
  InferRequest request = loaded.CreateInferRequest();
  for (std::size_t i = 0; i < inputs.size(); ++i) request.SetInput(i, inputs[i]);
  const std::vector<MappedNpy> mapped = MapOutputs(loaded, options);
  for (std::size_t i = 0; i < mapped.size(); ++i) request.SetOutput(i, mapped[i].blob);
  {
    ProgressBar bar(network.getName());
    request.SetProgressCallback(
        [&bar](std::uint64_t done, std::uint64_t total) { bar.Update("tiles", done, total); });
    request.Infer();
  }

  Report report = Measure(core, options.device, {loaded});
  for (std::size_t i = 0; i < loaded.outputs().size(); ++i) {
    OutputSummary& output = report.outputs.emplace_back();
    output.name = loaded.outputs()[i].name;
    output.value = request.GetOutput(i);
    if (options.output.empty()) continue;
    output.file = fmt::format("{}/output_{}.npy", options.output, i);
    mapped[i].file ? mapped[i].file->SaveAs(output.file) : WriteNpy(output.file, output.value);
  }
  Publish(report, options);
}

}  // namespace tonnage::cli
