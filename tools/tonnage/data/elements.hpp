#pragma once

#include <cstddef>

#include "tonnage/blob.hpp"

/// Single elements of host Blobs of any type. A long double holds every one of them exactly.
namespace tonnage::cli {

long double GetElement(const Blob& blob, std::size_t index);
/// Rounds to the nearest, and for an integer type clamps to its range.
void SetElement(Blob& blob, std::size_t index, long double value);

/// The same values in another type, or the Blob itself if it has that type.
Blob::Ptr Convert(const Blob::Ptr& blob, ElementType type);

}  // namespace tonnage::cli
