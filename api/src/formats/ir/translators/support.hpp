#pragma once

#include "base/text.hpp"
#include "formats/registry.hpp"
#include "graph/check.hpp"

/// What IR's translators share.
namespace tonnage::ir {

using namespace graph;

ElementType TypeAttribute(Translation& t, std::string_view name, const char* fallback = nullptr);

/// The attribute in lower case, since converters differ in that.
std::string Word(Translation& t, std::string_view name, const char* fallback = nullptr);

[[noreturn]] void RejectSetting(Translation& t, std::string_view name);

/// What a word attribute stands for. The first entry is the default.
template <class T>
T Lookup(Translation& t, std::string_view name,
         std::initializer_list<std::pair<const char*, T>> meanings) {
  const std::string word = Word(t, name, meanings.begin()->first);
  for (const auto& meaning : meanings) {
    if (word == meaning.first) return meaning.second;
  }
  RejectSetting(t, name);
}

/// Applies an op that works along axes. OpenVINO lets a scalar have an axis 0.
Value AlongAxes(Value x, const std::function<Value(Value)>& op);

/// The contents of an input, or `fallback` if the layer lacks it.
Ints IntsOr(Translation& t, int input, Ints fallback);

/// An input of exactly this rank.
Value InputOfRank(Translation& t, int input, int rank);

/// A vector of f32.
Value Floats(Builder& builder, const std::vector<double>& values);

/// The first `count` rows, with more of `fill` if there are too few.
Value WithRows(Value x, std::int64_t count, double fill);

inline Value InF32(Value x) { return Convert(x, ElementType::f32); }
inline Value Less(Operand a, Operand b) { return Apply(Function::kLess, a, b); }
inline Value Equal(Operand a, Operand b) { return Apply(Function::kEqual, a, b); }
inline Value And(Value a, Value b) { return Apply(Function::kAnd, a, b); }
inline Value Not(Value x) { return Apply(Function::kNot, x); }

}  // namespace tonnage::ir
