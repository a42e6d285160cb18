#include "report/timings.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "terminal.hpp"

namespace tonnage::cli {
namespace {

void PrintLayerTimes(const Timings& timings) {
  const double compute = timings.LayerTotal(false);
  const double transfers = timings.LayerTotal(true);
  Table table("lllrr", {"Layer", "type", "kernel", "time (us)", "share"});
  for (const LayerTime& layer : timings.layers) {
    const double share = layer.microseconds > 0 ? layer.microseconds / (compute + transfers) : 0;
    table.Add({layer.name, layer.type, layer.kernel, fmt::format("{:.1f}", layer.microseconds),
               fmt::format("{:.1f}%", 100 * share)});
  }
  table.Print();
  fmt::print("[ INFO ] Compute time:     {:.3f} ms\n", compute / 1000);
  fmt::print("[ INFO ] Transfer time:    {:.3f} ms\n", transfers / 1000);
}

}  // namespace

double Timings::Percentile(double percent) const {
  const double position = percent / 100 * (latencies_ms.size() - 1);
  return std::lerp(latencies_ms[std::floor(position)], latencies_ms[std::ceil(position)],
                   position - std::floor(position));
}

double Timings::Average() const {
  return std::accumulate(latencies_ms.begin(), latencies_ms.end(), 0.0) / latencies_ms.size();
}

double Timings::LayerTotal(bool transfers) const {
  double total = 0;
  for (const LayerTime& layer : layers) {
    if (layer.IsTransfer() == transfers) total += layer.microseconds;
  }
  return total;
}

void PrintSummary(const Timings& timings, const std::string& device, int percentile) {
  fmt::print("[ INFO ] Read model took {:.2f} ms\n", timings.read_ms);
  fmt::print("[ INFO ] Compile model took {:.2f} ms\n", timings.load_ms);
  if (timings.first_inference_ms) {
    fmt::print("[ INFO ] First inference took {:.2f} ms\n", *timings.first_inference_ms);
  }
  if (!timings.layers.empty()) PrintLayerTimes(timings);
  fmt::print("[ INFO ] Execution Devices:['{}']\n", device);
  fmt::print("[ INFO ] Count:            {} iterations\n", timings.latencies_ms.size());
  fmt::print("[ INFO ] Duration:         {:.2f} ms\n", timings.duration_ms);
  fmt::print("[ INFO ] Latency:\n");
  const auto print_latency = [](const std::string& label, double ms) {
    fmt::print("[ INFO ]    {:<14} {:.{}f} ms\n", label + ":", ms, ms < 1 ? 3 : 2);
  };
  print_latency(percentile == 50 ? "Median" : fmt::format("{} percentile", percentile),
                timings.Percentile(percentile));
  print_latency("Average", timings.Average());
  print_latency("Min", timings.Percentile(0));
  print_latency("Max", timings.Percentile(100));
  fmt::print("[ INFO ] Throughput:   {:.2f} FPS\n", timings.FramesPerSecond());
  if (!timings.prompt) return;
  fmt::print("[ INFO ] First token:  {:.2f} ms, for a prompt of {}\n", timings.prompt->ms,
             timings.prompt->tokens);
  fmt::print("[ INFO ] Next tokens:  {:.2f} a second\n", timings.FramesPerSecond());
}

}  // namespace tonnage::cli
