#include "plan/tiles/course.hpp"

#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "graph/ops/sampling.hpp"
#include "plan/tiles/statistics.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin::tiles {
namespace {

namespace ops = graph::ops;
using graph::AxisRule;
using Role = Link::Role;

/// The track of the same elements in another shape. If they are spread over several axes there, it
/// is the outermost of those, whose positions are coarser.
std::optional<Track> Reshaped(const Track& track, const Shape& from, const Shape& to) {
  const std::int64_t stride = StrideOf(track, from);
  const std::int64_t whole = stride * track.extent;
  const Shape strides = DenseStrides(to);
  for (int axis = 0; axis < std::ssize(to); ++axis) {
    if (strides[axis] >= whole) continue;
    if (whole % strides[axis] != 0 || strides[axis] * to[axis] % whole != 0) break;
    if (stride % strides[axis] == 0) return Track{axis, stride / strides[axis], track.extent};
    return Track{axis, 1, whole / strides[axis]};
  }
  return std::nullopt;
}

/// A simple fraction, if that stays within two positions of `stride` over the whole axis. Tiles
/// then keep in step where corners are aligned, or where an odd extent is not quite halved.
double Simplified(double stride, std::int64_t outputs) {
  constexpr int kLargestTerm = 16;
  for (int term = 1; term <= kLargestTerm; ++term) {
    const double simple =
        stride < 1 ? term / std::round(term / stride) : std::round(stride * term) / term;
    if (std::abs(simple - stride) * static_cast<double>(outputs) < 2) return simple;
  }
  return stride;
}

class Follower {
 public:
  explicit Follower(const WholeGraph& whole) : whole_(whole) {
    course_.tracks.resize(whole.graph().values.size());
    course_.links.resize(whole.NodeCount());
  }

  Course Run(const std::vector<ValueId>& seeds, int axis) && {
    const std::int64_t extent = ShapeOf(seeds.front())[axis];
    for (const ValueId seed : seeds) Assign(seed, {axis, 1, extent});
    while (!pending_.empty()) {
      const int position = pending_.extract(pending_.begin()).value();
      Link& link = course_.links[position];
      if (link.role != Role::kBlocks) link = Visit(whole_.NodeAt(position));
    }
    FindScales(extent);
    return std::move(course_);
  }

 private:
  struct End {
    ValueId value;
    int axis;
  };

  const Shape& ShapeOf(ValueId value) const { return whole_.TypeOf(value).shape; }
  const std::optional<Track>& TrackOf(ValueId value) const { return course_.tracks[value]; }

  void Assign(ValueId value, const Track& track) {
    if (std::exchange(course_.tracks[value], track) == track) return;
    const GraphIndex& index = whole_.index();
    if (const Node* producer = index.Producer(value)) pending_.insert(index.PositionOf(producer));
    for (const Node* reader : index.Readers(value)) pending_.insert(index.PositionOf(reader));
  }

  /// A box cannot start in the middle of a byte.
  bool CanBeCut(ValueId value) const {
    const graph::TensorType& type = whole_.TypeOf(value);
    if (!TrackOf(value)) return true;
    return type.Count() > 0 && StrideOf(*TrackOf(value), type.shape) * BitWidth(type.type) % 8 == 0;
  }

  Link Visit(const Node& node) {
    const auto can_be_cut = [&](ValueId value) { return CanBeCut(value); };
    if (!std::ranges::all_of(node.inputs, can_be_cut) ||
        !std::ranges::all_of(node.outputs, can_be_cut)) {
      return {Role::kBlocks};
    }
    if (node.op.As<ops::Reshape>()) return VisitReshape(node.inputs[0], node.outputs[0]);
    for (const ValueId output : node.outputs) {
      if (!TrackOf(output)) continue;
      const int axis = TrackOf(output)->axis;
      std::optional<AxisRule> rule = whole_.RuleOf(node, axis);
      return rule ? Apply(node, axis, std::move(*rule)) : Link{Role::kBlocks};
    }
    const auto input = std::ranges::find_if(
        node.inputs, [&](ValueId value) { return TrackOf(value).has_value(); });
    const int from = TrackOf(*input)->axis;
    const Shape& shape = ShapeOf(node.outputs[0]);
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      std::optional<AxisRule> rule = shape[axis] > 1 ? whole_.RuleOf(node, axis) : std::nullopt;
      if (rule && rule->axes[input - node.inputs.begin()] == from)
        return Apply(node, axis, std::move(*rule));
    }
    return {GathersAlong(node.op, whole_.TypeOf(*input), from) ? Role::kGathers : Role::kBlocks};
  }

