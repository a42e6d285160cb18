#include "graph/ops/suppress.hpp"

#include "graph/check.hpp"

namespace tonnage::graph::ops {

TensorTypes Suppress::Infer(const TensorTypes& inputs) const {
  const TensorType& boxes = inputs.at(0);
  Require(IsFloat(boxes.type) && boxes.Rank() == 3 && boxes.shape[2] == 4 &&
              inputs.at(1) == TensorType{ElementType::boolean, {boxes.shape[0], boxes.shape[1]}} &&
              inputs.at(2).Count() == 1 && max_kept >= 0 && max_kept <= boxes.shape[1],
          "The boxes {} do not suit their scores or their threshold", ToString(boxes.shape));
  return {{ElementType::i32, {boxes.shape[0], max_kept}}};
}

}  // namespace tonnage::graph::ops
