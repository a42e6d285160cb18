#include "tonnage/executable_network.hpp"

#include <ostream>
#include <utility>

#include "base/fork.hpp"
#include "core/plugin.hpp"
#include "formats/model_io.hpp"
#include "graph/ports.hpp"
#include "tonnage/error.hpp"

namespace tonnage {

ExecutableNetwork::ExecutableNetwork(std::shared_ptr<IExecutableNetwork> impl)
    : impl_(std::move(impl)) {}

IExecutableNetwork& ExecutableNetwork::impl() const {
  if (!impl_)
    throw InvalidArgument("The ExecutableNetwork is empty: get one from Core::LoadNetwork");
  RefuseForkedChild();
  return *impl_;
}

InferRequest ExecutableNetwork::CreateInferRequest() const {
  return InferRequest(SparedAfterFork(impl().CreateRequest()));
}

const std::vector<TensorInfo>& ExecutableNetwork::inputs() const {
  return impl().Ports(Direction::kInput);
}

const std::vector<TensorInfo>& ExecutableNetwork::outputs() const {
  return impl().Ports(Direction::kOutput);
}

ConstInputsDataMap ExecutableNetwork::GetInputsInfo() const { return ByName(inputs()); }
ConstOutputsDataMap ExecutableNetwork::GetOutputsInfo() const { return ByName(outputs()); }
Parameter ExecutableNetwork::GetMetric(const std::string& key) const {
  return impl().GetMetric(key);
}
Parameter ExecutableNetwork::GetConfig(const std::string& key) const {
  return impl().GetConfig(key);
}
MemoryFigures ExecutableNetwork::GetMemory() const { return impl().Memory(); }
MemoryPlan ExecutableNetwork::GetMemoryPlan() const { return impl().Plan(); }
void ExecutableNetwork::ResetPeakMemory() { impl().ResetPeakMemory(); }
void ExecutableNetwork::ReleaseMemory() { impl().ReleaseMemory(); }
void ExecutableNetwork::Evict() { impl().Evict(); }
void ExecutableNetwork::Prefetch() { impl().Prefetch(); }
void ExecutableNetwork::Close() { impl().Close(); }

void ExecutableNetwork::Export(std::ostream& stream) const {
  formats::ExportModel(impl().SourceModel(), impl().GivenConfig(), stream);
  if (!stream.flush()) throw InvalidArgument("The network could not be written to the stream");
}

void ExecutableNetwork::Export(const std::string& path) const {
  const IExecutableNetwork& network = impl();
  ReplaceFile(path, [&](std::ostream& file) {
    formats::ExportModel(network.SourceModel(), network.GivenConfig(), file);
  });
}

}  // namespace tonnage
