#include "formats/onnx/translators/support.hpp"
#include "graph/decompose/indexing.hpp"

namespace tonnage::onnx {
namespace {

constexpr double kDefaultEpsilon = 1e-5;

double Epsilon(Translation& t) { return t.Float("epsilon", kDefaultEpsilon); }

Ints AxesFrom(Value x, std::int64_t first) { return AxisRange(x.Axis(first), x.rank()); }

struct Moments {
  Value mean, variance;
};

Moments MomentsOf(Value x, const Ints& axes, bool keep_dims) {
  const Value wide = Widen(x);
  const Value centred = wide - Reduce(Reduction::kMean, wide, axes, true);
  return {Reduce(Reduction::kMean, wide, axes, keep_dims),
          Reduce(Reduction::kMean, centred * centred, axes, keep_dims)};
}

// The batch's own moments, with the running ones updated as outputs 1 and 2.
Moments TrainMoments(Translation& t) {
  Ints axes = AxisRange(0, t.Input(0).rank());
  std::erase(axes, 1);
  const Moments batch = MomentsOf(t.Input(0), axes, false);
  const double momentum = t.Float("momentum", 0.9);
  const auto blend = [&](Value running, Value current) {
    return running * momentum + Convert(current, running.type()) * (1 - momentum);
  };
  t.SetOutput(1, blend(t.Input(3), batch.mean));
  t.SetOutput(2, blend(t.Input(4), batch.variance));
  return batch;
}

void BatchNormalization(Translation& t) {
  const Value x = t.Input(0);
  if (t.version() < 14 && t.NeedsOutput(1)) {
    throw Unsupported("Training mode is not supported before opset 14. Export for inference");
  }
  const Moments moments =
      t.Flag("training_mode") ? TrainMoments(t) : Moments{Widen(t.Input(3)), Widen(t.Input(4))};
  const Value scale = Widen(t.Input(1)) / Apply(Function::kSqrt, moments.variance + Epsilon(t));
  const Value shift = Widen(t.Input(2)) - moments.mean * scale;
  const auto per_channel = [&](Value factor) {
    factor = Convert(factor, x.type());
    return factor.rank() == 1 && x.rank() > 1 ? AlongAxis(factor, 1, x.rank()) : factor;
  };
  t.SetOutput(x * per_channel(scale) + per_channel(shift));
}

Value ScaleChannels(Translation& t, Value x) {
  return AddChannelBias(x * AlongAxis(t.Input(1), 1, x.rank()), t.Input(2));
}

void InstanceNormalization(Translation& t) {
  const Value x = t.Input(0);
  t.SetOutput(ScaleChannels(t, Normalize(x, AxesFrom(x, 2), Epsilon(t))));
}

void GroupNormalization(Translation& t) {
  const Value x = t.Input(0);
  const std::int64_t groups = t.Int("num_groups");
  Require(groups > 0 && x.dim(1) % groups == 0, "{} channels do not make {} groups", x.dim(1),
          groups);
  const Value grouped = Reshape(x, {x.dim(0), groups, CountAxes(x.shape(), 1, x.rank()) / groups});
  const Value normalized = Normalize(grouped, {2}, Epsilon(t));
  // Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
  t.SetOutput(t.Input(1).count() == x.dim(1) ? ScaleChannels(t, Reshape(normalized, x.shape()))
                                             : Reshape(ScaleChannels(t, normalized), x.shape()));
}

void LayerNormalization(Translation& t) {
  const Value x = t.Input(0);
  const Ints axes = AxesFrom(x, t.Int("axis", -1));
  const Value scaled = Normalize(x, axes, Epsilon(t)) * t.Input(1);
  t.SetOutput(t.OptionalInput(2) ? scaled + t.Input(2) : scaled);
  if (!t.NeedsOutput(1) && !t.NeedsOutput(2)) return;
  const ElementType stash = TypeAttribute(t, "stash_type", ElementType::f32);
  const Moments moments = MomentsOf(x, axes, true);
  t.SetOutput(1, Convert(moments.mean, stash));
  t.SetOutput(2, Convert(1.0 / Apply(Function::kSqrt, moments.variance + Epsilon(t)), stash));
}

void RmsNormalization(Translation& t) {
  const Value x = t.Input(0);
  const Value normalized = Normalize(x, AxesFrom(x, t.Int("axis", -1)), Epsilon(t), false);
  t.SetOutput(Convert(normalized, t.Input(1).type()) * t.Input(1));
}

void MeanVarianceNormalization(Translation& t) {
  // The standard adds 1e-9 to the deviation, and Normalize adds to its square.
  t.SetOutput(Normalize(t.Input(0), t.Has("axes") ? t.IntList("axes") : Ints{0, 2, 3}, 1e-18));
}

void LpNormalization(Translation& t) {
  const Value x = Widen(t.Input(0));
  const std::int64_t p = t.Int("p", 2);
  Require(p == 1 || p == 2, "p is {}, and must be 1 or 2", p);
  const Value terms = p == 1 ? Apply(Function::kAbs, x) : x * x;
  const Value sum = Reduce(Reduction::kSum, terms, {t.Int("axis", -1)}, true);
  const Value norm = p == 1 ? sum : Apply(Function::kSqrt, sum);
  t.SetOutput(
      Convert(Select(Apply(Function::kEqual, norm, 0.0), 0.0, x / norm), t.Input(0).type()));
}

void Lrn(Translation& t) {
  const std::int64_t size = t.Int("size");
  t.SetOutput(LocalResponseNorm(t.Input(0), {1}, size, t.Float("alpha", 1e-4) / size,
                                t.Float("beta", 0.75), t.Float("bias", 1)));
}

const TranslatorTable kTable(Dialect::kOnnx,
                             {{"BatchNormalization", BatchNormalization},
                              {"GroupNormalization", GroupNormalization},
                              {"InstanceNormalization", InstanceNormalization},
                              {"LayerNormalization", LayerNormalization},
                              {"LpNormalization", LpNormalization},
                              {"LRN", Lrn},
                              {"MeanVarianceNormalization", MeanVarianceNormalization},
                              {"RMSNormalization", RmsNormalization},
                              {"SimplifiedLayerNormalization", RmsNormalization}});

}  // namespace
}  // namespace tonnage::onnx
