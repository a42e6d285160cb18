#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "commands/commands.hpp"
#include "commands/top_screen.hpp"
#include "commands/top_view.hpp"
#include "models.hpp"
#include "report/json.hpp"

namespace tonnage::cli {
namespace {

std::vector<DeviceActivity> Look(const Core& core, const Options& options) {
  // With no device at all, this throws the error that says how to get one.
  const std::string chosen = ResolveDevice(core, options.device);
  std::vector<DeviceActivity> devices;
  for (const std::string& id : core.GetAvailableDevices()) {
    if (options.device != "AUTO" && id != chosen) continue;
    Statistics usage = core.GetMetric(id, GPU_METRIC_KEY(DEVICE_MEMORY_USAGE));
    std::erase_if(usage, [](const auto& figure) {  // The others are about this process.
      return figure.first != "total" && figure.first != "free" && figure.first != "used";
    });
    usage.try_emplace(
        "total", core.GetMetric(id, GPU_METRIC_KEY(DEVICE_TOTAL_MEM_SIZE)).as<std::uint64_t>());
    devices.push_back({core.GetAllProcessesSnapshot(id),
                       core.GetMetric(id, METRIC_KEY(FULL_DEVICE_NAME)), std::move(usage)});
  }
  return devices;
}

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool HasUnicode() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string_view locale = Variable(name);
    if (!locale.empty()) return locale.ends_with("UTF-8") || locale.ends_with("utf8");
  }
  return false;
}

void Watch(const Options& options) {
  Screen screen;
  const Core core;
  const auto interval = std::chrono::milliseconds(static_cast<int>(1000 * options.interval));
  int first = 0;
  for (auto event = Screen::Event::kRedraw; event != Screen::Event::kQuit;
       event = screen.Wait(interval)) {
    const auto [rows, columns] = Screen::size();
    const TopStyle style{columns, Variable("NO_COLOR").empty(), HasUnicode()};
    const std::vector<std::string> body = DrawDevices(Look(core, options), style);
    const int page = std::max(1, rows - 2);
    const int count = static_cast<int>(body.size());
    if (event == Screen::Event::kUp) first -= 1;
    if (event == Screen::Event::kDown) first += 1;
    if (event == Screen::Event::kPageUp) first -= page;
    if (event == Screen::Event::kPageDown) first += page;
    first = std::clamp(first, 0, std::max(0, count - page));
    const int last = std::min(count, first + page);

    std::vector<std::string> lines(body.begin() + first, body.begin() + last);
    lines.resize(page);
    lines.push_back(DrawLegend(style));
    lines.push_back(count <= page
                        ? "q quits"
                        : fmt::format("q quits, and the arrows scroll: lines {} to {} of {}",
                                      first + 1, last, count));
    lines.resize(rows);
    Screen::Draw(lines);
  }
}

}  // namespace

void Top(const Options& options) {
  if (!options.json && Screen::IsAvailable()) return Watch(options);
  const std::vector<DeviceActivity> devices = Look(Core(), options);
  if (options.json) return fmt::print("{}\n", ToJson(devices));
  for (const std::string& line : DrawDevices(devices, {})) fmt::print("{}\n", line);
  fmt::print("\n{}\n", DrawLegend({}));
}

}  // namespace tonnage::cli
