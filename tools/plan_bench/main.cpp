// Packs the buffers of a CSV file with the offset planner.

#include <fmt/core.h>

#include <charconv>
#include <chrono>
#include <fstream>
#include <string>
#include <vector>

#include "memory/offset_planner.hpp"
#include "tonnage/error.hpp"

namespace {

using tonnage::InvalidArgument;
using tonnage::runtime::Lifetime;

constexpr std::string_view kHeader = "id,lower,upper,size";
constexpr std::string_view kUsage =
    "Usage: plan_bench FILE.csv [EFFORT]\n"
    "Reads rows of id,lower,upper,size, each a buffer that is live in [lower, upper), and prints\n"
    "them with an offset column. EFFORT limits the search, in about milliseconds (default 1500).\n";

struct Table {
  std::vector<std::string> ids;
  std::vector<Lifetime> buffers;
};

std::string_view Trim(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r") + 1 - first);
}

std::vector<std::string_view> SplitFields(std::string_view line) {
  std::vector<std::string_view> fields;
  for (std::size_t comma = line.find(','); comma != line.npos; comma = line.find(',')) {
    fields.push_back(Trim(line.substr(0, comma)));
    line.remove_prefix(comma + 1);
  }
  fields.push_back(Trim(line));
  return fields;
}

template <typename Number>
Number ParseNumber(std::string_view text, std::string_view what) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw InvalidArgument(fmt::format("{} is not a whole number in range", what));
  }
  return value;
}

Lifetime ParseRow(const std::vector<std::string_view>& fields) {
  if (fields.size() != 4) throw InvalidArgument(fmt::format("expected {}", kHeader));
  const Lifetime buffer{ParseNumber<std::int64_t>(fields[1], "lower"),
                        ParseNumber<std::int64_t>(fields[2], "upper"),
                        ParseNumber<std::uint64_t>(fields[3], "size")};
  if (buffer.lower > buffer.upper) throw InvalidArgument("lower is above upper");
  return buffer;
}

Table ReadTable(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw InvalidArgument(fmt::format("cannot open {}", path));
  Table table;
  std::uint64_t total = 0;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    const std::vector<std::string_view> fields = SplitFields(line);
    if (Trim(line).empty() || fields == SplitFields(kHeader)) continue;
    try {
      table.buffers.push_back(ParseRow(fields));
      if (table.buffers.back().size > UINT64_MAX / 4 - total) {
        throw InvalidArgument("the sizes add up to more than 2^62 bytes");
      }
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(fmt::format("{}, line {}: {}", path, number, error.what()));
    }
    total += table.buffers.back().size;
    table.ids.emplace_back(fields[0]);
  }
  if (file.bad()) throw InvalidArgument(fmt::format("cannot read {}", path));
  return table;
}

void PackAndPrint(const Table& table, std::uint64_t effort) {
  const auto start = std::chrono::steady_clock::now();
  const auto packing = tonnage::runtime::PackBuffers(table.buffers, {.effort = effort});
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;

  fmt::print("{},offset\n", kHeader);
  for (std::size_t i = 0; i < table.ids.size(); ++i) {
    const Lifetime& buffer = table.buffers[i];
    fmt::print("{},{},{},{},{}\n", table.ids[i], buffer.lower, buffer.upper, buffer.size,
               packing.offsets[i]);
  }
  const double ratio = packing.size == 0 ? 1 : 1.0 * packing.size / packing.lower_bound;
  fmt::print(stderr, "{} buffers in {} bytes, {:.3f} times the lower bound of {}, in {:.3f} s\n",
             table.ids.size(), packing.size, ratio, packing.lower_bound, seconds.count());
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool help = !arguments.empty() && (arguments[0] == "--help" || arguments[0] == "-h");
  if (help || arguments.empty() || arguments.size() > 2) {
    fmt::print(help ? stdout : stderr, "{}", kUsage);
    return help ? 0 : 2;
  }
  PackAndPrint(ReadTable(arguments[0]),
               arguments.size() == 2 ? ParseNumber<std::uint64_t>(arguments[1], "EFFORT") : 1500);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "plan_bench: %s\n", error.what());
  return 2;
}
