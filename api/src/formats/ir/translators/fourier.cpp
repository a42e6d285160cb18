#include "graph/decompose/fourier.hpp"

#include <cmath>

#include "formats/ir/translators/support.hpp"

namespace tonnage::ir {
namespace {

struct Signal {
  int axis = 0;
  std::int64_t length = -1;  // -1 if the layer leaves it to the input
};

// The axes to transform of a complex tensor.
std::vector<Signal> SignalsOf(Translation& t, Value x) {
  const Ints axes = t.Input(1).Ints();
  const Ints lengths = IntsOr(t, 2, Ints(axes.size(), -1));
  Require(!axes.empty() && lengths.size() == axes.size(), "There are {} sizes for {} axes",
          lengths.size(), axes.size());
  std::vector<Signal> signals;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t rank = x.rank() - 1;
    Require(axes[i] >= -rank && axes[i] < rank, "The signal has no axis {}", axes[i]);
    signals.push_back({static_cast<int>((axes[i] + rank) % rank), lengths[i]});
  }
  return signals;
}

Value Transform(Value x, std::span<const Signal> signals, bool inverse) {
  for (const auto [axis, length] : signals) {
    x = Dft(x, axis, length == -1 ? x.dim(axis) : length, inverse);
  }
  return x;
}

Value LowerHalf(Value spectrum, int axis) {
  return Slice(spectrum, axis, 0, spectrum.dim(axis) / 2 + 1);
}

template <bool kInverse>
void ComplexDft(Translation& t) {
  t.SetOutput(Transform(t.Input(0), SignalsOf(t, t.Input(0)), kInverse));
}

void RealDft(Translation& t) {
  const Value x = ToComplex(t.Input(0));
  const auto signals = SignalsOf(t, x);
  const Value half =
      LowerHalf(Transform(x, std::span(signals).last(1), false), signals.back().axis);
  t.SetOutput(Transform(half, std::span(signals).first(signals.size() - 1), false));
}

void InverseRealDftOp(Translation& t) {
  const auto signals = SignalsOf(t, t.Input(0));
  const Value x = Transform(t.Input(0), std::span(signals).first(signals.size() - 1), true);
  const auto [axis, length] = signals.back();
  t.SetOutput(InverseRealDft(x, axis, length == -1 ? 2 * (x.dim(axis) - 1) : length));
}

// The second input, in the middle of a frame.
Value CentredWindow(Translation& t, std::int64_t length) {
  const Value window = InputOfRank(t, 1, 1);
  Require(length >= window.count(), "The window is longer than the frame of {}", length);
  const std::int64_t spare = length - window.count();
  return Pad(window, {spare / 2}, {spare - spare / 2}, ops::PadMode::kConstant);
}

void StftOp(Translation& t) {
  const Value signal = t.Input(0);
  const std::int64_t length = t.Input(2).Int();
  const Value centred = CentredWindow(t, length);
  const Value batch = ToComplex(Reshape(signal, {-1, signal.dim(-1)}));
  Value frames = LowerHalf(Stft(batch, centred, length, t.Input(3).Int()), 2);
  if (t.Flag("transpose_frames")) frames = SwapAxes(frames, 1, 2);
  t.SetOutput(signal.rank() == 1 ? Squeeze(frames, {0}) : frames);
}

// Adds up frames [batch, count, length] that start `step` apart, to [batch, at least their span].
Value OverlapAdd(Value frames, std::int64_t step) {
  const std::int64_t batch = frames.dim(0);
  const std::int64_t parts = (frames.dim(2) - 1) / step + 1;
  const std::int64_t steps = frames.dim(1) + parts;
  const Value padded = Pad(frames, {0, 0, 0}, {0, parts, CheckedMul(parts, step) - frames.dim(2)},
                           ops::PadMode::kConstant);
  const Value by_part = SwapAxes(Reshape(padded, {batch, steps, parts, step}), 1, 2);
  // Read as rows that are one step shorter, each part lies a step later than the one before.
  const Value skewed = Slice(Reshape(by_part, {batch, -1, step}), 1, 0, parts * (steps - 1));
  return Reduce(Reduction::kSum, Reshape(skewed, {batch, parts, -1}), {1}, false);
}

void InverseStft(Translation& t) {
  const bool has_batch = t.Input(0).rank() == 4;
  const Value spectra = has_batch ? t.Input(0) : Unsqueeze(InputOfRank(t, 0, 3), {0});
  const std::int64_t length = t.Input(2).Int();
  const std::int64_t step = t.Input(3).Int();
  Require(step > 0, "The frames are {} apart", step);
  const Value window = CentredWindow(t, length);
  Value frames = InverseRealDft(SwapAxes(spectra, 1, 2), 2, length) * window;
  if (t.Flag("normalized")) frames = frames * std::sqrt(length);
  const Value weight = OverlapAdd(Expand(window * window, {1, frames.dim(1), length}), step);
  const Value whole = Select(Equal(weight, 0.0), 0.0, OverlapAdd(frames, step) / weight);

  const std::int64_t margin = t.Flag("center") ? length / 2 : 0;
  const std::int64_t samples =
      t.InputCount() > 4 ? t.Input(4).Int() : (frames.dim(1) - 1) * step + length - 2 * margin;
  const Value signal = Pad(whole, {0, -margin}, {0, CheckedAdd(samples, margin - whole.dim(1))},
                           ops::PadMode::kConstant);
  t.SetOutput(has_batch ? signal : Squeeze(signal, {0}));
}

const TranslatorTable kTable(Dialect::kIr, {
                                               {"DFT", ComplexDft<false>},
                                               {"IDFT", ComplexDft<true>},
                                               {"RDFT", RealDft},
                                               {"IRDFT", InverseRealDftOp},
                                               {"STFT", StftOp},
                                               {"ISTFT", InverseStft},
                                           });

}  // namespace
}  // namespace tonnage::ir
