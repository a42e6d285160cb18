// Sequences within a model, in the form that AddSequenceShapes gives them.

#include <algorithm>

#include "formats/onnx/translators/support.hpp"
#include "graph/decompose/rearrange.hpp"

namespace tonnage::onnx {
namespace {

constexpr std::int64_t kMaxLength = 1 << 16;

struct Sequence {
  std::int64_t Length() const { return std::ssize(shapes); }

  // The elements of the tensors from `first` up to `stop`.
  Value Between(std::int64_t first, std::int64_t stop) const {
    return Slice(elements, 0, starts[first], starts[stop]);
  }

  Value elements;
  std::vector<Shape> shapes;
  Ints starts = {0};
};

// The list of shapes has each one's rank and then its extents.
Sequence Read(Translation& t) {
  Sequence sequence{t.Input(0)};
  const Ints list = t.Input(t.InputCount() - 1).Ints();
  for (auto rank = list.begin(); rank != list.end(); rank += *rank + 1) {
    Require(*rank >= 0 && *rank < list.end() - rank, "The sequence is damaged");
    const Shape& shape = sequence.shapes.emplace_back(rank + 1, rank + 1 + *rank);
    sequence.starts.push_back(CheckedAdd(sequence.starts.back(), ElementCount(shape)));
  }
  return sequence;
}

void CheckLength(std::int64_t length) {
  if (length <= kMaxLength) return;
  throw Unsupported(fmt::format("A sequence holds at most {} tensors", kMaxLength));
}

void Write(Translation& t, const std::vector<Value>& runs, const std::vector<Shape>& shapes) {
  CheckLength(std::ssize(shapes));
  Ints list;
  for (const Shape& shape : shapes) {
    list.push_back(std::ssize(shape));
    list.insert(list.end(), shape.begin(), shape.end());
  }
  std::vector<Value> flat;
  std::ranges::transform(runs, std::back_inserter(flat), Flat);
  t.SetOutput(0, Concat(flat, 0));
  t.SetOutput(1, t.builder().Ints(list));
}

// Input `index`, if it is there, which counts from the end if negative and must be below `stop`.
std::int64_t PositionIn(Translation& t, const Sequence& sequence, int index, std::int64_t stop) {
  const Value given = index + 1 < t.InputCount() ? t.OptionalInput(index) : Value();
  const std::int64_t position = given ? given.Int() : stop - 1;
  Require(position >= -sequence.Length() && position < stop, "A sequence of {} has no position {}",
          sequence.Length(), position);
  return position < 0 ? position + sequence.Length() : position;
}

void SequenceEmpty(Translation& t) {
  Write(t, {Fill(t.builder(), {TypeAttribute(t, "dtype", ElementType::f32), {0}}, 0)}, {});
}

void SequenceConstruct(Translation& t) {
  std::vector<Shape> shapes;
  for (const Value x : t.Inputs()) shapes.push_back(x.shape());
  Write(t, t.Inputs(), shapes);
}

void SequenceLength(Translation& t) {
  const Constant length = Constant::FromInts({ElementType::i64}, Ints{Read(t).Length()});
  t.SetOutput(t.builder().Const(length, true));
}

void SequenceAt(Translation& t) {
  const Sequence sequence = Read(t);
  const std::int64_t at = PositionIn(t, sequence, 1, sequence.Length());
  t.SetOutput(Reshape(sequence.Between(at, at + 1), sequence.shapes[at]));
}

void SequenceInsert(Translation& t) {
  Sequence sequence = Read(t);
  const Value x = t.Input(1);
  const std::int64_t length = sequence.Length();
  const std::int64_t at = PositionIn(t, sequence, 2, length + 1);
  // Exporters leave the type of an empty sequence at its default.
  if (length == 0) return Write(t, {x}, {x.shape()});
  sequence.shapes.insert(sequence.shapes.begin() + at, x.shape());
  Write(t, {sequence.Between(0, at), x, sequence.Between(at, length)}, sequence.shapes);
}

void SequenceErase(Translation& t) {
  Sequence sequence = Read(t);
  const std::int64_t length = sequence.Length();
  const std::int64_t at = PositionIn(t, sequence, 1, length);
  sequence.shapes.erase(sequence.shapes.begin() + at);
  Write(t, {sequence.Between(0, at), sequence.Between(at + 1, length)}, sequence.shapes);
}

void SplitToSequence(Translation& t) {
  const Value x = t.Input(0);
  const int axis = x.Axis(t.Int("axis", 0));
  const Value split = t.OptionalInput(1);
  std::vector<Value> runs;
  std::vector<Shape> shapes;
  if (split && split.rank() > 0) {
    CheckLength(split.count());
    runs = Split(x, axis, split.Ints());
    for (const Value part : runs) shapes.push_back(part.shape());
    return Write(t, runs, shapes);
  }

  const std::int64_t size = split ? split.Int() : 1;
  Require(size > 0, "Parts of {} cannot be split off", size);
  const std::int64_t whole = x.dim(axis) / size;
  CheckLength(whole);
  Shape part = x.shape();
  part[axis] = size;
  Shape stacked = part;
  stacked.insert(stacked.begin() + axis, whole);
  runs.push_back(MoveAxis(Reshape(Slice(x, axis, 0, whole * size), stacked), axis, 0));
  if (!split && !t.Flag("keepdims", true)) part.erase(part.begin() + axis);
  shapes.assign(whole, part);
  if (whole * size < x.dim(axis)) {
    runs.push_back(Slice(x, axis, whole * size, x.dim(axis)));
    shapes.push_back(runs.back().shape());
  }
  Write(t, runs, shapes);
}

void ConcatFromSequence(Translation& t) {
  const Sequence sequence = Read(t);
  const std::int64_t length = sequence.Length();
  const auto tensor = [&](std::int64_t at) {
    const Value x = Reshape(sequence.Between(at, at + 1), sequence.shapes[at]);
    return t.Flag("new_axis") ? Unsqueeze(x, {t.Int("axis")}) : x;
  };
  if (length == 0 || std::ranges::count(sequence.shapes, sequence.shapes[0]) < length) {
    std::vector<Value> parts(length);
    for (std::int64_t at = 0; at < length; ++at) parts[at] = tensor(at);
    return t.SetOutput(Concat(parts, t.Int("axis")));
  }

  // Tensors of one shape take one copy between them.
  const Value first = tensor(0);
  const int axis = first.Axis(t.Int("axis"));
  Shape stacked = first.shape();
  stacked.insert(stacked.begin(), length);
  Shape joined = first.shape();
  joined[axis] = CheckedMul(joined[axis], length);
  t.SetOutput(Reshape(MoveAxis(Reshape(sequence.elements, stacked), 0, axis), joined));
}

const TranslatorTable kTable(Dialect::kOnnx, {{"ConcatFromSequence", ConcatFromSequence},
                                              {"SequenceAt", SequenceAt},
                                              {"SequenceConstruct", SequenceConstruct},
                                              {"SequenceEmpty", SequenceEmpty},
                                              {"SequenceErase", SequenceErase},
                                              {"SequenceInsert", SequenceInsert},
                                              {"SequenceLength", SequenceLength},
                                              {"SplitToSequence", SplitToSequence}});

}  // namespace
}  // namespace tonnage::onnx
