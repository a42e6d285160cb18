#include <algorithm>

#include "commands/commands.hpp"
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

}  // namespace

void Memory(const Options& options) {
  Core core;
  std::vector<ExecutableNetwork> networks;
  std::vector<std::vector<InferRequest>> requests;
  for (const CNNNetwork& model : ReadModels(core, options)) {
    networks.push_back(Load(core, model, options));
    requests.push_back(RunOnZeros(networks.back()));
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
    for (const TensorInfo& input : model.inputs()) {
      report.has_unbounded_input |=
          !input.rank_known || !std::ranges::all_of(input.shape, &Dimension::IsBounded);
    }
  }
  Publish(report, options);
}

}  // namespace tonnage::cli
