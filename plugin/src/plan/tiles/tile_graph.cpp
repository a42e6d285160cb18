#include "plan/tiles/tile_graph.hpp"

#include "passes/rewriter.hpp"
#include "plan/tiles/statistics.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin::tiles {
namespace {

namespace ops = graph::ops;
using graph::AxisRule;
using graph::Footprint;
using graph::Op;
using Role = Link::Role;

/// So many positions of a track.
struct Part {
  Track track;
  std::int64_t size = 0;
  int offset_index = 0;  ///< for a table: where the offsets have the first position
};

using Parts = std::vector<Part>;

Shape ShapeWith(Shape shape, const Parts& parts) {
  for (const auto& [track, size, offset_index] : parts)
    shape[track.axis] = shape[track.axis] / track.extent * size;
  return shape;
}

/// An op that treats all positions alike, for an axis of that extent.
Op CutTo(const Op& op, const AxisRule& rule, std::int64_t extent) {
  return rule.cut ? rule.cut(op, {{0, extent}, {0, extent}}) : op;
}

class TileBuilder {
 public:
  TileBuilder(const Region& region, const std::vector<Position>& positions)
      : region_(region), whole_(*region.whole), positions_(positions) {}

  graph::Graph Run() && {
    for (const ValueId source : region_.sources) {
      const Axes order = StoredOrder(whole_, source);
      const auto& [type, shape] = whole_.TypeOf(source);
      const Value stored = builder_.Input({type, Permute(ShapeWith(shape, Held(source)), order)});
      values_[source] = Emit(ops::Transpose{Inverse(order)}, {stored});
    }
    int offsets = 0;
    for (const Position& position : positions_) {
      next_offsets_.push_back(offsets);
      offsets += static_cast<int>(position.stripe->offsets.size());
    }
    if (offsets) offsets_ = builder_.Input({ElementType::i64, {offsets}});

    for (std::size_t i = 0; i < region_.nodes.size(); ++i) AddNode(i);
    std::vector<Value> outputs;
    outputs.reserve(region_.sinks.size());
    for (const ValueId sink : region_.sinks) {
      const Value share = Narrowed(
          sink, [&](std::size_t along) { return positions_[along].stripe->owned.at(sink); });
      outputs.push_back(Emit(ops::Transpose{StoredOrder(whole_, sink)}, {share}));
    }
    return builder_.Finish(outputs);
  }

 private:
  const std::optional<Track>& TrackOf(std::size_t along, ValueId value) const {
    return positions_[along].axis->course->tracks[value];
  }

  Parts Held(ValueId value) const {
    Parts parts;
    for (std::size_t along = 0; along < positions_.size(); ++along) {
      if (const auto& track = TrackOf(along, value))
        parts.push_back({*track, positions_[along].stripe->held.at(value).size()});
    }
    return parts;
  }

  /// Folds nothing, so that every tile has the weights of the whole.
  std::vector<Value> Add(const Op& op, const std::vector<Value>& inputs) {
    if (!std::ranges::all_of(inputs, [](Value input) { return input.info().constant.has_value(); }))
      return builder_.Add(op, inputs);
    graph::Graph alone = {.nodes = {{op, {}, {}, layer_}}};
    graph::TensorTypes types;
    for (const Value input : inputs) {
      alone.nodes[0].inputs.push_back(static_cast<ValueId>(alone.values.size()));
      alone.values.push_back(input.info());
      types.push_back(input.info().type);
    }
    for (graph::TensorType& type : op.Infer(types)) {
      alone.outputs.push_back(static_cast<ValueId>(alone.values.size()));
      alone.values.push_back({std::move(type)});
    }
    alone.nodes[0].outputs = alone.outputs;
    return builder_.Replay(alone);
  }

  Value Sliced(Value x, int axis, std::int64_t start, std::int64_t size) {
    ops::Slice slice = {Shape(x.rank(), 0), Shape(x.rank(), 1), x.shape()};
    slice.starts[axis] = start;
    slice.shape[axis] = size;
    return Add(slice, {x})[0];
  }

