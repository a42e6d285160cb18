#include "terminal.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

namespace tonnage::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* kWipeLine = "\r\033[K";

bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

/// The length of the character that starts `text`, or 0 if it is broken or unsafe to print.
std::size_t SafeCharacterLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const std::size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7F >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if (!IsContinuation(text[i])) return 0;
    code = code << 6 | (text[i] & 0x3F);
  }
  constexpr char32_t kLeast[] = {0xA0, 0x800, 0x10000};  // below: C1 controls and overlong forms
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < kLeast[length - 2] || code > 0x10FFFF || surrogate || reorders ? 0 : length;
}

std::string Escape(std::string_view text, bool keep_line_breaks) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = keep_line_breaks && text[0] == '\n' ? 1 : SafeCharacterLength(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    result += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

}  // namespace

std::size_t Width(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), IsContinuation);
}

std::string Printable(std::string_view text) { return Escape(text, false); }

std::string PrintableLines(std::string_view text) { return Escape(text, true); }

void Note(std::string_view message) { fmt::print(stderr, "note: {}\n", Printable(message)); }

Table::Table(std::string alignment, const Row& heading) : alignment_(std::move(alignment)) {
  Add(heading);
}

void Table::Add(const Row& row) {
  Row& cells = rows_.emplace_back(alignment_.size());
  std::transform(row.begin(), row.end(), cells.begin(), Printable);
}

void Table::Print() const {
  std::vector<std::size_t> widths(alignment_.size());
  for (const Row& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  for (const Row& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - Width(row[i]), ' ');
      line += (alignment_[i] == 'l' ? row[i] + padding : padding + row[i]) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    fmt::print("{}\n", line);
  }
}

ProgressBar::ProgressBar(std::string_view title)
    : title_(Printable(title)),
      next_drawing_(std::chrono::steady_clock::now() + 300ms),
      on_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs(kWipeLine, stderr);
}

void ProgressBar::Update(std::string_view phase, std::uint64_t done, std::uint64_t total) {
  if (!on_terminal_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_drawing_) return;
  next_drawing_ = now + 80ms;
  drawn_ = true;
  constexpr int kCells = 24;
  const double share = total == 0 ? 0 : std::min(1.0, static_cast<double>(done) / total);
  fmt::print(stderr, "{}{:.32}: {:<8} [{:<{}}] {:3.0f}%", kWipeLine, title_, phase,
             std::string(static_cast<int>(share * kCells), '#'), kCells, 100 * share);
}

}  // namespace tonnage::cli
