// A recipe is evaluated a box at a time: each op asks its inputs for the boxes that it reads, and
// those that only rearrange elements pass on a strided view without copying.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "graph/host/box.hpp"
#include "graph/host/elements.hpp"
#include "graph/host/recipe.hpp"

namespace tonnage::graph::host {
namespace {

using Recipe = Constant::Recipe;

// In elements: small enough to stay in the cache from one op to the next.
constexpr std::int64_t kBoxSize = 1 << 18;

// Whether to halve a box rather than compute `cover` of an input for it.
bool IsWasteful(const Box& cover, const Box& box) {
  const std::int64_t count = cover.Count();
  return box.Count() > 1 && (count > 4 * kBoxSize || count > 16 * box.Count() + 4096);
}

// NOLINTNEXTLINE(modernize-avoid-c-arrays): unlike a vector, it is not zeroed first.
using Buffer = std::shared_ptr<std::byte[]>;

// The elements of a box, of which `data` is the first.
struct View {
  const std::byte* data = nullptr;
  Dims strides{};
  Buffer buffer;
};

// Runs of input and of output axes that a reshape maps onto each other.
struct AxisGroup {
  int in_begin, in_end, out_begin, out_end;
};

std::vector<AxisGroup> GroupAxes(const Shape& in, const Shape& out) {
  std::vector<AxisGroup> groups;
  for (int i = 0, o = 0; i < in.size() || o < out.size();) {
    AxisGroup group{i, i, o, o};
    std::int64_t in_count = 1;
    std::int64_t out_count = 1;
    do {
      if (i < in.size() && in_count <= out_count) {
        in_count *= in[i++];
      } else {
        out_count *= out[o++];
      }
    } while (in_count != out_count);
    group.in_end = i;
    group.out_end = o;
    groups.push_back(group);
  }
  return groups;
}

int LongestAxis(const Box& box, int begin, int end) {
  return std::max_element(box.extent.begin() + begin, box.extent.begin() + end) -
         box.extent.begin();
}

// A byte at a time, in a loop that the compiler can vectorise.
void UnpackNibbles(const std::byte* bytes, std::int64_t first, std::int64_t count, int sign_bit,
                   std::byte* out) {
  const auto widened = [sign_bit](std::byte bits) {
    return static_cast<std::byte>(((static_cast<int>(bits) & 15) ^ sign_bit) - sign_bit);
  };
  bytes += first / 2;
  if (first % 2 && count > 0) {
    *out++ = widened(*bytes++ >> 4);
    --count;
  }
  for (std::int64_t i = 0; i < count / 2; ++i) {
    const std::byte pair = bytes[i];
    out[2 * i] = widened(pair);
    out[2 * i + 1] = widened(pair >> 4);
  }
  if (count % 2) out[count - 1] = widened(bytes[count / 2]);
}

class Evaluator {
 public:
  View Evaluate(const Recipe& recipe, const Box& box) {
    if (recipe.generator) return Generate(recipe, box);
    if (!recipe.op) return Stored(recipe, box);
    const Op& op = *recipe.op;
    if (const auto* each = op.As<ops::Elementwise>()) return Elementwise(*each, recipe, box);
    if (const auto* transpose = op.As<ops::Transpose>()) return Transpose(*transpose, recipe, box);
    if (const auto* slice = op.As<ops::Slice>()) return Slice(*slice, recipe, box);
    if (const auto* concat = op.As<ops::Concat>()) return Concat(concat->axis, recipe, box);
    if (const auto* pad = op.As<ops::Pad>()) return Pad(*pad, recipe, box);
    if (const auto* gather = op.As<ops::Gather>()) return Gather(gather->axis, recipe, box);
    if (op.As<ops::Expand>()) return Broadcast(*recipe.inputs[0], box);
    return Reshape(recipe, box);
  }

 private:
  static std::int64_t SizeOf(const Recipe& recipe) { return ElementSize(recipe.type.type); }

  // Large buffers are used again, since fresh pages cost more than the arithmetic on them.
  View Allocate(const Box& box, std::int64_t size) {
    const std::int64_t bytes = box.Count() * size;
    auto spare = std::ranges::find_if(pool_, [&](const auto& entry) {
      return entry.first >= bytes && entry.second.use_count() == 1;
    });
    Buffer buffer = spare != pool_.end() ? spare->second : Buffer(new std::byte[bytes]);
    if (spare == pool_.end() && bytes > 4096 && pool_.size() < 8) pool_.emplace_back(bytes, buffer);
    return {buffer.get(), box.DenseStrides(size), buffer};
  }

