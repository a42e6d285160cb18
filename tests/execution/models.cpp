#include "execution/models.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>

namespace tonnage::test {
namespace {

/// Writes IR. Every layer has one output, and goes by its id.
class Ir {
 public:
  int Op(const std::string& type, const std::vector<int>& inputs, const std::string& data = "",
         std::string name = "") {
    const int id = count_++;
    if (name.empty()) name = type + std::to_string(id);
    layers_ += fmt::format(R"(<layer id="{}" name="{}" type="{}" version="opset13"><data {}/>)", id,
                           name, type, data);
    layers_ += "<input>";
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      layers_ += fmt::format(R"(<port id="{}"/>)", i + 1);
      edges_ += fmt::format(R"(<edge from-layer="{}" from-port="0" to-layer="{}" to-port="{}"/>)",
                            inputs[i], id, i + 1);
    }
    layers_ += type == "Result" ? "</input>" : R"(</input><output><port id="0"/></output>)";
    layers_ += "</layer>\n";
    return id;
  }

  int Input(const std::string& name, const std::string& type, const std::string& shape) {
    return Op("Parameter", {}, fmt::format(R"(element_type="{}" shape="{}")", type, shape), name);
  }

  int ConstantAt(const std::string& type, const Shape& shape, std::uint64_t offset,
                 std::uint64_t size) {
    return Op("Const", {},
              fmt::format(R"(element_type="{}" shape="{}" offset="{}" size="{}")", type,
                          ToString(shape), offset, size));
  }

  template <class T>
  int Constant(const std::string& type, const Shape& shape, const std::vector<T>& values) {
    const std::size_t offset = weights_.size();
    weights_.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
    return ConstantAt(type, shape, offset, weights_.size() - offset);
  }

  int Ints(const Shape& values) { return Constant("i64", {std::ssize(values)}, values); }
  int Int(std::int64_t value) { return Constant("i64", {}, Shape{value}); }
  int Weights(const Shape& shape) {
    return Constant("f32", shape, Noise(ElementCount(shape), count_, 0.2F));
  }

  std::string Xml(const std::string& name, int output) {
    Op("Result", {output});
    return fmt::format(R"(<net name="{}" version="11"><layers>{}</layers><edges>{}</edges></net>)",
                       name, layers_, edges_);
  }

  CNNNetwork Read(const std::string& name, int output) {
    return Core().ReadNetwork(Xml(name, output),
                              Blob::Wrap(ElementType::u8, {std::ssize(weights_)}, weights_.data()));
  }

 private:
  int count_ = 0;
  std::string layers_, edges_, weights_;
};

// The scale keeps values near 1 from layer to layer.
Floats LayerWeights(const Dense& model, int layer) {
  return Noise(model.width * model.width, 100 * model.seed + layer,
               std::sqrt(6.0F / static_cast<float>(model.width)));
}

int State(Ir& ir, const std::string& name, const std::string& shape) {
  return ir.Op(
      "ReadValue", {},
      fmt::format(R"(variable_id="{}" variable_type="f32" variable_shape="{}")", name, shape));
}

}  // namespace

Floats Noise(std::size_t count, unsigned seed, float scale) {
  Floats values(count);
  std::uint64_t state = seed;
  for (float *value = values.data(), *end = value + count; value != end; ++value) {
    state = state * 6364136223846793005 + 1442695040888963407;
    *value = scale * (static_cast<float>(state >> 40) * 0x1p-23F - 1);
  }
  return values;
}

CNNNetwork Dense::Read() const {
  Ir ir;
  int value = ir.Input("x", "f32", fmt::format("{},{}", rows, width));
  for (int layer = 0; layer < layers; ++layer) {
    const int weights = ir.Constant("f32", {width, width}, LayerWeights(*this, layer));
    value = ir.Op("ReLU", {ir.Op("MatMul", {value, weights})}, "", layer + 1 == layers ? "y" : "");
  }
  return ir.Read(name, mixes_rows ? ir.Op("SoftMax", {value}, R"(axis="0")") : value);
}

Floats Dense::Expected(Floats x) const {
  for (int layer = 0; layer < layers; ++layer) {
    const Floats weights = LayerWeights(*this, layer);
    Floats y(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) {
      const float factor = x[i];
      const float* row = &weights[i % width * width];
      float* sums = &y[i / width * width];
      for (std::int64_t column = 0; column < width; ++column) sums[column] += factor * row[column];
    }
    for (float& value : y) value = std::max(value, 0.0F);
    x = std::move(y);
  }
  return x;
}

CNNNetwork Convolutional() {
  const std::string window = R"(strides="1,1" dilations="1,1" pads_begin="1,1" pads_end="1,1")";
  Ir ir;
  int value = ir.Input("x", "f32", "1,8,12,12");
  value = ir.Op("ReLU", {ir.Op("Convolution", {value, ir.Weights({16, 8, 3, 3})}, window)});
  value = ir.Op("MaxPool", {value}, window + R"( kernel="3,3")");
  value = ir.Op("ReLU", {ir.Op("Convolution", {value, ir.Weights({16, 16, 3, 3})}, window)});
  return ir.Read("convolutional", value);
}

