// The nodes that ir/control_flow.cpp puts in and around a loop. Exported networks store their
// names.

#include "formats/ir/translators/support.hpp"

namespace tonnage::ir {
namespace {

// How a port map cuts an axis into parts.
struct Slicing {
  explicit Slicing(Translation& t)
      : axis(t.Input(0).Axis(t.Int("axis"))), stride(t.Int("stride", 1)) {
    const std::int64_t extent = t.Input(0).dim(axis);
    // These are the borders between elements, so -1 is the one after the last.
    const auto border = [&](std::int64_t index) {
      Require(index >= -extent - 1 && index <= extent, "{} is outside an axis of {}", index,
              extent);
      return index < 0 ? index + extent + 1 : index;
    };
    Require(stride != 0 && stride != INT64_MIN, "The stride is {}", stride);
    start = border(t.Int("start", 0));
    size = t.Int("part_size", std::abs(stride));
    count = std::abs(border(t.Int("end", -1)) - start) / std::abs(stride);
  }

  int axis;
  std::int64_t stride;
  std::int64_t start = 0, size = 0, count = 0;
};

void SetCount(Translation& t, std::int64_t count) { t.SetOutput(t.builder().Ints({count})); }

void TripCount(Translation& t) {
  const std::int64_t count = t.Input(0).Int();
  SetCount(t, count < 0 ? INT64_MAX : count);
}

void PartCount(Translation& t) {
  const Value limit = t.OptionalInput(1);
  SetCount(t, std::min(Slicing(t).count, limit ? limit.Int() : INT64_MAX));
}

void Part(Translation& t) {
  const Slicing slicing(t);
  const auto steps = CheckedAdd(t.Input(1).Int(), slicing.stride < 0 ? 1 : 0);
  const auto first = CheckedAdd(slicing.start, CheckedMul(steps, slicing.stride));
  t.SetOutput(Slice(t.Input(0), slicing.axis, first, CheckedAdd(first, slicing.size)));
}

void Iteration(Translation& t) {
  const Shape ones(t.TextList("shape").size(), 1);
  t.SetOutput(Convert(Reshape(t.Input(0), ones), TypeAttribute(t, "element_type", "i64")));
}

void Join(Translation& t) {
  Value parts = t.Input(0);
  if (t.Int("stride", 1) < 0) parts = Slice(parts, 0, -1, INT64_MIN, -1);
  const std::int64_t stated = t.Int("axis");
  const int axis = parts.Axis(stated < 0 ? stated : CheckedAdd(stated, 1)) - 1;
  Require(axis >= 0, "The parts have no axis {}", stated);
  Shape shape(parts.shape().begin() + 1, parts.shape().end());
  shape[axis] *= parts.dim(0);
  t.SetOutput(Reshape(MoveAxis(parts, 0, axis), shape));
}

const TranslatorTable kTable(Dialect::kIr, {
                                               {"Loop.TripCount", TripCount},
                                               {"Loop.PartCount", PartCount},
                                               {"Loop.Part", Part},
                                               {"Loop.Iteration", Iteration},
                                               {"Loop.Join", Join},
                                           });

}  // namespace
}  // namespace tonnage::ir
