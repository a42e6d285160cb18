#include "report/json.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace tonnage::cli {
namespace {

using Json = nlohmann::ordered_json;

/// ASCII only, so that no name from a model can drive a terminal.
std::string Dump(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace);
}

Json DescribeFigures(const MemoryFigures& figures) {
  Json json = {{"name", figures.name},
               {"statistics", figures.statistics},
               {"breakdown", figures.breakdown},
               {"current_bytes", figures.current_bytes},
               {"peak_bytes", figures.peak_bytes},
               {"device_bytes", figures.device_bytes},
               {"host_bytes", figures.host_bytes},
               {"committed_bytes", figures.committed_bytes}};
  if (figures.budget) json["budget_bytes"] = *figures.budget;
  if (const auto& residency = figures.residency) {
    json["residency"] = {{"resident", residency->resident ? 1 : 0},
                         {"evictions", residency->evictions},
                         {"restores", residency->restores}};
  }
  if (!figures.file.empty()) json["file"] = figures.file;
  return json;
}

/// A process publishes no peaks.
Json DescribeCurrent(const MemoryFigures& figures) {
  Json json = DescribeFigures(figures);
  for (const char* peak : {"peak_bytes", "device_bytes", "host_bytes", "committed_bytes"})
    json.erase(peak);
  if (const auto& residency = figures.residency) {
    json["residency"] = {{"resident", residency->resident},
                         {"evictions", residency->evictions},
                         {"restores", residency->restores}};
  }
  return json;
}

Json DescribeProcess(const ProcessMemory& process) {
  Json json = {
      {"pid", process.pid}, {"command", process.command}, {"claimed_bytes", process.claimed_bytes}};
  json.update(DescribeCurrent(process.device));
  json.erase("name");
  if (process.all_processes_budget)
    json["all_processes_budget_bytes"] = *process.all_processes_budget;
  json["networks"] = Json::array();
  json["other_owners"] = Json::array();
  for (const MemoryFigures& owner : process.owners) {
    const bool is_network = owner.name != "(application)" && owner.name != "(shared weights)" &&
                            owner.name != "(shared arenas)";
    json[is_network ? "networks" : "other_owners"].push_back(DescribeCurrent(owner));
  }
  return json;
}

Json DescribeOwner(const MemoryEstimate& owner, bool estimated) {
  Json json = DescribeFigures(owner);
  if (estimated) {
    json["exact"] = owner.exact;
    json["fits"] = owner.fits;
    json["available_bytes"] = owner.available_bytes;
    json["unbounded_tensors"] = owner.unbounded_tensors;
    json["limit"] = owner.limit;
    json["needed_bytes"] = owner.needed_bytes;
    json["headroom_bytes"] = owner.headroom_bytes;
    json["already_shared_bytes"] = owner.already_shared_bytes;
    json["notes"] = owner.notes;
    json["advice"] = owner.advice;
  }
  return json;
}

Json DescribeRegion(const TiledRegion& region) {
  Json axes = Json::array();
  for (const auto& [axis, tiles, step, halo] : region.axes)
    axes.push_back({{"axis", axis}, {"tiles", tiles}, {"step", step}, {"halo", halo}});
  return {{"first_layer", region.first_layer},
          {"last_layer", region.last_layer},
          {"shape", region.shape},
          {"axes", std::move(axes)},
          {"tiles", region.tiles},
          {"ending", region.ending}};
}

Json DescribePlan(const MemoryPlan& plan, bool with_layers) {
  Json json = {{"precision", plan.precision},
               {"streams", plan.streams},
               {"requests", plan.requests},
               {"launches", plan.launches},
               {"arena_bytes", plan.arena_bytes},
               {"arena_lower_bound", plan.arena_lower_bound},
               {"partitions", plan.partitions},
               {"partition_rows", plan.partition_rows},
               {"tiles", plan.tiles},
               {"regions", Json::array()},
               {"between_regions_bytes", plan.between_regions_bytes},
               {"streamed_weight_bytes", plan.streamed_weight_bytes},
               {"adaptations", plan.adaptations},
               {"warnings", plan.warnings}};
  for (const TiledRegion& region : plan.regions) json["regions"].push_back(DescribeRegion(region));
  if (!with_layers) return json;
  Json& layers = json["layers"] = Json::array();
  for (const LayerMemory& layer : plan.layers) {
    layers.push_back({{"name", layer.name},
                      {"type", layer.type},
                      {"kernel", layer.kernel},
                      {"live_bytes", layer.live_bytes}});
  }
  return json;
}

