#pragma once

#include "plan/decoding/open_model.hpp"

namespace tonnage::plugin {

/// What the extent of an axis of a decoder's input counts.
enum class Role : std::uint8_t {
  kOther,
  kBatch,
  kTokens,  ///< of this inference
  kTotal,   ///< those and the ones in the cache
};

struct Lengths {
  std::int64_t Total() const { return past + tokens; }

  std::int64_t batch = 1;
  std::int64_t tokens = 1;
  std::int64_t past = 0;
};

struct InputRoles {
  /// The first axis with this role, or -1.
  int AxisOf(int input, Role role) const;

  std::vector<std::vector<Role>> axes;  ///< by input, without the caches
  Dimension batch;
  Dimension tokens;
  int padding_input = -1;  ///< [batch, total], with zeros for the tokens that only fill a row
};

/// Finds the roles by tracing: with the right ones, each cache grows by the number of tokens.
InputRoles FindRoles(const OpenModel& open);

/// The open model's inputs at these lengths. Other extents are as in `like`, or else any valid
/// ones.
graph::TraceInputs InputsAt(const OpenModel& open, const InputRoles& roles, const Lengths& lengths,
                            const graph::TraceInputs* like = nullptr);

/// A whole inference as one graph, with its attention recognised.
graph::Segment TraceAttention(const OpenModel& open, const graph::TraceInputs& inputs,
                              graph::TraceLog* log = nullptr);

}  // namespace tonnage::plugin
