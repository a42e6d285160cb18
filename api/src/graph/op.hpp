#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tonnage/element_type.hpp"
#include "tonnage/shape.hpp"

namespace tonnage::graph {

inline constexpr int kMaxRank = 12;

/// Non-negative axis numbers. As a permutation, output axis i is input axis `order[i]`.
using Axes = std::vector<int>;

struct TensorType {
  ElementType type = ElementType::f32;
  Shape shape;

  int Rank() const { return static_cast<int>(shape.size()); }
  std::int64_t Count() const { return ElementCount(shape); }
  std::uint64_t Bytes() const { return ByteSize(type, Count()); }
  bool operator==(const TensorType&) const = default;
};

using TensorTypes = std::vector<TensorType>;

class Op;

/// The positions of an axis from `begin` up to, but not including, `end`.
struct Interval {
  std::int64_t size() const { return end - begin; }
  bool operator==(const Interval&) const = default;

  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// What it takes to compute an interval of one axis of an op's outputs.
struct Footprint {
  Interval output;  ///< what was asked for, or more where that would be nothing but padding
  Interval input;   ///< never empty
  /// The padding that is left to the op, which is none away from the ends of the axis.
  std::int64_t before = 0;
  std::int64_t after = 0;
  /// A number that differs from one interval to the next, so that the op reads it as it runs: from
  /// `offset_index` of one more input, a vector of i64. Whoever cuts the op sets that index.
  std::optional<std::int64_t> offset;
  int offset_index = 0;
};

/// How one axis of an op's outputs draws on its inputs.
struct AxisRule {
  /// By input: its axis that runs along this one, or -1 if each position needs all of that input.
  Axes axes;
  /// Null if position i needs position i alone, and all are treated alike.
  std::function<Footprint(Interval)> footprint;
  double stride = 1;  ///< input positions for each output position
  /// The op for just that footprint, given the op as cut along other axes. Null if it is the same.
  std::function<Op(const Op&, const Footprint&)> cut;
};

/// One op of the core set with its attributes, all of which are concrete. It wraps any struct with
///
///     static constexpr std::string_view kName;
///     TensorTypes Infer(const TensorTypes& inputs) const;  // throws InvalidModel
///
/// and optional members, of which Permuted is for ops whose other inputs are tables or weights:
///
///     std::string Attributes() const;  // for a printed graph
///     T Permuted(const Axes& order) const;  // the same op for Transpose(input 0, order), with its
///                                           // output transposed alike: spares a layout change
///     // For an axis of the outputs that is longer than 1, or nothing if it cannot be cut. This
///     // allows tiles and partitions. The core ops have theirs in graph/axis_rules.cpp.
///     std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
class Op {
 public:
  template <class T>
  requires requires { T::kName; }
  Op(T op) : self_(std::make_shared<const Holder<T>>(std::move(op))), name_(T::kName) {}

  std::string_view Name() const { return name_; }

  template <class T>
  const T* As() const {
    return name_ == T::kName ? &static_cast<const Holder<T>&>(*self_).op : nullptr;
  }

  TensorTypes Infer(const TensorTypes& inputs) const { return self_->Infer(inputs); }
  std::string Attributes() const { return self_->Attributes(); }
  std::optional<Op> Permuted(const Axes& order) const { return self_->Permuted(order); }
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const {
    return self_->Along(along, inputs);
  }

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual TensorTypes Infer(const TensorTypes& inputs) const = 0;
    virtual std::string Attributes() const = 0;
    virtual std::optional<Op> Permuted(const Axes& order) const = 0;
    virtual std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const = 0;
  };

  template <class T>
  struct Holder final : Interface {
    explicit Holder(T value) : op(std::move(value)) {}

    TensorTypes Infer(const TensorTypes& inputs) const override { return op.Infer(inputs); }

    std::string Attributes() const override {
      if constexpr (requires { op.Attributes(); }) return op.Attributes();
      return {};
    }

    std::optional<Op> Permuted([[maybe_unused]] const Axes& order) const override {
      if constexpr (requires { op.Permuted(order); }) return Op(op.Permuted(order));
      return std::nullopt;
    }

    std::optional<AxisRule> Along([[maybe_unused]] int along,
                                  [[maybe_unused]] const TensorTypes& inputs) const override {
      if constexpr (requires { op.Along(along, inputs); }) return op.Along(along, inputs);
      return std::nullopt;
    }

    T op;
  };

  std::shared_ptr<const Interface> self_;
  std::string_view name_;
};

}  // namespace tonnage::graph
