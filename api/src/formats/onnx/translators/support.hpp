#pragma once

#include <initializer_list>
#include <optional>

#include "formats/registry.hpp"
#include "graph/check.hpp"
#include "graph/decompose/window.hpp"

/// What ONNX's translators share. They are written in the graph's own vocabulary.
namespace tonnage::onnx {

using namespace graph;

/// A list that was an attribute in early opsets and is an input in later ones.
std::optional<Ints> ListFrom(Translation& t, std::string_view attribute, int input);

/// The element type that an attribute names.
ElementType TypeAttribute(Translation& t, std::string_view name,
                          std::optional<ElementType> fallback = {});

/// The attributes strides, dilations, pads and auto_pad.
WindowSpec WindowOf(Translation& t);

/// The outputs of ops::Pool, by those attributes, kernel_shape and ceil_mode.
std::vector<Value> Pooled(Translation& t, ops::Pooling pooling, Value x);
Value AveragePooled(Translation& t, Value x);

/// The matrix, transposed if the attribute says so.
Value GemmOperand(Translation& t, Value matrix, std::string_view transposed);
/// What Gemm makes of inputs 0 to 2.
Value GemmOf(Translation& t);

/// Refuses a node that has any input from `first` on, or sets any of these attributes.
void RefuseExtras(Translation& t, int first, std::initializer_list<std::string_view> flags = {});

inline Value Flat(Value x) { return Reshape(x, {x.count()}); }
/// With all the axes from `axis` on as one.
Value FlattenFrom(Value x, int axis);

inline Value PlusOptional(Value x, Value addend) { return addend ? x + addend : x; }
/// Adds a bias [c], if there is one, to [n, c, ...].
Value AddChannelBias(Value x, Value bias);

/// The value in f32, unless it is f64: for steps whose errors would add up in a 16-bit float.
Value Widen(Value x);

/// The value of an enumeration that a text attribute names. The first choice is the default.
template <class T>
T Choose(Translation& t, std::string_view attribute,
         std::initializer_list<std::pair<const char*, T>> choices) {
  const std::string given = t.Text(attribute, choices.begin()->first);
  for (const auto& [name, value] : choices) {
    if (given == name) return value;
  }
  throw Unsupported(fmt::format("The {} '{}' is not supported", attribute, given));
}

}  // namespace tonnage::onnx
