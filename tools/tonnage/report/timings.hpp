#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tonnage/infer_request.hpp"

namespace tonnage::cli {

struct LayerTime {
  std::string name;
  std::string type;
  std::string kernel;
  double microseconds = 0;  ///< the mean over the inferences

  bool IsTransfer() const { return kernel == "transfer"; }
};

struct PromptTime {
  std::int64_t tokens = 0;
  double ms = 0;  ///< the time to the first token
};

/// What `tonnage bench` measured.
struct Timings {
  double read_ms = 0;
  double load_ms = 0;
  std::optional<double> first_inference_ms;
  double duration_ms = 0;
  std::vector<double> latencies_ms;  ///< sorted
  std::int64_t batch = 1;
  double frames = 0;  ///< the batch sizes of all the inferences, added up
  std::string api;
  std::vector<LayerTime> layers;
  std::optional<PromptTime> prompt;  ///< of a decoder, whose inferences are then a token each

  /// Interpolates between the two nearest latencies.
  double Percentile(double percent) const;
  double Average() const;
  double FramesPerSecond() const { return 1000 * frames / duration_ms; }
  /// The microseconds of one inference that go to transfers, or to kernels.
  double LayerTotal(bool transfers) const;
};

/// benchmark_app's summary, after the time of each layer if there are any.
void PrintSummary(const Timings& timings, const std::string& device, int percentile);

}  // namespace tonnage::cli
