// Softmax and the norms: ops that fold a row, then go over it again.

#include <bit>

#include "graph/ops.hpp"
#include "lowering/epilogue.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

/// Shares rows out as rows.cl expects, and adds the arguments `rows` and `length`.
void AddRows(KernelCall& call, const Lowering& lowering, const Tensor& in, const Tensor& out) {
  if (in.type == ElementType::f64) throw Unsupported("it runs in f32 or f16, not f64");
  const std::int64_t length = in.shape.back();
  const std::int64_t rows = in.Count() / length;
  const int width = lowering.VectorWidth({in, out});
  std::int64_t group = 1;
  std::int64_t lanes = 1;
  if (lowering.GpuShaped()) {
    const int limit = lowering.device().max_work_group_size;
    const bool is_long = length > 1024 * width;
    group = std::bit_floor<std::uint64_t>(
        lowering.Tuned("rows.group", std::min(is_long ? 256 : 128, limit), 1, limit));
    if (length > 8 || lowering.options().dynamic) lanes = is_long ? group : std::min<std::int64_t>(32, group);
  }
  call.Include("math.cl")
      .Include("rows.cl")
      .Define("WIDTH", width)
      .Define("GROUP", group)
      .Define("LANES", lanes)
      .Long(rows)
      .Int(length)
      .Groups({CeilDiv(rows * lanes, group), 1, 1}, {group, 1, 1});
}

void LowerSoftmax(Lowering& lowering, const graph::ops::Softmax& op) {
  const Tensor& view = lowering.View(0);
  const Axes order = OrderWithLast(view.Rank(), op.axis);
  const Tensor in = lowering.Dense(view.Permuted(order), view.type);
  const Tensor out = lowering.Allocate(lowering.StorageType(in), in.shape);
  KernelCall call("softmax.cl", "softmax");
  AddRows(call.Define("LOGARITHM", op.log).Buffer("in", in).Buffer("out", out), lowering, in, out);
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

  KernelCall call("normalize.cl", "normalize_rows");
  call.Define("CENTRE", op.centre).Buffer("in", in).Long(in.strides[0]).Buffer("out", out);
  AddRows(call, lowering, in, out);
  epilogue.AddTo(call.Float(op.epsilon), out, 16);
  lowering.Launch(call.Label("normalize"));
  lowering.AllowInPlace(out, in);
  lowering.SetOutput(0, lowering.Reshaped(out, lowering.OutputType().shape));
}

const Lowers<graph::ops::Softmax> kSoftmax(LowerSoftmax);
const Lowers<graph::ops::Normalize> kNormalize(LowerNormalize);

}  // namespace
}  // namespace tonnage::plugin