  View Dense(View view, const Box& box, std::int64_t size) {
    const Dims strides = box.DenseStrides(size);
    bool is_dense = reinterpret_cast<std::uintptr_t>(view.data) % size == 0;
    for (int axis = 0; axis < box.rank; ++axis) {
      is_dense = is_dense && (box.extent[axis] == 1 || view.strides[axis] == strides[axis]);
    }
    if (is_dense) return {view.data, strides, std::move(view.buffer)};
    View dense = Allocate(box, size);
    CopyStrided(box, size, view.data, view.strides, dense.buffer.get(), strides);
    return dense;
  }

  // Copies `part` of a box to its place in `target`, which holds the whole box.
  static void Place(const View& source, const Box& part, std::int64_t size, const Box& box,
                    const View& target) {
    const auto offset = OffsetOf(part.start, target.strides) - OffsetOf(box.start, target.strides);
    CopyStrided(part, size, source.data, source.strides, target.buffer.get() + offset,
                target.strides);
  }

  View InHalves(const Recipe& recipe, const Box& box, int axis) {
    if (box.extent[axis] == 1) axis = LongestAxis(box, 0, box.rank);
    View result = Allocate(box, SizeOf(recipe));
    Box half = box;
    half.extent[axis] /= 2;
    Place(Evaluate(recipe, half), half, SizeOf(recipe), box, result);
    half.start[axis] += half.extent[axis];
    half.extent[axis] = box.extent[axis] - half.extent[axis];
    Place(Evaluate(recipe, half), half, SizeOf(recipe), box, result);
    return result;
  }

  View Stored(const Recipe& recipe, const Box& box) {
    if (BitWidth(recipe.type.type) != 4) {
      const Dims strides = Box::Whole(recipe.type.shape).DenseStrides(SizeOf(recipe));
      return {recipe.data + OffsetOf(box.start, strides), strides};
    }
    View result = Allocate(box, 1);
    std::byte* out = result.buffer.get();
    const std::int64_t length = box.rank ? box.extent[box.rank - 1] : 1;
    const int sign_bit = IsSigned(recipe.type.type) ? 8 : 0;
    ForEachRow(recipe.type.shape, box, [&](std::int64_t first) {
      UnpackNibbles(recipe.data, first, length, sign_bit, out);
      out += length;
    });
    return result;
  }

  View Generate(const Recipe& recipe, const Box& box) {
    View result = Allocate(box, SizeOf(recipe));
    std::byte* out = result.buffer.get();
    std::vector<double> row(box.rank ? box.extent[box.rank - 1] : 1);
    ForEachRow(recipe.type.shape, box, [&](std::int64_t first) {
      recipe.generator(first, row);
      ConvertElements(ElementType::f64, row.data(), recipe.type.type, out, row.size());
      out += row.size() * SizeOf(recipe);
    });
    return result;
  }

  View Broadcast(const Recipe& input, const Box& box) {
    Box part = Box::Whole(input.type.shape);
    const int skipped = box.rank - part.rank;
    for (int axis = 0; axis < part.rank; ++axis) {
      if (part.extent[axis] == 1) continue;
      part.start[axis] = box.start[skipped + axis];
      part.extent[axis] = box.extent[skipped + axis];
    }
    View view = Evaluate(input, part);
    Dims strides{};
    for (int axis = 0; axis < part.rank; ++axis) {
      if (part.extent[axis] != 1) strides[skipped + axis] = view.strides[axis];
    }
    view.strides = strides;
    return view;
  }

  View Elementwise(const ops::Elementwise& op, const Recipe& recipe, const Box& box) {
    std::array<View, 3> views;
    std::array<const std::byte*, 3> operands{};
    for (std::size_t i = 0; i < recipe.inputs.size(); ++i) {
      views[i] = Dense(Broadcast(*recipe.inputs[i], box), box, SizeOf(*recipe.inputs[i]));
      operands[i] = views[i].data;
    }
    const ElementType from = recipe.inputs.back()->type.type;
    View result = Allocate(box, SizeOf(recipe));
    if (op.function == ops::Function::kConvert) {
      ConvertElements(from, operands[0], op.to, result.buffer.get(), box.Count());
    } else {
      ApplyFunction(op.function, from, std::span(operands).first(recipe.inputs.size()),
                    recipe.type.type, result.buffer.get(), box.Count());
    }
    return result;
  }

