#include "graph/ops/pool_bins.hpp"

#include "graph/check.hpp"

namespace tonnage::graph::ops {

TensorTypes PoolBins::Infer(const TensorTypes& inputs) const {
  const TensorType& data = inputs.at(0);
  const Shape& images = inputs.at(1).shape;
  const auto are_bins = [&](const TensorType& bins) {
    return bins.Rank() == 3 && bins.shape[0] == images[0] && bins.shape[1] > 0 &&
           bins.shape[2] == 2;
  };
  Require(IsFloat(data.type) && data.Rank() == 4 && images.size() == 1 && are_bins(inputs.at(2)) &&
              are_bins(inputs.at(3)),
          "The input {} and its regions do not suit each other", ToString(data.shape));
  const std::int64_t height = inputs[2].shape[1];
  const std::int64_t width = inputs[3].shape[1];
  const std::int64_t sets = position_sensitive ? CheckedMul(height, width) : 1;
  Require(data.shape[1] % sets == 0, "{} channels do not divide among {} bins", data.shape[1],
          sets);
  const TensorType result{data.type, {images[0], data.shape[1] / sets, height, width}};
  Require(data.Count() > 0 || result.Count() == 0, "An empty image cannot be pooled");
  return {result};
}

}  // namespace tonnage::graph::ops
