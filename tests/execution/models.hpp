#pragma once

#include <string>
#include <tonnage/tonnage.hpp>
#include <vector>

/// Small networks for the tests of execution, written as IR in memory.
namespace tonnage::test {

using Floats = std::vector<float>;

/// Seeded values in [-scale, scale].
Floats Noise(std::size_t count, unsigned seed, float scale = 1);

/// Layers of y = relu(x W), from "x" [rows, width] to "y".
struct Dense {
  std::string rows = "8";  ///< may be dynamic: "?", "1..32"
  std::int64_t width = 128;
  int layers = 3;
  unsigned seed = 1;
  std::string name = "dense";
  /// Ends in a softmax across the rows, so that they depend on each other.
  bool mixes_rows = false;

  CNNNetwork Read() const;
  /// The host's own result, without that softmax.
  Floats Expected(Floats x) const;
  std::uint64_t WeightBytes() const { return layers * width * width * sizeof(float); }
};

/// Two convolutions and a pooling, from [1, 8, 12, 12].
CNNNetwork Convolutional();
/// From [n, 8, height, width]: a convolution, a detour at half the size, and another convolution.
/// With `normalises`, each channel is normalised over the image on the way.
CNNNetwork Hourglass(const std::string& shape, bool normalises = false);
/// Embeddings and one encoder block, from up to 100 i64 tokens below 50, as [1, length].
CNNNetwork Transformer(const std::string& length);
/// The places of the elements of x [16] that are not zero: a size that the input's bounds.
CNNNetwork PlacesOfNonZeros();
/// 0 to n - 1 as floats, for the i64 scalar n: a size that nothing bounds.
CNNNetwork CountTo();
/// Adds x [4] to the state "sum", and gives it.
CNNNetwork RunningSum();
/// Appends x [1, 64] to the state "history", and gives it.
CNNNetwork History();
/// Causal attention of x [1, tokens, 16] to itself and to the states "keys" and "values".
CNNNetwork Decoder();
/// Products with `bytes` of weights, rounded up to 64 MiB, all zero, in a sparse file in `folder`.
CNNNetwork SparseWeights(const std::string& folder, std::uint64_t bytes);

}  // namespace tonnage::test
