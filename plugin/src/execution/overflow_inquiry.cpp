// The stage is replayed twice: with f16 extended so that nothing overflows, and with each overflow
// cut to the largest f16. Where the model clamps or masks the overflow, the two agree.
#include "execution/overflow_inquiry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "lowering/overflow.hpp"
#include "passes/magnitudes.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

using graph::Constant;
using Outputs = std::vector<Bytes>;

/// Calls `visit` with the elements of each tensor, as doubles, a part at a time, while it is true.
template <class Visit, class... Tensors>
bool AllParts(ElementType type, const Visit& visit, const Bytes& first, const Tensors&... rest) {
  constexpr std::size_t kPartBytes = 64 << 10;
  for (std::size_t start = 0; start < first.size(); start += kPartBytes) {
    const std::size_t size = std::min(kPartBytes, first.size() - start);
    const auto part = [&](const Bytes& bytes) {
      const auto count = static_cast<std::int64_t>(size / ByteSize(type));
      const std::byte* from = bytes.data() + start;
      return Constant::FromBytes({type, {count}}, {from, from + size}).Floats();
    };
    if (!visit(part(first), part(rest)...)) return false;
  }
  return true;
}

/// Replays run the same programs, and a tolerance would hide a wrong value behind a large offset.
bool IsSame(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

bool Agree(ElementType type, const Bytes& a, const Bytes& b) {
  const auto agree = [](const auto& x, const auto& y) { return std::ranges::equal(x, y, IsSame); };
  return a == b || (IsFloat(type) && AllParts(type, agree, a, b));
}

/// Tensor cores make NaN of an extended value, even where its weight is zero. Such an element is
/// right all the same if it does not change when the overflows are taken for zero.
bool AgreeOrIgnore(ElementType type, const Bytes& cut, const Bytes& extended, const Bytes& zeroed) {
  const auto agree = [](const auto& x, const auto& y, const auto& z) {
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (!IsSame(x[i], y[i]) && !(std::isnan(y[i]) && x[i] == z[i])) return false;
    }
    return true;
  };
  return cut == extended || (IsFloat(type) && AllParts(type, agree, cut, extended, zeroed));
}

[[noreturn]] void Throw(const graph::Layer& layer, std::string_view what, std::string output) {
  PrecisionOverflow error(fmt::format(
      "Layer '{}' ({}) has {} beyond 65504, the largest number in f16{}. Load the network with "
      "INFERENCE_PRECISION_HINT=bf16, which has the range of f32, or with f32. CHECK_OVERFLOW=NO "
      "turns this check off",
      layer.name, layer.type, what,
      output.empty() ? "" : fmt::format(", and '{}' depends on them", output)));
  error.layer = layer.name;
  error.layer_type = layer.type;
  error.output = std::move(output);
  error.precision = ToString(ElementType::bf16);
  throw std::move(error);
}

class Inquiry {
 public:
  Inquiry(Network& network, const StageNode& node, Stream& stream, const RunAndWait& run)
      : network_(network), node_(node), stream_(stream), run_(run) {}

  void Hold() const {
    const std::size_t steps = node_.stage.steps.size();
    const Outputs extended = Replay(0, 0);
    const Outputs cut = Replay(kLargestF16, steps);
    auto spoiled = FirstDifference(cut, extended);
    if (spoiled && stream_.engine.info().compute_capability) {
      const Outputs zeroed = Replay(0, steps);
      spoiled = FindOutput([&](std::size_t i, ElementType type) {
        return !AgreeOrIgnore(type, cut[i], extended[i], zeroed[i]);
      });
      if (!spoiled) Replay(kLargestF16, steps);
    }
    if (spoiled) Throw(Culprit(extended), "values", NameOfOutput(*spoiled));
  }

 private:
  Outputs Replay(float stand_in, std::size_t end_step) const {
    const auto compile = [&](const StageCompiler&) {
      StageNode node = node_;
      node.stage = ForReplay(std::move(node.stage), stand_in, end_step);
      return node;
    };
    // The stage has just run, so the stream has room for it.
    run_(network_.LoadLateStage(stream_.scratch, compile, [](const StageNodePtr&) {}));
    Outputs outputs;
    for (std::size_t i = 0; i < node_.stage.outputs.size(); ++i) {
      Bytes& bytes = outputs.emplace_back(node_.stage.outputs[i].Bytes());
      const Place place = stream_.places[Space::kOutput][i];
      if (!bytes.empty())
        stream_.queue.ReadNow(bytes.data(), *place.buffer, place.offset, bytes.size());
    }
    return outputs;
  }

  template <class Predicate>
  std::optional<std::size_t> FindOutput(const Predicate& holds) const {
    for (std::size_t i = 0; i < node_.stage.outputs.size(); ++i) {
      if (holds(i, node_.stage.outputs[i].type)) return i;
    }
    return std::nullopt;
  }

  std::optional<std::size_t> FirstDifference(const Outputs& a, const Outputs& b) const {
    return FindOutput([&](std::size_t i, ElementType type) { return !Agree(type, a[i], b[i]); });
  }

  /// The first step whose overflows change an output when they are cut.
  const graph::Layer& Culprit(const Outputs& extended) const {
    const std::vector<std::size_t> checked = CheckedSteps(node_.stage);
    const auto is_harmless = [&](std::size_t step) {
      return !FirstDifference(Replay(kLargestF16, step + 1), extended);
    };
    const auto step = std::partition_point(checked.begin(), checked.end() - 1, is_harmless);
    return *node_.stage.steps[*step].layer;
  }

  std::string NameOfOutput(std::size_t output) const {
    const auto [kind, index] = node_.outputs[output];
    const graph::Model& model = network_.plan().compiler.model();
    if (kind == graph::Binding::Kind::kPort) return model.outputs[index].name;
    return kind == graph::Binding::Kind::kVariable ? model.variables[index].name : "";
  }

  Network& network_;
  const StageNode& node_;
  Stream& stream_;
  const RunAndWait& run_;
};

}  // namespace

void InquireIntoOverflow(Network& network, const LoadedStage& stage, Stream& stream,
                         const RunAndWait& run) {
  const StageNode& node = *stage.node;
  // Weights are infinite on the device in every replay alike, so the model's own are read.
  if (!stage.weights_fit_f16) {
    for (const auto& [contents, layer] : node.stage.narrowed) {
      if (FinitePeak(contents) >= kBeyondF16) Throw(*layer, "weights", {});
    }
    stage.weights_fit_f16 = true;
  }
  // A merged launch also watches steps that cannot overflow, and may have met the model's own NaN.
  if (CheckedSteps(node.stage).empty()) return;
  Inquiry(network, node, stream, run).Hold();
  network.warnings().Add(
      "overflow",
      "An inference met infinity, NaN or a harmless overflow in f16, and so ran three times to "
      "check it. If that is usual, set CHECK_OVERFLOW=NO or INFERENCE_PRECISION_HINT=bf16");
}

}  // namespace tonnage::plugin
