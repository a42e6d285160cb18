#pragma once

#include "graph/op.hpp"

/// Ops that work along one axis. A negative index counts from the end.
namespace tonnage::graph::ops {

/// NumPy's take_along_axis. Inputs: data and integer indices, which differ in shape only on the
/// axis. An index out of range gives zero.
struct GatherElements {
  static constexpr std::string_view kName = "GatherElements";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;

  int axis = 0;
};

enum class ScatterMode : std::uint8_t { kReplace, kAdd, kMultiply, kMin, kMax };

/// Inputs: data [outer, n, inner], integer indices [outer, k, inner or 1] and updates
/// [outer, k, inner]. An index out of range is dropped. Of updates that replace one element, any
/// may win; the other modes combine them in order.
struct Scatter {
  static constexpr std::string_view kName = "Scatter";
  TensorTypes Infer(const TensorTypes& inputs) const;

  ScatterMode mode = ScatterMode::kReplace;
};

/// The first k elements of a stable sort along the last axis, in which NaN is the largest value.
/// With `indices`, a second output has their positions as i64.
struct TopK {
  static constexpr std::string_view kName = "TopK";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;

  std::int64_t k = 0;
  bool largest = true;
  bool indices = true;
  bool batched = false;  ///< whether the input has more axes than the sorted one
};

/// Running sums, or products.
struct Accumulate {
  static constexpr std::string_view kName = "Accumulate";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;

  int axis = 0;
  bool product = false;
  bool exclusive = false;
  bool reverse = false;
};

}  // namespace tonnage::graph::ops