  /// Has `take` cut `x`, which holds `parts`, along an axis that is just the track of one of them.
  template <class Take>
  Value AlongPart(Value x, const Parts& parts, const Part& part, const Take& take) {
    const int axis = part.track.axis;
    if (x.dim(axis) == part.size) return take(x, axis);
    std::int64_t inner = part.track.inner;
    for (const Part& other : parts) {
      if (other.track.axis == axis && other.track.inner < part.track.inner)
        inner = inner / other.track.extent * other.size;
    }
    Shape merged = x.shape();
    Shape split = merged;
    split[axis] = inner;
    split.insert(split.begin() + axis, {merged[axis] / part.size / inner, part.size});
    const Value taken = take(Add(ops::Reshape{split}, {x})[0], axis + 1);
    merged[axis] = merged[axis] / part.size * taken.dim(axis + 1);
    return Add(ops::Reshape{merged}, {taken})[0];
  }

  /// What the tile holds of a value, less what `wanted(along)` leaves out.
  template <class Wanted>
  Value Narrowed(ValueId value, const Wanted& wanted) {
    Value x = values_.at(value);
    Parts parts = Held(value);
    auto part = parts.begin();
    for (std::size_t along = 0; along < positions_.size(); ++along) {
      if (!TrackOf(along, value)) continue;
      const Interval held = positions_[along].stripe->held.at(value);
      const Interval kept = wanted(along);
      if (kept != held) {
        x = AlongPart(x, parts, *part, [&](Value view, int axis) {
          return Sliced(view, axis, kept.begin - held.begin, kept.size());
        });
      }
      (part++)->size = kept.size();
    }
    return x;
  }

  /// Cuts the ops that make a table for as far back as they allow, and the table from there on.
  Value Table(ValueId table, const Parts& parts) {
    Shape key = {table};
    for (const auto& [track, size, offset_index] : parts)
      key.insert(key.end(), {track.axis, track.inner, track.extent, size, offset_index});
    if (const auto known = tables_.find(key); known != tables_.end()) return known->second;
    Value made = Remade(table, parts);
    if (!made) made = LookedUp(table, parts);
    return tables_[key] = made;
  }

  Value Remade(ValueId table, const Parts& parts) {
    const graph::ValueInfo& info = whole_.index().Info(table);
    if (info.constant)
      return parts.empty() ? builder_.Const(*info.constant, info.varying) : Value();
    const Node& node = *whole_.index().Producer(table);
    Op op = node.op;
    std::vector<Parts> of_inputs(node.inputs.size());
    for (const Part& part : parts) {
      const std::optional<AxisRule> rule = whole_.RuleOf(node, part.track.axis);
      if (!rule || rule->footprint) return {};
      op = CutTo(op, *rule, ShapeWith(info.type.shape, parts)[part.track.axis]);
      for (std::size_t i = 0; i < node.inputs.size(); ++i)
        AddPart(of_inputs[i], node.inputs[i], rule->axes[i], part);
    }
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      inputs.push_back(Table(node.inputs[i], of_inputs[i]));
    SetLayer(node);
    return Add(op, inputs)[std::ranges::find(node.outputs, table) - node.outputs.begin()];
  }

  void AddPart(Parts& parts, ValueId table, int axis, Part part) const {
    if (axis < 0 || whole_.TypeOf(table).shape[axis] == 1) return;
    part.track.axis = axis;
    parts.push_back(part);
  }

  Value LookedUp(ValueId table, const Parts& wanted) {
    Value x = Table(table, {});
    Parts parts = wanted;
    for (Part& part : parts) part.size = part.track.extent;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Part& part = wanted[i];
      x = AlongPart(x, parts, parts[i], [&](Value view, int axis) {
        if (whole_.IsUniform(table, part.track.axis)) return Sliced(view, axis, 0, part.size);
        const Value first = Sliced(offsets_, 0, part.offset_index, 1);
        return Gather(view, Add(ops::Iota{part.size}, {})[0] + first, axis);
      });
      parts[i].size = part.size;
    }
    return x;
  }

