#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tonnage::cli {

/// Text with control characters, direction overrides and broken UTF-8 written as \xNN.
std::string Printable(std::string_view text);
/// The same, but line breaks stay.
std::string PrintableLines(std::string_view text);

/// The characters in printable text.
std::size_t Width(std::string_view text);

/// Tells the user something on standard error.
void Note(std::string_view message);

/// Aligned columns on standard output. Cells are made printable.
class Table {
 public:
  using Row = std::vector<std::string>;

  /// `alignment` has an 'l' or an 'r' for each column.
  Table(std::string alignment, const Row& heading);
  void Add(const Row& row);
  void Print() const;

 private:
  std::string alignment_;
  std::vector<Row> rows_;
};

/// A bar on standard error, shown only on a terminal and once the work has taken a while. It is
/// wiped when destroyed.
class ProgressBar {
 public:
  explicit ProgressBar(std::string_view title);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void Update(std::string_view phase, std::uint64_t done, std::uint64_t total);

 private:
  std::string title_;
  std::chrono::steady_clock::time_point next_drawing_;
  bool on_terminal_;
  bool drawn_ = false;
};

}  // namespace tonnage::cli