CNNNetwork Hourglass(const std::string& shape, bool normalises) {
  const std::string window = R"(dilations="1,1" pads_begin="1,1" pads_end="1,1" strides=)";
  Ir ir;
  const auto convolve = [&](int x, std::int64_t channels, const std::string& strides) {
    return ir.Op("ReLU",
                 {ir.Op("Convolution", {x, ir.Weights({16, channels, 3, 3})}, window + strides)});
  };
  const int skip = convolve(ir.Input("x", "f32", shape), 8, R"("1,1")");
  int value = convolve(skip, 16, R"("2,2")");
  if (normalises) {
    value = ir.Op("MVN", {value, ir.Ints({2, 3})},
                  R"(eps="0.01" normalize_variance="true" eps_mode="INSIDE_SQRT")");
  }
  value = ir.Op("Interpolate", {value, ir.Constant("f32", {2}, Floats{2, 2}), ir.Ints({2, 3})},
                R"(mode="linear_onnx" shape_calculation_mode="scales" )"
                R"(coordinate_transformation_mode="align_corners")");
  value = convolve(ir.Op("Add", {value, skip}), 16, R"("1,1")");
  return ir.Read("hourglass", value);
}

CNNNetwork Transformer(const std::string& length) {
  Ir ir;
  const int x = ir.Input("x", "i64", "1," + length);
  const int end = ir.Op("Gather", {ir.Op("ShapeOf", {x}), ir.Ints({1}), ir.Int(0)});
  const int positions = ir.Op("Slice", {ir.Weights({100, 64}), ir.Ints({0}), end, ir.Ints({1})});
  const int tokens =
      ir.Op("Add", {ir.Op("Gather", {ir.Weights({50, 64}), x, ir.Int(0)}), positions});
  const auto reshape = [&](int value, const Shape& shape) {
    return ir.Op("Reshape", {value, ir.Ints(shape)}, R"(special_zero="true")");
  };
  const auto swap_heads = [&](int value) {
    return ir.Op("Transpose", {value, ir.Ints({0, 2, 1, 3})});
  };
  const auto project = [&](int value) { return ir.Op("MatMul", {value, ir.Weights({64, 64})}); };
  const auto heads = [&] { return swap_heads(reshape(project(tokens), {0, 0, 2, 32})); };
  const int attended = ir.Op("ScaledDotProductAttention", {heads(), heads(), heads()});
  const int sum = ir.Op("Add", {project(reshape(swap_heads(attended), {0, 0, 64})), tokens});
  return ir.Read("transformer", ir.Op("MVN", {sum, ir.Ints({2})}, R"(eps="1e-5")"));
}

CNNNetwork PlacesOfNonZeros() {
  Ir ir;
  return ir.Read("places", ir.Op("NonZero", {ir.Input("x", "f32", "16")}));
}

CNNNetwork CountTo() {
  Ir ir;
  return ir.Read("count", ir.Op("Range", {ir.Int(0), ir.Input("n", "i64", ""), ir.Int(1)},
                                R"(output_type="f32")"));
}

CNNNetwork RunningSum() {
  Ir ir;
  const int sum = ir.Op("Add", {State(ir, "sum", "4"), ir.Input("x", "f32", "4")});
  ir.Op("Assign", {sum}, R"(variable_id="sum")");
  return ir.Read("running sum", sum);
}

CNNNetwork History() {
  Ir ir;
  const int longer =
      ir.Op("Concat", {State(ir, "history", "?,64"), ir.Input("x", "f32", "1,64")}, R"(axis="0")");
  ir.Op("Assign", {longer}, R"(variable_id="history")");
  return ir.Read("history", longer);
}

CNNNetwork Decoder() {
  Ir ir;
  const int x = ir.Input("x", "f32", "1,?,16");
  const auto heads = [&] {
    const int projected = ir.Op("MatMul", {x, ir.Weights({16, 16})});
    const int split =
        ir.Op("Reshape", {projected, ir.Ints({0, 0, 2, 8})}, R"(special_zero="true")");
    return ir.Op("Transpose", {split, ir.Ints({0, 2, 1, 3})});
  };
  const auto extended = [&](const std::string& name) {
    const int all = ir.Op("Concat", {State(ir, name, "1,2,?,8"), heads()}, R"(axis="2")");
    ir.Op("Assign", {all}, fmt::format(R"(variable_id="{}")", name));
    return all;
  };
  const auto extent = [&](int value, int axis) {
    return ir.Op("Gather", {ir.Op("ShapeOf", {value}), ir.Int(axis), ir.Int(0)});
  };
  const int keys = extended("keys");
  const int total = extent(keys, 2);
  const auto from = [&](int first) {
    return ir.Op("Range", {first, total, ir.Int(1)}, R"(output_type="i64")");
  };
  const int own = ir.Op("Unsqueeze", {from(ir.Op("Subtract", {total, extent(x, 1)})), ir.Int(1)});
  const int seen = ir.Op("LessEqual", {from(ir.Int(0)), own});
  return ir.Read("decoder",
                 ir.Op("ScaledDotProductAttention", {heads(), keys, extended("values"), seen}));
}

CNNNetwork SparseWeights(const std::string& folder, std::uint64_t bytes) {
  constexpr std::int64_t kWidth = 4096;
  constexpr std::uint64_t kLayerBytes = kWidth * kWidth * sizeof(float);
  Ir ir;
  int value = ir.Input("x", "f32", fmt::format("1,{}", kWidth));
  std::uint64_t size = 0;
  for (; size < bytes; size += kLayerBytes) {
    value = ir.Op("MatMul", {value, ir.ConstantAt("f32", {kWidth, kWidth}, size, kLayerBytes)});
  }
  const std::string stem = fmt::format("{}/sparse{}", folder, bytes);
  std::ofstream(stem + ".xml") << ir.Xml("sparse", value);
  std::ofstream(stem + ".bin").close();
  std::filesystem::resize_file(stem + ".bin", size);
  return Core().ReadNetwork(stem + ".xml");
}

}  // namespace tonnage::test
