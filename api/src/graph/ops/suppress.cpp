#include "graph/ops/suppress.hpp"

#include <algorithm>

#include "graph/check.hpp"

namespace tonnage::graph::ops {

TensorTypes Suppress::Infer(const TensorTypes& inputs) const {
  const TensorType& boxes = inputs.at(0);
  const TensorType& scores = inputs.at(1);
  const auto is_scalar = [](const TensorType& x) { return x.Count() == 1; };
  Require(IsFloat(boxes.type) && boxes.Rank() == 3 && boxes.shape[2] == 4 && scores.Rank() == 2 &&
              scores.shape[1] == boxes.shape[1] &&
              (boxes.shape[0] > 0 ? scores.shape[0] % boxes.shape[0] : scores.shape[0]) == 0 &&
              inputs.size() > 2 && std::all_of(inputs.begin() + 2, inputs.end(), is_scalar) &&
              max_kept >= 0 && max_kept <= boxes.shape[1],
          "The boxes {} do not suit their scores or their thresholds", ToString(boxes.shape));
  return {{ElementType::i32, {scores.shape[0], max_kept}}};
}

}  // namespace tonnage::graph::ops
