#pragma once

#include <functional>

#include "graph/functions.hpp"
#include "graph/ops/recurrence.hpp"

namespace tonnage::graph {

/// Gates are in ONNX's order: i, o, f, c for an LSTM, and z, r, h for a GRU.
using ops::Cell;

using Activation = std::function<Value(Value)>;

/// One direction of a recurrent layer with g gates. All but x, w and r may be absent.
struct RecurrentLayer {
  Cell cell = Cell::kLstm;
  Value x;                   ///< [time, batch, input]
  Value w, r;                ///< [g * hidden, input] and [g * hidden, hidden]
  Value w_bias, r_bias;      ///< [g * hidden]
  Value lengths;             ///< [batch]
  Value hidden, cell_state;  ///< [batch, hidden]
  Value peepholes;           ///< [3 * hidden]: i, o, f
  bool reverse = false;
  bool linear_before_reset = false;
  bool couple_input_and_forget = false;
  double clip = 0;                      ///< 0 for none
  std::vector<Activation> activations;  ///< empty for the usual sigmoid and tanh
};

struct RecurrentResult {
  Value sequence;            ///< [time, batch, hidden], zero past each length
  Value hidden, cell_state;  ///< [batch, hidden]; the latter for an LSTM only
};

RecurrentResult Recur(const RecurrentLayer& layer);

}  // namespace tonnage::graph
