#pragma once

#include <random>
#include <string>

/// Changes that keep a file well-formed, and so reach further than libFuzzer's own.
namespace tonnage::fuzz {

using Random = std::minstd_rand;

/// Replaces a number, or a quoted value, in XML or JSON.
void MutateText(std::string& text, Random& random);
/// Replaces a number, or drops or repeats a field, and mends the lengths around it.
void MutateProtobuf(std::string& message, Random& random);
/// The same for the manifest of an exported network.
void MutateExport(std::string& file, Random& random);
/// Overwrites eight bytes, from `first` on, with an integer at some limit.
void MutateInteger(std::string& bytes, std::size_t first, Random& random);

}  // namespace tonnage::fuzz