Json DescribeReport(const Report& report, bool with_layers) {
  Json json = {{"device", DescribeOwner(report.device, report.estimated)},
               {"networks", Json::array()}};
  if (!report.usage.bytes.empty()) json["device"]["usage"] = report.usage.bytes;
  for (const MemoryEstimate& network : report.networks) {
    json["networks"].push_back(DescribeOwner(network, report.estimated));
    json["networks"].back()["plan"] = DescribePlan(network.plan, with_layers);
  }
  for (std::size_t i = 0; i < report.longest_contexts.size(); ++i)
    json["networks"][i]["max_context_size"] = report.longest_contexts[i];
  for (const MemoryFigures& owner : report.other_owners) {
    json["other_owners"].push_back(DescribeFigures(owner));
  }
  if (report.estimated) {
    json["exact"] = report.device.exact;
    json["fits"] = report.device.fits;
  }
  for (const auto& [name, value, file] : report.outputs) {
    json["outputs"].push_back({{"name", name},
                               {"type", ToString(value->element_type())},
                               {"shape", value->shape()},
                               {"file", file.empty() ? Json() : Json(file)}});
  }
  return json;
}

}  // namespace

std::string ToJson(const Report& report, bool with_layers) {
  return Dump(DescribeReport(report, with_layers));
}

std::string ToJson(const Report& report, const Timings& timings, int percentile) {
  Json json = {{"latency_ms",
                {{"median", timings.Percentile(50)},
                 {"average", timings.Average()},
                 {"min", timings.Percentile(0)},
                 {"max", timings.Percentile(100)},
                 {"p99", timings.Percentile(99)}}},
               {"throughput_fps", timings.FramesPerSecond()},
               {"iterations", timings.latencies_ms.size()},
               {"batch", timings.batch},
               {"api", timings.api},
               {"duration_ms", timings.duration_ms},
               {"read_ms", timings.read_ms},
               {"load_ms", timings.load_ms}};
  if (percentile != 50) {
    json["latency_ms"][fmt::format("p{}", percentile)] = timings.Percentile(percentile);
  }
  if (timings.first_inference_ms) json["first_inference_ms"] = *timings.first_inference_ms;
  if (const auto& prompt = timings.prompt) {
    json["prompt_tokens"] = prompt->tokens;
    json["time_to_first_token_ms"] = prompt->ms;
    json["tokens_per_second"] = timings.FramesPerSecond();
  }
  if (!timings.layers.empty()) {
    json["compute_ms"] = timings.LayerTotal(false) / 1000;
    json["transfer_ms"] = timings.LayerTotal(true) / 1000;
  }
  for (const LayerTime& layer : timings.layers) {
    json["layers"].push_back({{"name", layer.name},
                              {"type", layer.type},
                              {"kernel", layer.kernel},
                              {"time_us", layer.microseconds}});
  }
  json.update(DescribeReport(report, false));
  return Dump(json);
}

std::string ToJson(const std::vector<DeviceActivity>& devices) {
  Json all = Json::array();
  for (const DeviceActivity& device : devices) {
    Json json = {{"name", device.device},
                 {"full_name", device.full_name},
                 {"usage", device.usage},
                 {"claimed_bytes", device.claimed_bytes}};
    if (device.budget) json["budget_bytes"] = *device.budget;
    json["processes"] = Json::array();
    for (const ProcessMemory& process : device.processes)
      json["processes"].push_back(DescribeProcess(process));
    all.push_back(std::move(json));
  }
  return Dump({{"devices", std::move(all)}});
}

std::string ToTrace(const Report& report) {
  Json events = Json::array();
  events.push_back({{"ph", "M"},
                    {"pid", 1},
                    {"name", "process_name"},
                    {"args", {{"name", "Tonnage on " + report.device.name}}}});
  std::map<std::string, std::map<std::string, std::int64_t>> held;
  for (const MemoryEvent& event : report.timeline) {
    const auto add = [&](const char* phase, const std::string& name, const Json& args) {
      const double microseconds = event.seconds * (report.estimated ? 1e3 : 1e6);
      events.push_back({{"ph", phase},
                        {"pid", 1},
                        {"tid", 1},
                        {"ts", microseconds},
                        {"name", name},
                        {"args", args}});
    };
    if (!event.change) {
      add("i", event.kind, {{"owner", event.owner}});
      continue;
    }
    held[event.owner][event.purpose] += event.change;
    add("i", event.change < 0 ? "release" : "allocate",
        {{"owner", event.owner},
         {"type", event.type},
         {"purpose", event.purpose},
         {"bytes", event.change}});
    add("C", event.owner, held[event.owner]);
    add("C", "device", {{"bytes", event.total_bytes}});
  }
  return Dump({{"traceEvents", events}, {"displayTimeUnit", "ms"}}, -1);
}

std::string SelectProfiles(const std::string& profiles, const std::vector<std::string>& ids) {
  Json json = Json::parse(profiles);
  std::erase_if(json["devices"].get_ref<Json::array_t&>(), [&](const Json& device) {
    return std::ranges::count(ids, device["id"].get<std::string>()) == 0;
  });
  return Dump(json);
}

}  // namespace tonnage::cli
