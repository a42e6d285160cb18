#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "memory/offset_planner.hpp"

namespace tonnage::runtime::planner {

using Offsets = std::vector<std::uint64_t>;

/// A buffer that is live in the sections [first, end).
struct Item {
  int first = 0;
  int end = 0;
  std::uint64_t size = 0;
  std::size_t buffer = 0;  ///< its place in the caller's list

  bool Meets(const Item& other) const { return first < other.end && other.first < end; }
  int Length() const { return end - first; }
};

/// Buffers whose lifetimes overlap one after another. Time is cut into sections, one for each
/// largest set of buffers that are live at once.
struct Problem {
  std::vector<Item> items;          ///< in order of `first`
  std::vector<std::uint64_t> load;  ///< the bytes live in each section

  std::uint64_t LowerBound() const;
  std::uint64_t PackedSize(const Offsets& offsets) const;
};

/// Cuts the buffers into problems that share no moment. Buffers with no bytes or no lifetime are
/// left out.
std::vector<Problem> SplitIntoProblems(std::span<const Lifetime> buffers);

/// A count of elementary steps that stands in for a time limit.
class Effort {
 public:
  explicit Effort(std::uint64_t steps) : left_(steps) {}

  void Spend(std::uint64_t steps) { left_ -= steps < left_ ? steps : left_; }
  std::uint64_t Left() const { return left_; }

 private:
  std::uint64_t left_;
};

}  // namespace tonnage::runtime::planner
