#pragma once

#include <cstdint>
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

/// One op of the core set with its attributes, all of which are concrete. It wraps any struct with
///
///     static constexpr std::string_view kName;
///     TensorTypes Infer(const TensorTypes& inputs) const;  // throws InvalidModel
///
/// and optional members, the last two for ops whose other inputs are tables or weights:
///
///     std::string Attributes() const;  // for a printed graph
///     T Permuted(const Axes& order) const;  // the same op for Transpose(input 0, order), with its
///                                           // output transposed alike: spares a layout change
///     bool KeepsRowsApart() const;  // row i of each output depends only on row i of input 0, and
///                                   // no attribute holds the number of rows: allows partitions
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
  bool KeepsRowsApart() const { return self_->KeepsRowsApart(); }

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual TensorTypes Infer(const TensorTypes& inputs) const = 0;
    virtual std::string Attributes() const = 0;
    virtual std::optional<Op> Permuted(const Axes& order) const = 0;
    virtual bool KeepsRowsApart() const = 0;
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

    bool KeepsRowsApart() const override {
      if constexpr (requires { op.KeepsRowsApart(); }) return op.KeepsRowsApart();
      return false;
    }

    T op;
  };

  std::shared_ptr<const Interface> self_;
  std::string_view name_;
};

}  // namespace tonnage::graph