  void SetLayer(const Node& node) { builder_.SetLayer(layer_ = node.layer); }

  void AddNode(std::size_t i) {
    const Node& node = region_.NodeAt(i);
    const Shape shape = ShapeWith(whole_.TypeOf(node.outputs[0]).shape, Held(node.outputs[0]));
    Op op = node.op.As<ops::Reshape>() ? ops::Reshape{shape} : node.op;
    std::vector<Parts> of_tables(node.inputs.size());
    bool is_partial = false;
    bool reads_offsets = false;
    for (std::size_t along = 0; along < positions_.size(); ++along) {
      const Link& link = region_.LinkAt(*positions_[along].axis, i);
      is_partial = is_partial || link.role == Role::kGathers;
      if (link.role != Role::kFollows) continue;
      Footprint footprint = positions_[along].stripe->footprints[i];
      if (footprint.offset) footprint.offset_index = next_offsets_[along]++;
      reads_offsets = reads_offsets || (footprint.offset && !link.reads_table);
      Track track = *TrackOf(along, node.outputs[0]);
      if (!link.rule.footprint) {
        op = CutTo(op, link.rule, shape[track.axis]);
      } else if (link.rule.cut) {
        op = link.rule.cut(op, footprint);
        track.extent = whole_.TypeOf(node.inputs[0]).shape[link.rule.axes[0]];
      }
      for (std::size_t j = 0; j < node.inputs.size(); ++j) {
        AddPart(of_tables[j], node.inputs[j], link.rule.axes[j],
                {track, footprint.input.size(), footprint.offset_index});
      }
    }

    std::vector<Value> inputs;
    const auto footprint = [&](std::size_t along) {
      return positions_[along].stripe->footprints[i].input;
    };
    for (std::size_t j = 0; j < node.inputs.size(); ++j) {
      SetLayer(node);
      const ValueId input = node.inputs[j];
      inputs.push_back(whole_.IsTable(input) ? Table(input, of_tables[j])
                                             : Narrowed(input, footprint));
    }
    if (reads_offsets) inputs.push_back(offsets_);
    SetLayer(node);
    std::vector<Value> outputs =
        is_partial ? PartialStatistics(op, inputs[0]) : StatisticsOf(op, inputs[0]);
    if (outputs.empty()) outputs = Add(op, inputs);
    for (std::size_t j = 0; j < outputs.size(); ++j) values_[node.outputs[j]] = outputs[j];
  }

  const Region& region_;
  const WholeGraph& whole_;
  const std::vector<Position>& positions_;
  graph::Builder builder_;
  std::shared_ptr<const graph::Layer> layer_;
  std::unordered_map<ValueId, Value> values_;
  std::map<Shape, Value> tables_;
  Value offsets_;
  std::vector<int> next_offsets_;  // by axis
};

}  // namespace

graph::Graph TileGraph(const Region& region, const std::vector<Position>& positions) {
  return TileBuilder(region, positions).Run();
}

Axes StoredOrder(const WholeGraph& whole, ValueId value) {
  const int rank = whole.TypeOf(value).Rank();
  if (rank < 3 || whole.InputPort(value) || whole.OutputPort(value)) return IdentityOrder(rank);
  // It is the layout that convolutions leave, through the elementwise ops that follow them.
  const Node* node = whole.index().Producer(value);
  while (node && (node->op.As<ops::Elementwise>() || node->op.As<ops::Concat>())) {
    const auto largest = std::ranges::max(node->inputs, {}, [&](ValueId input) {
      return whole.IsTable(input) ? -1 : whole.TypeOf(input).Count();
    });
    node = whole.index().Producer(largest);
  }
  return node && HasImageAxes(node->op) ? OrderWithLast(rank, 1) : IdentityOrder(rank);
}

}  // namespace tonnage::plugin::tiles
