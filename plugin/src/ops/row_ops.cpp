// Softmax and the norms: ops that fold a row, then go over it again.

#include <bit>

#include "graph/ops.hpp"
#include "lowering/epilogue.hpp"
#include "ops/work.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

/// The elements of a row that one work-item of a GPU keeps in its registers.
constexpr std::int64_t kMostHeld = 32;

/// How rows are shared out: see rows.cl.
struct RowSharing {
  RowSharing(const Lowering& lowering, std::string_view kernel, const Tensor& in, const Tensor& out)
      : length(in.shape.back()), rows(in.Count() / length), width(lowering.VectorWidth({in, out})) {
    if (in.type == ElementType::f64) throw Unsupported("it runs in f32 or f16, not f64");
    if (!lowering.GpuShaped()) return;
    const int limit = lowering.device().max_work_group_size;
    const bool is_long = length > 32 * kMostHeld;
    group = std::bit_floor<std::uint64_t>(lowering.Tuned(
        std::string(kernel) + ".group", std::min(is_long ? 256 : 128, limit), 1, limit));
    // A short row takes fewer work-items, unless that would make a kernel for each length.
    const std::uint64_t vectors = lowering.options().dynamic ? 32 : CeilDiv(length, 2 * width);
    lanes =
        is_long ? group : std::min<std::int64_t>({32, group, std::int64_t(std::bit_ceil(vectors))});
  }

  /// Adds the arguments `rows` and `length` too.
  void AddTo(KernelCall& call) const {
    call.Include("math.cl")
        .Include("rows.cl")
        .Define("WIDTH", width)
        .Define("GROUP", group)
        .Define("LANES", lanes)
        .Long(rows)
        .Int(length)
        .Groups({CeilDiv(rows * lanes, group), 1, 1}, {group, 1, 1});
  }

  std::int64_t length, rows;
  int width;
  std::int64_t group = 1;
  std::int64_t lanes = 1;
};

void LowerSoftmax(Lowering& lowering, const graph::ops::Softmax& op) {
  const Tensor& view = lowering.View(0);
  const Axes order = OrderWithLast(view.Rank(), op.axis);
  const Tensor in = lowering.Dense(view.Permuted(order), view.type);
  const Tensor out = lowering.Allocate(lowering.StorageType(in), in.shape);
  KernelCall call("softmax.cl", "softmax");
  call.Define("LOGARITHM", op.log).Buffer("in", in).Buffer("out", out);
  RowSharing(lowering, "softmax", in, out).AddTo(call);
  lowering.Launch(call);
  lowering.AllowInPlace(out, in);
  lowering.SetOutput(0, out.Permuted(Inverse(order)));
}

void LowerNormalize(Lowering& lowering, const graph::ops::Normalize& op) {
  const Tensor& view = lowering.View(0);
  const std::int64_t length = ElementCount({view.shape.begin() + op.first_axis, view.shape.end()});
  const Shape matrix = {view.Count() / length, length};
  const Tensor in = lowering.AlignedRows(lowering.Reshaped(view, matrix), view.type, 1);
  const Tensor out = lowering.Allocate(lowering.StorageType(in), matrix);
  const Epilogue epilogue = EpilogueOf(lowering, out);

  const RowSharing sharing(lowering, "normalize", in, out);
  KernelCall call("normalize.cl", "normalize_rows");
  if (lowering.GpuShaped() && length <= sharing.lanes * kMostHeld) {
    const std::int64_t held =
        lowering.options().dynamic ? kMostHeld : CeilDiv(length, sharing.lanes);
    call = KernelCall("normalize_held.cl", "normalize_held");
    call.Define("HELD", CeilDiv(held, sharing.width));
  }
  call.Define("CENTRE", op.centre).Buffer("in", in).Long(in.strides[0]).Buffer("out", out);
  sharing.AddTo(call);
  epilogue.AddTo(call.Float(op.epsilon), out, Epilogue::kWidestReal);
  const NormalizeWork work = {in, out, op, epilogue};
  lowering.Launch(call.Label("normalize"), &work);
  lowering.AllowInPlace(out, in);
  lowering.SetOutput(0, lowering.Reshaped(out, lowering.OutputType().shape));
}

const Lowers<graph::ops::Softmax> kSoftmax(LowerSoftmax);
const Lowers<graph::ops::Normalize> kNormalize(LowerNormalize);

}  // namespace
}  // namespace tonnage::plugin
