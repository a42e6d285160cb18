#include "graph/ops/recurrence.hpp"

#include "graph/check.hpp"

namespace tonnage::graph::ops {

int GateCount(Cell cell) { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }

TensorTypes Recurrence::Infer(const TensorTypes& inputs) const {
  const TensorType& x = inputs.at(0);
  const std::int64_t gates = GateCount(cell);
  Require(IsFloat(x.type) && x.Rank() == 4 && x.shape[2] == gates && x.shape[3] <= kMaxHidden,
          "{} {} is not the input of a recurrence", ToString(x.type), ToString(x.shape));
  const std::int64_t batch = x.shape[1];
  const std::int64_t hidden = x.shape[3];
  const TensorType state{x.type, {batch, hidden}};
  const TensorTypes expected = {
      x,     {x.type, {gates, hidden, hidden}}, {x.type, {gates, hidden}}, state,
      state, {ElementType::i64, {batch}}};
  Require(inputs == expected,
          "The weights, states or lengths do not suit a batch of {} with a hidden size of {}",
          batch, hidden);
  return {{x.type, {x.shape[0], batch, hidden}}, state, state};
}

}  // namespace tonnage::graph::ops
