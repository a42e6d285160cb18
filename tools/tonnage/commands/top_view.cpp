#include "commands/top_view.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "report/report.hpp"
#include "terminal.hpp"

namespace tonnage::cli {
namespace {

/// One kind of cell in a bar. Each has a shape of its own, for terminals without colour.
struct Mark {
  const char* meaning;
  const char* ascii;
  const char* unicode;
  const char* colour;
};

// The first five are in the order of kPurposes.
constexpr std::array<Mark, 7> kMarks = {{{"weights", "#", "█", "34"},
                                         {"activations", "=", "▓", "33"},
                                         {"workspace", "+", "▒", "35"},
                                         {"io", ">", "▄", "32"},
                                         {"state", "%", "▀", "36"},
                                         {"other", ":", "░", "37"},
                                         {"headroom", ".", "·", "2"}}};
constexpr std::size_t kOther = 5;
constexpr std::size_t kHeadroom = 6;
using Amounts = std::array<std::uint64_t, kMarks.size()>;

constexpr const char* kBold = "1";
constexpr const char* kFaint = "2";
constexpr int kUncutColumns = 120;
constexpr int kSizeWidth = 10;
constexpr int kGaugeWidth = 6;

std::uint64_t Minus(std::uint64_t from, std::uint64_t bytes) {
  return from - std::min(from, bytes);
}

void AddPurposes(Amounts& amounts, const MemoryFigures& figures) {
  for (std::size_t i = 0; i < kPurposes.size(); ++i)
    amounts[i] += figures.breakdown.at(kPurposes[i]);
}

/// A process, or one of its owners.
struct Row {
  std::string pid;
  std::string name;
  const MemoryFigures* figures;
  std::uint64_t counted;  ///< against its budget
};

std::vector<Row> RowsOf(const DeviceActivity& device) {
  std::vector<Row> rows;
  for (const ProcessMemory& process : device.processes) {
    rows.push_back({std::to_string(process.pid), Printable(process.command), &process.device,
                    process.claimed_bytes});
    for (const MemoryFigures& owner : process.owners)
      rows.push_back({"", Printable(owner.name), &owner, owner.device_bytes});
  }
  return rows;
}

class Painter {
 public:
  explicit Painter(const TopStyle& style)
      : style_(style), columns_(style.columns ? style.columns : kUncutColumns) {}

  std::string Legend() const {
    std::string legend;
    for (const Mark& mark : kMarks)
      legend += fmt::format("{}{} {}", legend.empty() ? "" : "  ", Cells(mark, 1), mark.meaning);
    return legend;
  }

  void AddDevice(const DeviceActivity& device, std::vector<std::string>& lines) const {
    lines.push_back(Styled(kBold, device.device) + "  " + Printable(device.full_name));
    AddLimits(device, lines);
    lines.emplace_back();
    if (device.processes.empty()) {
      lines.emplace_back("  No Tonnage process of this user has memory here.");
    } else {
      AddRows(RowsOf(device), lines);
    }
  }

 private:
  std::string Styled(const char* code, const std::string& text) const {
    return style_.has_colour && !text.empty() ? fmt::format("\033[{}m{}\033[0m", code, text) : text;
  }

  std::string Cells(const Mark& mark, int count) const {
    std::string cells;
    for (int i = 0; i < count; ++i) cells += style_.has_unicode ? mark.unicode : mark.ascii;
    return Styled(mark.colour, cells);
  }

  /// `width` cells stand for `scale` bytes. Anything that is held gets at least one.
  std::string Bar(const Amounts& amounts, std::uint64_t scale, int width) const {
    const std::size_t largest =
        std::max_element(amounts.begin(), amounts.begin() + kHeadroom) - amounts.begin();
    double held = 0;
    for (std::size_t i = 0; i < kHeadroom; ++i) held += static_cast<double>(amounts[i]);
    const double cells_per_byte = width / std::max({static_cast<double>(scale), held, 1.0});
    const bool is_sliver = held > 0 && held * cells_per_byte < 1;
    std::string bar = is_sliver ? Cells(kMarks[largest], 1) : "";
    int drawn = is_sliver ? 1 : 0;
    double sum = 0;
    for (std::size_t i = 0; i < amounts.size(); ++i) {
      sum += static_cast<double>(amounts[i]);
      const int end =
          static_cast<int>(std::clamp<double>(std::round(sum * cells_per_byte), drawn, width));
      bar += Cells(kMarks[i], end - drawn);
      drawn = end;
    }
    return bar + std::string(width - drawn, ' ');
  }

  /// Keeps the end of text that is too long, where a name has its number and a path its file.
  std::string Fit(const std::string& text, int width) const {
    const int excess = static_cast<int>(Width(text)) - width;
    if (excess <= 0) return text + std::string(-excess, ' ');
    if (width < 1) return "";
    std::size_t start = 0;
    while (Width(text.substr(0, start + 1)) <= excess + 1 && start < text.size()) ++start;
    return (style_.has_unicode ? "…" : "<") + text.substr(start);
  }