  View Transpose(const ops::Transpose& op, const Recipe& recipe, const Box& box) {
    Box source{box.rank};
    for (int axis = 0; axis < box.rank; ++axis) {
      source.start[op.order[axis]] = box.start[axis];
      source.extent[op.order[axis]] = box.extent[axis];
    }
    View view = Evaluate(*recipe.inputs[0], source);
    const Dims strides = view.strides;
    for (int axis = 0; axis < box.rank; ++axis) view.strides[axis] = strides[op.order[axis]];
    return view;
  }

  View Slice(const ops::Slice& op, const Recipe& recipe, const Box& box) {
    Box cover{box.rank};
    int sparsest = 0;
    for (int axis = 0; axis < box.rank; ++axis) {
      const std::int64_t first = op.starts[axis] + box.start[axis] * op.steps[axis];
      const std::int64_t span = (box.extent[axis] - 1) * op.steps[axis];
      cover.start[axis] = std::min(first, first + span);
      cover.extent[axis] = std::abs(span) + 1;
      if (cover.extent[axis] > box.extent[axis]) sparsest = axis;
    }
    if (IsWasteful(cover, box)) return InHalves(recipe, box, sparsest);
    View view = Evaluate(*recipe.inputs[0], cover);
    for (int axis = 0; axis < box.rank; ++axis) {
      if (box.extent[axis] == 1) continue;
      if (op.steps[axis] < 0) view.data += (cover.extent[axis] - 1) * view.strides[axis];
      view.strides[axis] *= op.steps[axis];
    }
    return view;
  }

  View Concat(int axis, const Recipe& recipe, const Box& box) {
    View result = Allocate(box, SizeOf(recipe));
    std::int64_t end = 0;
    for (const auto& input : recipe.inputs) {
      const std::int64_t begin = end;
      end += input->type.shape[axis];
      Box part = box;
      part.start[axis] = std::max(begin, box.start[axis]);
      part.extent[axis] = std::min(end, box.start[axis] + box.extent[axis]) - part.start[axis];
      if (part.extent[axis] <= 0) continue;
      Box source = part;
      source.start[axis] -= begin;
      Place(Evaluate(*input, source), part, SizeOf(recipe), box, result);
    }
    return result;
  }

  View Pad(const ops::Pad& op, const Recipe& recipe, const Box& box) {
    const Recipe& input = *recipe.inputs[0];
    View fill = Evaluate(*recipe.inputs[1], Box::Whole(recipe.inputs[1]->type.shape));
    fill.strides = {};
    Box part = box;
    Box source = box;
    for (int axis = 0; axis < box.rank; ++axis) {
      const std::int64_t end =
          std::min(box.start[axis] + box.extent[axis], op.before[axis] + input.type.shape[axis]);
      part.start[axis] = std::max(box.start[axis], op.before[axis]);
      source.start[axis] = part.start[axis] - op.before[axis];
      source.extent[axis] = part.extent[axis] = end - part.start[axis];
      if (part.extent[axis] <= 0) return fill;
    }
    if (part.extent == box.extent) return Evaluate(input, source);
    View result = Allocate(box, SizeOf(recipe));
    Place(fill, box, SizeOf(recipe), box, result);
    Place(Evaluate(input, source), part, SizeOf(recipe), box, result);
    return result;
  }

  // The indices that a box of a Gather reads: counted from the front, or -1 if out of range.
  std::vector<std::int64_t> GatherIndices(int axis, const Recipe& recipe, const Box& box) {
    const Recipe& table = *recipe.inputs[1];
    Box part{table.type.Rank()};
    std::copy_n(box.start.begin() + axis, part.rank, part.start.begin());
    std::copy_n(box.extent.begin() + axis, part.rank, part.extent.begin());
    const View view = Dense(Evaluate(table, part), part, SizeOf(table));
    std::vector<std::int64_t> indices(part.Count());
    ConvertElements(table.type.type, view.data, ElementType::i64, indices.data(), indices.size());
    const std::int64_t extent = recipe.inputs[0]->type.shape[axis];
    for (auto& index : indices) {
      index = index < -extent || index >= extent ? -1 : (index + extent) % extent;
    }
    return indices;
  }

