// Ops that ONNX dropped after opset 9, and that models from older converters still have.

#include "formats/onnx/translators/support.hpp"

namespace tonnage::onnx {
namespace {

void Affine(Translation& t) { t.SetOutput(t.Input(0) * t.Float("alpha", 1) + t.Float("beta", 0)); }

template <Function kFunction>
void Scaled(Translation& t) {
  t.SetOutput(Apply(kFunction, t.Input(0) * t.Float("beta", 1)) * t.Float("alpha", 1));
}

void ImageScaler(Translation& t) {
  const Value scaled = t.Input(0) * t.Float("scale", 1);
  const std::vector<double> bias = t.FloatList("bias");
  if (bias.empty()) return t.SetOutput(scaled);
  const Constant shifts = Constant::FromFloats({scaled.type(), {std::ssize(bias)}}, bias);
  t.SetOutput(AddChannelBias(scaled, t.builder().Const(shifts)));
}

// The border is (left, top, right, bottom), and "scale" the height and width to keep instead.
void Crop(Translation& t) {
  const Ints border = t.IntList("border");
  const Ints kept = t.IntList("scale");
  Require(border.size() == 4 && (kept.empty() || kept.size() == 2),
          "A crop has 4 borders and perhaps 2 extents");
  Value x = t.Input(0);
  for (const int axis : {2, 3}) {
    const std::int64_t start = border[3 - axis];
    const std::int64_t stop = kept.empty()
                                  ? CheckedAdd(x.dim(axis), CheckedMul(border[5 - axis], -1))
                                  : CheckedAdd(start, kept[axis - 2]);
    Require(start >= 0 && start <= stop && stop <= x.dim(axis), "The crop leaves the image");
    x = Slice(x, axis, start, stop);
  }
  t.SetOutput(x);
}

const TranslatorTable kTable(Dialect::kOnnx, {{"Affine", Affine},
                                              {"Crop", Crop},
                                              {"ImageScaler", ImageScaler},
                                              {"ParametricSoftplus", Scaled<Function::kSoftplus>},
                                              {"ScaledTanh", Scaled<Function::kTanh>}});

}  // namespace
}  // namespace tonnage::onnx