  Link Apply(const Node& node, int axis, AxisRule rule) {
    Link link = {Role::kFollows, std::move(rule)};
    std::vector<End> ends;
    for (const ValueId output : node.outputs) ends.push_back({output, axis});
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const End end = {node.inputs[i], link.rule.axes[i]};
      if (end.axis < 0 || ShapeOf(end.value)[end.axis] == 1) {
        if (TrackOf(end.value)) return {Role::kBlocks};
      } else if (whole_.IsTable(end.value)) {
        link.reads_table = link.reads_table || !whole_.IsUniform(end.value, end.axis);
      } else {
        ends.push_back(end);
      }
    }
    return Join(ends, link.rule.footprint != nullptr) ? link : Link{Role::kBlocks};
  }

  /// Gives the ends of a node their tracks, in the finest positions that any has. A window moves
  /// along the axis itself, so that nothing may be merged into it from outside.
  bool Join(const std::vector<End>& ends, bool has_window) {
    std::int64_t inner = 0;
    std::int64_t span = 0;
    for (const auto& [value, axis] : ends) {
      if (!TrackOf(value)) continue;
      const Track& track = *TrackOf(value);
      const std::int64_t own = track.inner * track.extent;
      const std::int64_t expected = has_window ? ShapeOf(value)[axis] : span ? span : own;
      if (track.axis != axis || own != expected) return false;
      span = own;
      inner = std::gcd(inner, track.inner);
    }
    for (const auto& [value, axis] : ends) {
      Assign(value,
             has_window ? Track{axis, 1, ShapeOf(value)[axis]} : Track{axis, inner, span / inner});
    }
    return true;
  }

  Link VisitReshape(ValueId input, ValueId output) {
    for (const auto& [known, other] : {std::pair(input, output), std::pair(output, input)}) {
      if (TrackOf(other)) continue;
      const auto track = Reshaped(*TrackOf(known), ShapeOf(known), ShapeOf(other));
      if (!track) return {Role::kBlocks};
      Assign(other, *track);
    }
    const Track from = *TrackOf(input), to = *TrackOf(output);
    const std::int64_t from_stride = StrideOf(from, ShapeOf(input));
    const std::int64_t to_stride = StrideOf(to, ShapeOf(output));
    if (from_stride * from.extent != to_stride * to.extent) return {Role::kBlocks};

    Link link = {Role::kFollows, {{from.axis}}};
    if (from_stride == to_stride) return link;
    // Both sides can be cut only where both have the start of a position.
    const std::int64_t common = std::lcm(from_stride, to_stride);
    link.rule.stride = static_cast<double>(to_stride) / static_cast<double>(from_stride);
    link.rule.footprint = [inputs = common / from_stride,
                           outputs = common / to_stride](graph::Interval wanted) {
      const std::int64_t begin = wanted.begin / outputs, end = CeilDiv(wanted.end, outputs);
      return graph::Footprint{{begin * outputs, end * outputs}, {begin * inputs, end * inputs}};
    };
    return link;
  }

  void FindScales(std::int64_t seed_extent) {
    std::vector<double>& scales = course_.scales;
    for (const std::optional<Track>& track : course_.tracks)
      scales.push_back(track ? static_cast<double>(track->extent) / seed_extent : 0);
    for (int position = 0; position < whole_.NodeCount(); ++position) {
      const Node& node = whole_.NodeAt(position);
      const Link& link = course_.links[position];
      const auto input =
          std::ranges::find_if(node.inputs, [&](ValueId value) { return scales[value] > 0; });
      if (link.role != Role::kFollows || input == node.inputs.end()) continue;
      double stride = link.rule.stride;
      if (node.op.As<ops::Resize>()) stride = Simplified(stride, TrackOf(node.outputs[0])->extent);
      for (const ValueId output : node.outputs) scales[output] = scales[*input] / stride;
    }
  }

  const WholeGraph& whole_;
  Course course_;
  std::set<int> pending_;  // nodes with a track that has changed
};

}  // namespace

bool HasImageAxes(const graph::Op& op) {
  return op.As<ops::Convolution>() || op.As<ops::TransposedConvolution>() || op.As<ops::Pool>() ||
         op.As<ops::Resize>();
}

Role RoleInImage(const WholeGraph& whole, std::span<const Course> courses, int position) {
  const Node& node = whole.NodeAt(position);
  Role role = Role::kNone;
  for (const Course& course : courses) {
    const auto is_channels = [&](ValueId value) {
      return course.tracks[value] && course.tracks[value]->axis == 1;
    };
    if (HasImageAxes(node.op) && (is_channels(node.inputs[0]) || is_channels(node.outputs[0])))
      continue;
    role = std::max(role, course.links[position].role);
  }
  return role;
}

std::int64_t StrideOf(const Track& track, const Shape& shape) {
  return DenseStrides(shape)[track.axis] * track.inner;
}

Course Follow(const WholeGraph& whole, const std::vector<ValueId>& seeds, int axis) {
  return Follower(whole).Run(seeds, axis);
}

std::vector<Course> FollowImageAxes(const WholeGraph& whole) {
  std::vector<Course> courses;
  const auto take_up = [&](ValueId value, int axis, bool is_of_an_image) {
    const auto holds_it = [&](const Course& course) {
      return course.tracks[value] && course.tracks[value]->axis == axis;
    };
    if (whole.TypeOf(value).shape[axis] <= 1 || std::ranges::any_of(courses, holds_it)) return;
    Course course = Follow(whole, {value}, axis);
    bool has_window = false;
    for (int position = 0; position < whole.NodeCount(); ++position) {
      has_window = has_window || (course.links[position].rule.footprint &&
                                  !whole.NodeAt(position).op.As<ops::Reshape>());
    }
    if (is_of_an_image || has_window) courses.push_back(std::move(course));
  };
  for (const ValueId input : whole.graph().inputs) {
    const int rank = whole.TypeOf(input).Rank();
    for (int axis = 0; axis < rank; ++axis) take_up(input, axis, axis > 0 && rank > 2);
  }
  for (const Node& node : whole.graph().nodes) {
    const ValueId output = node.outputs[0];
    if (whole.IsTable(output) || !HasImageAxes(node.op)) continue;
    for (int axis = 2; axis < whole.TypeOf(output).Rank(); ++axis) take_up(output, axis, true);
  }
  return courses;
}

}  // namespace tonnage::plugin::tiles
