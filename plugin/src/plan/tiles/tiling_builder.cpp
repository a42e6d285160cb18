#include "plan/tiles/tiling_builder.hpp"

#include <climits>

#include "plan/tiles/statistics.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin::tiles {
namespace {

/// Sees a stored value as its tracks, with what lies outside, between and within them.
Pass::Transfer TransferOf(const WholeGraph& whole, ValueId value, int tensor,
                          const std::vector<Division>& divisions) {
  const Axes order = StoredOrder(whole, value);
  const Shape shape = Permute(whole.TypeOf(value).shape, order);
  std::map<std::int64_t, std::size_t, std::greater<>> by_stride;
  for (std::size_t i = 0; i < divisions.size(); ++i) {
    std::optional<Track> track = divisions[i].axis->course->tracks[value];
    if (!track) continue;
    track->axis = Inverse(order)[track->axis];
    by_stride[StrideOf(*track, shape)] = i;
  }
  Pass::Transfer transfer = {tensor, {}, Axes(divisions.size(), -1)};
  std::int64_t rest = ElementCount(shape);
  for (const auto& [stride, i] : by_stride) {
    const std::int64_t extent = divisions[i].axis->course->tracks[value]->extent;
    transfer.view.push_back(rest / extent / stride);
    transfer.view_axes[i] = static_cast<int>(transfer.view.size());
    transfer.view.push_back(extent);
    rest = stride;
  }
  transfer.view.push_back(rest);
  return transfer;
}

/// For each part of the statistics that a node gathers, the fraction of its input that went in.
std::vector<double> SharesOf(const Region& region, const Node& node,
                             const std::vector<Division>& divisions) {
  std::vector<double> shares = {1};
  for (const Division& division : divisions) {
    if (!IsGathered(region, *division.axis, node.outputs[0])) continue;
    const auto extent = static_cast<double>(division.axis->course->tracks[node.inputs[0]]->extent);
    std::vector<double> finer;
    for (const double share : shares) {
      for (const Pass::Strip& strip : division.strips.strips) {
        const Interval owned = division.variants[strip.variant].owned.at(node.inputs[0]);
        finer.insert(finer.end(), strip.count, share * static_cast<double>(owned.size()) / extent);
      }
    }
    shares = std::move(finer);
  }
  return shares;
}

}  // namespace

int TilingBuilder::TensorOf(const WholeGraph& whole, ValueId value) {
  const auto [entry, is_new] = tensors_.try_emplace(value, tiling_.tensors.size());
  if (!is_new) return entry->second;
  TiledTensor& tensor = tiling_.tensors.emplace_back(TiledTensor{.type = whole.TypeOf(value)});
  const std::optional<int> input = whole.InputPort(value), output = whole.OutputPort(value);
  if (input || output) {
    tensor.kind = input ? TiledTensor::Kind::kInput : TiledTensor::Kind::kOutput;
    tensor.port = input.value_or(output.value_or(0));
    if (tiling_.repeats > 1) tensor.type.shape.front() = tiling_.repeats;
  }
  tensor.first_pass = INT_MAX;
  return entry->second;
}

Pass::Transfer TilingBuilder::PartsOf(const Region& region, ValueId sink,
                                      const std::vector<Division>& divisions) {
  Pass::Transfer parts =
      TransferOf(*region.whole, sink, static_cast<int>(tiling_.tensors.size()), divisions);
  for (std::size_t i = divisions.size(); i-- > 0;) {
    if (!IsGathered(region, *divisions[i].axis, sink)) continue;
    for (int& axis : parts.view_axes) axis += axis >= 0 ? 1 : 0;
    parts.view_axes[i] = 0;
    parts.view.insert(parts.view.begin(), divisions[i].strips.Count());
  }
  tiling_.tensors.push_back(
      {.type = {PartType(region.whole->TypeOf(sink).type), parts.view}, .first_pass = INT_MAX});
  return parts;
}

void TilingBuilder::Append(Pass pass) {
  const int index = static_cast<int>(tiling_.passes.size());
  for (const auto* transfers : {&pass.inputs, &pass.outputs}) {
    for (const Pass::Transfer& transfer : *transfers) {
      TiledTensor& tensor = tiling_.tensors[transfer.tensor];
      tensor.first_pass = std::min(tensor.first_pass, index);
      tensor.last_pass = index;
    }
  }
  tiling_.passes.push_back(std::move(pass));
}

void TilingBuilder::Add(const Region& region, const std::vector<Division>& divisions) {
  const WholeGraph& whole = *region.whole;
  Pass pass = {.stages = compiler_.All(region, divisions, tiling_.buffers)};
  for (const Division& division : divisions) pass.axes.push_back(division.strips);
  for (const ValueId source : region.sources)
    pass.inputs.push_back(TransferOf(whole, source, TensorOf(whole, source), divisions));

  std::map<const Node*, Pass> merges;
  for (const ValueId sink : region.sinks) {
    const auto gathers = [&](const Division& each) { return IsGathered(region, *each.axis, sink); };
    if (std::ranges::none_of(divisions, gathers)) {
      pass.outputs.push_back(TransferOf(whole, sink, TensorOf(whole, sink), divisions));
      continue;
    }
    const Pass::Transfer& parts = pass.outputs.emplace_back(PartsOf(region, sink, divisions));
    Pass& merge = merges[whole.index().Producer(sink)];
    merge.inputs.push_back({parts.tensor, parts.view});
    merge.outputs.push_back(TransferOf(whole, sink, TensorOf(whole, sink), {}));
  }
  Append(std::move(pass));
  for (auto& [node, merge] : merges) {
    merge.stages = {
        compiler_.Merge(whole, *node, SharesOf(region, *node, divisions), tiling_.buffers)};
    Append(std::move(merge));
  }
}

}  // namespace tonnage::plugin::tiles