  View Gather(int axis, const Recipe& recipe, const Box& box) {
    const auto indices = GatherIndices(axis, recipe, box);
    const std::int64_t highest = std::ranges::max(indices);
    static constexpr std::int64_t kZero = 0;
    if (highest < 0) return {reinterpret_cast<const std::byte*>(&kZero)};
    std::int64_t lowest = highest;
    for (const auto index : indices) lowest = index < 0 ? lowest : std::min(lowest, index);

    const int after = axis + recipe.inputs[1]->type.Rank();
    Box cover{recipe.inputs[0]->type.Rank(), box.start, box.extent};
    cover.start[axis] = lowest;
    cover.extent[axis] = highest - lowest + 1;
    for (int i = axis + 1; i < kMaxRank; ++i) {
      cover.start[i] = i < cover.rank ? box.start[after + i - axis - 1] : 0;
      cover.extent[i] = i < cover.rank ? box.extent[after + i - axis - 1] : 0;
    }
    if (indices.size() > 1 && IsWasteful(cover, box)) {
      return InHalves(recipe, box, LongestAxis(box, axis, after));
    }
    const View data = Dense(Evaluate(*recipe.inputs[0], cover), cover, SizeOf(recipe));
    View result = Allocate(box, SizeOf(recipe));
    std::byte* out = result.buffer.get();
    const std::int64_t run = data.strides[axis];
    const std::int64_t total = cover.Count() * SizeOf(recipe);
    for (std::int64_t outer = 0; outer < total; outer += cover.extent[axis] * run) {
      for (const auto index : indices) {
        out = index < 0 ? std::fill_n(out, run, std::byte{0})
                        : std::copy_n(data.data + outer + (index - lowest) * run, run, out);
      }
    }
    return result;
  }

  // Within each group of axes, the cover is the shortest run of positions that is also a box.
  View Reshape(const Recipe& recipe, const Box& box) {
    const Shape& in = recipe.inputs[0]->type.shape;
    const Shape& out = recipe.type.shape;
    const auto groups = GroupAxes(in, out);
    Box cover = Box::Whole(in);
    std::vector<std::int64_t> skipped;
    int sparsest = 0;
    for (const auto& group : groups) {
      std::int64_t first = 0;
      std::int64_t last = 0;
      std::int64_t wanted = 1;
      std::int64_t stride = 1;
      int outermost = 0;
      for (int axis = group.out_end - 1; axis >= group.out_begin; stride *= out[axis--]) {
        first += box.start[axis] * stride;
        last += (box.start[axis] + box.extent[axis] - 1) * stride;
        wanted *= box.extent[axis];
        if (box.extent[axis] > 1) outermost = axis;
      }
      for (int axis = group.in_begin; axis < group.in_end; ++axis) {
        stride /= in[axis];
        cover.start[axis] = first / stride;
        cover.extent[axis] = last / stride - first / stride + 1;
        first %= stride;
        last %= stride;
        if (cover.extent[axis] == 1) continue;
        if (cover.extent[axis] * stride > 2 * wanted) sparsest = outermost;
        break;
      }
      skipped.push_back(first);
    }
    if (IsWasteful(cover, box)) return InHalves(recipe, box, sparsest);

    View view = Evaluate(*recipe.inputs[0], cover);
    if (!CanMerge(groups, cover, view.strides)) view = Dense(view, cover, SizeOf(recipe));
    Dims strides{};
    for (std::size_t i = 0; i < groups.size(); ++i) {
      const AxisGroup& group = groups[i];
      std::int64_t stride = group.in_end > group.in_begin ? view.strides[group.in_end - 1] : 0;
      view.data += skipped[i] * stride;
      for (int axis = group.out_end - 1; axis >= group.out_begin; stride *= out[axis--]) {
        strides[axis] = stride;
      }
    }
    view.strides = strides;
    return view;
  }

  static bool CanMerge(const std::vector<AxisGroup>& groups, const Box& box, const Dims& strides) {
    for (const auto& group : groups) {
      for (int axis = group.in_begin + 1; axis < group.in_end; ++axis) {
        if (strides[axis - 1] != strides[axis] * box.extent[axis]) return false;
      }
    }
    return true;
  }

  std::vector<std::pair<std::int64_t, Buffer>> pool_;
};

}  // namespace

void Evaluate(const Recipe& recipe, std::int64_t first, std::int64_t end, std::byte* out) {
  const std::int64_t size = ElementSize(recipe.type.type);
  Evaluator evaluator;
  ForEachBox(recipe.type.shape, first, end, kBoxSize, [&](const Box& box) {
    const View view = evaluator.Evaluate(recipe, box);
    CopyStrided(box, size, view.data, view.strides, out, box.DenseStrides(size));
    out += box.Count() * size;
  });
}

}  // namespace tonnage::graph::host