  void AddLimits(const DeviceActivity& device, std::vector<std::string>& lines) const {
    const int width = std::clamp(columns_ - 56, 8, 60);
    Amounts ours{};
    std::uint64_t held = 0;
    for (const ProcessMemory& process : device.processes) {
      // Pinned memory beside a GPU is in the purposes, but takes none of the device.
      for (std::size_t i = 0; i < kPurposes.size(); ++i) {
        const Statistics& by_type = process.device.by_purpose.at(kPurposes[i]);
        ours[i] += process.device.breakdown.at(kPurposes[i]) -
                   (process.device.host_bytes ? by_type.at("usm_host") : 0);
      }
      held += process.device.device_bytes;
    }
    const auto add = [&](const char* label, std::uint64_t used, std::uint64_t limit,
                         const std::string& remark) {
      Amounts amounts = ours;
      amounts[kOther] = Minus(used, held);
      amounts[kHeadroom] = Minus(limit, used);
      lines.push_back(fmt::format("  {} [{}] {} of {}, {}", label, Bar(amounts, limit, width),
                                  FormatBytes(used), FormatBytes(limit), remark));
    };
    const std::uint64_t total = device.usage.at("total");
    if (const auto free = device.usage.find("free"); free != device.usage.end()) {
      add("memory", Minus(total, free->second), total, FormatBytes(free->second) + " free");
    } else {
      add("memory", held, total, "others' unknown");
    }
    if (!device.budget) return;
    const bool is_over = device.claimed_bytes > *device.budget;
    add("budget", device.claimed_bytes, *device.budget,
        is_over ? FormatBytes(device.claimed_bytes - *device.budget) + " over"
                : FormatBytes(*device.budget - device.claimed_bytes) + " left");
  }

  std::string Gauge(const Row& row) const {
    const std::optional<std::uint64_t>& budget = row.figures->budget;
    if (!budget) return std::string(kGaugeWidth + 1 + kSizeWidth, ' ');
    Amounts amounts{};
    amounts[kOther] = row.counted;
    amounts[kHeadroom] = Minus(*budget, row.counted);
    return fmt::format("{} {:>{}}", Bar(amounts, *budget, kGaugeWidth), FormatBytes(*budget),
                       kSizeWidth);
  }

  void AddRows(const std::vector<Row>& rows, std::vector<std::string>& lines) const {
    std::size_t name_width = 7;
    std::uint64_t scale = 0;
    bool any_budget = false;
    bool any_on_demand = false;
    for (const Row& row : rows) {
      name_width = std::max(name_width, Width(row.name) + (row.pid.empty() ? 1 : 0));
      scale = std::max(scale, row.figures->current_bytes);
      any_budget = any_budget || row.figures->budget;
      any_on_demand = any_on_demand || row.figures->residency;
    }
    const int names = static_cast<int>(
        style_.columns ? std::min<std::size_t>(name_width, std::max(8, columns_ / 5)) : name_width);
    const int bars = std::clamp((columns_ - 40) / 4, 10, 40);
    const bool shows_budgets = any_budget && columns_ >= 80;
    const bool shows_evictions = any_on_demand && columns_ >= 100;

    std::string heading = fmt::format("{:>7} {:<{}} {:>{}} {:<{}}", "PID", "OWNER", names, "HELD",
                                      kSizeWidth, "BY PURPOSE", bars);
    if (shows_budgets) heading += fmt::format(" {:>{}}", "BUDGET", kGaugeWidth + 1 + kSizeWidth);
    if (shows_evictions) heading += " EVICTIONS";
    const int files = columns_ - static_cast<int>(heading.size()) - 1;
    lines.push_back(Styled(kFaint, heading + " FILE"));

    for (const Row& row : rows) {
      const MemoryFigures& figures = *row.figures;
      Amounts amounts{};
      AddPurposes(amounts, figures);
      const bool is_evicted = figures.residency && !figures.residency->resident;
      const std::string name =
          row.pid.empty() ? " " + Fit(row.name, names - 1) : Fit(row.name, names);
      const std::string start = fmt::format("{:>7} {} {:>{}}", row.pid, name,
                                            FormatBytes(figures.current_bytes), kSizeWidth);
      std::string line =
          (row.pid.empty() ? start : Styled(kBold, start)) + " " +
          (is_evicted ? Styled(kFaint, Fit("evicted", bars)) : Bar(amounts, scale, bars));
      if (shows_budgets) line += " " + Gauge(row);
      if (shows_evictions) {
        line += fmt::format(" {:>9}",
                            figures.residency ? std::to_string(figures.residency->evictions) : "");
      }
      const std::string file = Printable(figures.file);
      line += " " + (style_.columns ? Fit(file, files) : file);
      lines.push_back(line.erase(line.find_last_not_of(' ') + 1));
    }
  }

  const TopStyle style_;
  const int columns_;
};

}  // namespace

std::string DrawLegend(const TopStyle& style) { return Painter(style).Legend(); }

std::vector<std::string> DrawDevices(const std::vector<DeviceActivity>& devices,
                                     const TopStyle& style) {
  std::vector<std::string> lines;
  for (const DeviceActivity& device : devices) {
    if (!lines.empty()) lines.emplace_back();
    Painter(style).AddDevice(device, lines);
  }
  return lines;
}

}  // namespace tonnage::cli
