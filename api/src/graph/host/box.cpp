#include "graph/host/box.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

namespace tonnage::graph::host {
namespace {

struct Loop {
  std::int64_t count = 1;
  std::int64_t in_stride = 0;
  std::int64_t out_stride = 0;
};

// Works in strips, so that a transposition uses each cache line while it is still cached.
template <std::size_t kSize>
void CopyPlane(Loop rows, Loop columns, const std::byte* in, std::byte* out) {
  const std::int64_t strip = std::abs(columns.in_stride) >= 256 ? 16 : columns.count;
  for (std::int64_t first = 0; first < columns.count; first += strip) {
    const std::int64_t end = std::min(first + strip, columns.count);
    for (std::int64_t row = 0; row < rows.count; ++row) {
      const std::byte* source = in + row * rows.in_stride;
      std::byte* target = out + row * rows.out_stride;
      for (std::int64_t column = first; column < end; ++column) {
        std::memcpy(target + column * columns.out_stride, source + column * columns.in_stride,
                    kSize);
      }
    }
  }
}

void CopyLoops(std::span<const Loop> loops, std::int64_t size, const std::byte* in,
               std::byte* out) {
  const Loop outer = loops.front();
  const Loop inner = loops.back();
  if (loops.size() > 2) {
    for (std::int64_t i = 0; i < outer.count; ++i) {
      CopyLoops(loops.subspan(1), size, in + i * outer.in_stride, out + i * outer.out_stride);
    }
  } else if (inner.in_stride == size && inner.out_stride == size) {
    for (std::int64_t i = 0; i < outer.count; ++i) {
      std::memcpy(out + i * outer.out_stride, in + i * outer.in_stride, inner.count * size);
    }
  } else {
    const auto copy = size == 1   ? CopyPlane<1>
                      : size == 2 ? CopyPlane<2>
                      : size == 4 ? CopyPlane<4>
                                  : CopyPlane<8>;
    copy(outer, inner, in, out);
  }
}

}  // namespace

Box Box::Whole(const Shape& shape) {
  Box box{static_cast<int>(shape.size())};
  std::ranges::copy(shape, box.extent.begin());
  return box;
}

std::int64_t Box::Count() const {
  return std::accumulate(extent.begin(), extent.begin() + rank, std::int64_t{1},
                         std::multiplies<>());
}

Dims Box::DenseStrides(std::int64_t size) const {
  Dims strides{};
  for (int axis = rank - 1; axis >= 0; --axis) {
    strides[axis] = size;
    size *= extent[axis];
  }
  return strides;
}

std::int64_t OffsetOf(const Dims& position, const Dims& strides) {
  return std::inner_product(position.begin(), position.end(), strides.begin(), std::int64_t{0});
}

void ForEachBox(const Shape& shape, std::int64_t first, std::int64_t end, std::int64_t limit,
                const std::function<void(const Box&)>& visit) {
  const Box whole = Box::Whole(shape);
  const Dims strides = whole.DenseStrides(1);
  while (first < end) {
    const std::int64_t room = std::min(limit, end - first);
    Box box = whole;
    for (int axis = 0; axis < box.rank; ++axis) {
      box.start[axis] = first / strides[axis] % shape[axis];
      box.extent[axis] = 1;
      if (first % strides[axis] == 0 && strides[axis] <= room) {
        box.extent[axis] = std::min(room / strides[axis], shape[axis] - box.start[axis]);
        break;
      }
    }
    visit(box);
    first += box.Count();
  }
}

void ForEachRow(const Shape& shape, const Box& box,
                const std::function<void(std::int64_t)>& visit) {
  const Dims strides = Box::Whole(shape).DenseStrides(1);
  for (Dims position = box.start;;) {
    visit(OffsetOf(position, strides));
    int axis = box.rank - 2;
    for (; axis >= 0 && ++position[axis] == box.start[axis] + box.extent[axis]; --axis) {
      position[axis] = box.start[axis];
    }
    if (axis < 0) return;
  }
}

void CopyStrided(const Box& box, std::int64_t size, const std::byte* in, const Dims& in_strides,
                 std::byte* out, const Dims& out_strides) {
  // Two idle loops come first, so that there is always a plane to copy.
  std::array<Loop, kMaxRank + 2> loops;
  int count = 2;
  for (int axis = 0; axis < box.rank; ++axis) {
    const Loop loop{box.extent[axis], in_strides[axis], out_strides[axis]};
    if (loop.count == 1) continue;
    Loop& previous = loops[count - 1];
    if (previous.in_stride == loop.count * loop.in_stride &&
        previous.out_stride == loop.count * loop.out_stride) {
      previous = {previous.count * loop.count, loop.in_stride, loop.out_stride};
    } else {
      loops[count++] = loop;
    }
  }
  for (int i = 2; i < count - 2; ++i) {
    if (loops[i].in_stride == size) std::swap(loops[i], loops[count - 2]);
  }
  const int first = std::min(2, count - 2);
  CopyLoops(std::span(loops).subspan(first, count - first), size, in, out);
}

}  // namespace tonnage::graph::host
