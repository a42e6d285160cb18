#include <algorithm>

#include "commands/commands.hpp"
#include "data/decoder_inputs.hpp"
#include "data/inputs.hpp"
#include "models.hpp"
#include "report/report.hpp"

namespace tonnage::cli {
namespace {

/// Creates the requests that the load reserved room for, and runs them together on zeros.
std::vector<InferRequest> RunOnZeros(const ExecutableNetwork& network) {
  std::vector<Blob::Ptr> zeros;
  for (const TensorInfo& input : network.inputs()) {
    zeros.push_back(Blob::Create(input.element_type, ChooseShape(input)));
  }
  std::vector<InferRequest> requests(network.GetMemoryPlan().requests);
  for (InferRequest& request : requests) {
    request = network.CreateInferRequest();
    for (std::size_t i = 0; i < zeros.size(); ++i) request.SetInput(i, zeros[i]);
  }
  for (InferRequest& request : requests) request.StartAsync();
  for (InferRequest& request : requests) request.Wait();
  return requests;
}

/// The same for a decoder, on a short prompt and one token more. Its load has reserved all that a
/// full context takes.
std::vector<InferRequest> RunDecoder(const ExecutableNetwork& network, std::int64_t context) {
  constexpr std::int64_t kPrompt = 8;
  DecoderInputs inputs(network.inputs());
  const std::int64_t prompt = std::min({kPrompt, context, inputs.most_tokens()});
  std::vector<InferRequest> requests(network.GetMemoryPlan().requests);
  for (InferRequest& request : requests) request = network.CreateInferRequest();
  const auto run = [&](std::int64_t past, std::int64_t count) {
    for (InferRequest& request : requests) inputs.Feed(request, past, count);
    for (InferRequest& request : requests) request.StartAsync();
    for (InferRequest& request : requests) request.Wait();
  };
  run(0, prompt);
  if (prompt < context) run(prompt, 1);
  return requests;
}

std::uint64_t LongestContext(const Core& core, const CNNNetwork& model, const Options& options) {
  ParamMap arguments(options.config.begin(), options.config.end());
  arguments.erase("MAX_CONTEXT");
  arguments.erase("OVER_BUDGET");
  arguments["MODEL_PTR"] = model;
  return core.GetMetric(options.device, "MAX_CONTEXT_SIZE", arguments);
}

}  // namespace

void Memory(const Options& options) {
  Core core;
  std::vector<ExecutableNetwork> networks;
  std::vector<std::vector<InferRequest>> requests;
  for (const CNNNetwork& model : ReadModels(core, options)) {
    networks.push_back(Load(core, model, options));
    const auto context = ContextOf(options);
    requests.push_back(context ? RunDecoder(networks.back(), *context)
                               : RunOnZeros(networks.back()));
  }
  Publish(Measure(core, options.device, networks), options);
}

void Estimate(const Options& options) {
  const Core core;
  Report report;
  report.estimated = true;
  const std::vector<CNNNetwork> models = ReadModels(core, options);
  static_cast<DeviceEstimate&>(report) =
      core.EstimateMemory(models, options.device, options.config);
  for (const CNNNetwork& model : models) {
    if (ContextOf(options)) report.longest_contexts.push_back(LongestContext(core, model, options));
    for (const TensorInfo& input : model.inputs()) {
      report.has_unbounded_input |=
          !input.rank_known || !std::ranges::all_of(input.shape, &Dimension::IsBounded);
    }
  }
  Publish(report, options);
}

}  // namespace tonnage::cli
