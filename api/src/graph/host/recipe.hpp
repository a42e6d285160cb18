#pragma once

#include "base/mapped_file.hpp"
#include "graph/constant.hpp"

namespace tonnage::graph {

/// Holds one of: stored bytes, a generator, or an op with its inputs.
struct Constant::Recipe {
  TensorType type;
  std::uint64_t key = 0;
  bool reads_file = false;
  int cost = 1;
  std::vector<MappedFile> files;  ///< that evaluating it touches

  const std::byte* data = nullptr;
  std::shared_ptr<const void> owner;

  Generator generator;

  std::optional<Op> op;
  std::vector<std::shared_ptr<const Recipe>> inputs;
};

namespace host {

/// Computes the row-major elements [first, end), densely, with a whole byte for a 4-bit one.
void Evaluate(const Constant::Recipe& recipe, std::int64_t first, std::int64_t end, std::byte* out);

}  // namespace host
}  // namespace tonnage::graph
