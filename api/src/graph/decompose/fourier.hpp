#pragma once

#include "graph/functions.hpp"

/// A complex tensor has a last axis of two: the real and the imaginary part.
namespace tonnage::graph {

/// Adds the last axis, with a zero imaginary part.
Value ToComplex(Value real);

/// The transform of a complex tensor along `axis`, after cutting it or padding it with zeros to
/// `length`. The inverse divides by the length.
Value Dft(Value x, int axis, std::int64_t length, bool inverse);

/// The real signal of `length`, without the last axis, whose spectrum begins with x.
Value InverseRealDft(Value x, int axis, std::int64_t length);

/// From a complex [batch, samples, 2] to [batch, frames, length, 2]. The window may be absent.
Value Stft(Value signal, Value window, std::int64_t length, std::int64_t step);

}  // namespace tonnage::graph
