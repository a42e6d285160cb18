#include "tonnage/executable_network.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <system_error>
#include <utility>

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
  return *impl_;
}

InferRequest ExecutableNetwork::CreateInferRequest() const {
  return InferRequest(impl().CreateRequest());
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

void ExecutableNetwork::Export(std::ostream& stream) const {
  formats::ExportModel(impl().SourceModel(), impl().GivenConfig(), stream);
  if (!stream.flush()) throw InvalidArgument("The network could not be written to the stream");
}

// The file at `path` may be the one that this network is mapped from, so it is replaced whole.
void ExecutableNetwork::Export(const std::string& path) const {
  static std::atomic<int> exports = 0;
  const std::string partial = fmt::format("{}.{}-{}.partial", path, getpid(), ++exports);
  try {
    std::ofstream file(partial, std::ios::binary);
    if (file) formats::ExportModel(impl().SourceModel(), impl().GivenConfig(), file);
    if (file) file.close();
    if (!file || std::rename(partial.c_str(), path.c_str()) != 0) {
      throw InvalidArgument(
          fmt::format("Cannot write '{}': {}", path, std::generic_category().message(errno)));
    }
  } catch (...) {
    std::remove(partial.c_str());
    throw;
  }
}

}  // namespace tonnage
