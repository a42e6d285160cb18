#include <cmath>
#include <numbers>

#include "formats/onnx/translators/support.hpp"
#include "graph/decompose/fourier.hpp"
#include "graph/decompose/indexing.hpp"

namespace tonnage::onnx {
namespace {

// ONNX gives a real signal a last axis of one.
Value Complex(Value x) { return x.dim(-1) == 1 ? ToComplex(Squeeze(x, {-1})) : x; }

void DftOp(Translation& t) {
  const Value x = Complex(t.Input(0));
  const std::int64_t fallback = t.version() < 20 ? t.Int("axis", 1) : -2;
  const int axis = x.Axis(t.OptionalInput(2) ? t.Input(2).Int() : fallback);
  const Value given = t.OptionalInput(1);
  if (t.Flag("onesided") && t.Flag("inverse")) {
    const std::int64_t length = given ? given.Int() : 2 * (x.dim(axis) - 1);
    return t.SetOutput(Unsqueeze(InverseRealDft(x, axis, length), {-1}));
  }
  const std::int64_t length = given ? given.Int() : x.dim(axis);
  const Value spectrum = Dft(x, axis, length, t.Flag("inverse"));
  t.SetOutput(t.Flag("onesided") ? Slice(spectrum, axis, 0, length / 2 + 1) : spectrum);
}

void StftOp(Translation& t) {
  const Value signal = t.Input(0).rank() == 2 ? ToComplex(t.Input(0)) : Complex(t.Input(0));
  const Value window = t.OptionalInput(2);
  const std::int64_t length = window ? window.count() : t.Input(3).Int();
  const Value spectra = Stft(signal, window, length, t.Input(1).Int());
  t.SetOutput(t.Flag("onesided", true) ? Slice(spectra, 2, 0, length / 2 + 1) : spectra);
}

// A table that depends on attributes and constant inputs alone, which `recipe` must spell out.
void SetTable(Translation& t, const Shape& shape, const std::string& recipe,
              const std::function<double(std::int64_t)>& element) {
  const TensorType type{TypeAttribute(t, "output_datatype", ElementType::f32), shape};
  const auto fill = [element](std::int64_t first, std::span<double> values) {
    for (double& value : values) value = element(first++);
  };
  t.SetOutput(t.builder().Const(Constant::Generated(type, recipe, fill)));
}

void SetCosineWindow(Translation& t, double a0, double a1, double a2) {
  const std::int64_t size = t.Input(0).Int();
  const double period = t.Flag("periodic", true) ? size : size - 1.0;
  SetTable(t, {size}, fmt::format("{} {}", t.node().type, period), [=](std::int64_t index) {
    const double angle = 2 * std::numbers::pi * index / period;
    return a0 - a1 * std::cos(angle) + a2 * std::cos(2 * angle);
  });
}

void HannWindow(Translation& t) { SetCosineWindow(t, 0.5, 0.5, 0); }

void HammingWindow(Translation& t) { SetCosineWindow(t, 25.0 / 46, 21.0 / 46, 0); }

void BlackmanWindow(Translation& t) { SetCosineWindow(t, 0.42, 0.5, 0.08); }

void MelWeightMatrix(Translation& t) {
  const auto to_mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const std::int64_t bands = t.Input(0).Int();
  const std::int64_t length = t.Input(1).Int();
  const double bins_per_hertz = (length + 1.0) / t.Input(2).Float();
  const double lowest = to_mel(t.Input(3).Float());
  const double step = (to_mel(t.Input(4).Float()) - lowest) / (bands + 2.0);
  const auto edge = [=](std::int64_t band) {
    return std::floor(700 * (std::pow(10, (lowest + band * step) / 2595) - 1) * bins_per_hertz);
  };
  const auto triangle = [=](std::int64_t index) {
    const std::int64_t band = index % bands;
    const std::int64_t bin = index / bands;
    const double centre = edge(band + 1);
    const double foot = edge(bin < centre ? band : band + 2);
    return bin == centre ? 1 : centre == foot ? 0 : std::max(0.0, (bin - foot) / (centre - foot));
  };
  SetTable(t, {length / 2 + 1, bands}, fmt::format("mel {} {} {}", bins_per_hertz, lowest, step),
           triangle);
}

const TranslatorTable kTable(Dialect::kOnnx, {{"BlackmanWindow", BlackmanWindow},
                                              {"DFT", DftOp},
                                              {"HammingWindow", HammingWindow},
                                              {"HannWindow", HannWindow},
                                              {"MelWeightMatrix", MelWeightMatrix},
                                              {"STFT", StftOp}});

}  // namespace
}  // namespace tonnage::onnx
