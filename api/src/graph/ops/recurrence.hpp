#pragma once

#include "graph/op.hpp"

namespace tonnage::graph::ops {

/// Gates are in ONNX's order: i, o, f, c for an LSTM, and z, r, h for a GRU.
enum class Cell : std::uint8_t { kRnn, kGru, kLstm };

int GateCount(Cell cell);

/// All the steps of a small recurrent layer with the usual activations. Inputs: the input's share
/// of the g gates, bias included, [time, batch, g, hidden]; the recurrent weights
/// [g, hidden, hidden] and their bias [g, hidden]; the first hidden and cell states
/// [batch, hidden]; and integer lengths [batch]. Outputs: every hidden state
/// [time, batch, hidden], zero past each length, and the last hidden and cell states.
struct Recurrence {
  static constexpr std::string_view kName = "Recurrence";
  /// The states of one sequence fit in the local memory of any device.
  static constexpr std::int64_t kMaxHidden = 512;
  TensorTypes Infer(const TensorTypes& inputs) const;

  Cell cell = Cell::kLstm;
  bool reverse = false;
  bool linear_before_reset = false;
};

}  // namespace tonnage::graph::ops
