#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

/// A chain is one launch that stands for several small steps in a row, which are its links. The
/// structs that the device reads are mirrored in kernels/chain.
namespace tonnage::plugin {

/// Keeps a ChainTable within the 4 KiB of a kernel's arguments.
inline constexpr int kMostLinks = 24;
/// Enough for the state and all tensors of any one link.
inline constexpr int kChainBuffers = 6;
inline constexpr std::int64_t kChainWorkers = 256;
inline constexpr std::int64_t kChainGroupSize = kChainWorkers + 32;
inline constexpr std::uint64_t kChainLocalMemory = 220 << 10;

struct LinkValues {
  std::uint8_t kind = 0;
  std::uint8_t epilogue = 0;  ///< among those of its kind
  std::uint8_t columns = 0;
  std::uint8_t has_residual = 0;
  std::int32_t columns_stride = 0;
  std::array<std::int32_t, 26> values = {};
};

struct LinkRecord {
  static constexpr int kBufferShift = 56;

  /// Each is a byte offset, below the number of one of the launch's buffers.
  std::array<std::uint64_t, kChainBuffers - 1> addresses = {};
  LinkValues values;
};

struct ChainTable {
  std::array<std::uint32_t, kMostLinks> ends = {};
  std::array<LinkRecord, kMostLinks> links;
};

/// In device memory. The counters must be zero before a launch, which leaves them so.
struct ChainState {
  std::array<std::uint32_t, 64> counters = {};
  std::array<std::uint64_t, kMostLinks> started = {};
};

/// It works on the addresses of its step's own launch.
struct Link {
  std::string kernel;  ///< as PERF_COUNT names it
  std::uint32_t pieces = 0;
  LinkValues values;
};

struct Chain {
  std::size_t first_step = 0;
  std::vector<Link> links;
};

}  // namespace tonnage::plugin
