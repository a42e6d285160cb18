// A chain is one launch that stands for several small steps in a row, which are its links. These
// are its arguments, and the values of each kind of link.
#ifdef __cplusplus
#pragma once
#include "chains/chain_state.h"
#include "ops/gathered_rows.h"
#include "ops/gpu/gemm_arguments.h"
namespace tonnage::plugin::shared {
#endif

enum {
  kLinkTensors = 7,
  kChainBuffers = 6,
  kLinkValues = 26,
  kMostForms = 22,  // keeps a ChainTable within the 4 KiB of a kernel's arguments
  kWalkInputs = 4,
  kWalkRank = 4,
  // The bits of an access, which says how a tensor of halves or f32 is read or written.
  kIsF32 = 1,
  kIsWide = 2,  // eight elements lie side by side, aligned, and all or none are wanted
  // The further bits of a product's option, which is the access of its output.
  kNormsRows = 4,
  kNormsResidual = 8,
  kCentres = 16,
  kGivesMoments = 32,
};

// For a link whose tensors are (a, w, out, columns, residual, moments, out_moments), and which
// moves a window over `a`.
typedef struct {
  Extents size;
  Window window;
  ushort extent;  // of a piece
  uchar height;   // of a product's piece
  uchar option;   // which each kind explains
  float epsilon;  // of a product's folded norm
} Windowed;
HAS_SIZE(Windowed, 4 * kLinkValues);

typedef struct {
  Int length, inner, columns;  // `columns` is a power of two, up to 32
} Means;
HAS_SIZE(Means, 12);

typedef struct {
  Int rows, length, in_stride, lanes, centres, stores_f32;
  float epsilon;
  Gathering gathering;  // all zeros for rows that lie whole
} Rows;
HAS_SIZE(Rows, 44);

typedef struct {
  Int extent, picks, inner, items, repeats, index_bytes;
} Picks;
HAS_SIZE(Picks, 24);

// Axes are numbered from the innermost.
typedef struct {
  Int extents[kWalkRank];
  ushort repeats, inputs;
  uint accesses;                            // two bits for each input, and then the output
  Int strides[kWalkInputs + 1][kWalkRank];  // those of absent inputs hold a map's scalars
} Walk;
HAS_SIZE(Walk, 4 * kLinkValues);

typedef struct {
  uchar kind;
  uchar epilogue;  // among those of its kind
  uchar columns, has_residual;
  Int columns_stride;
  uint values[kLinkValues];  // one of the structs above, or Heads
} LinkValues;

typedef struct {
  // Addresses of 48 bits: byte offsets, below the number of one of the launch's buffers.
  uint lows[kLinkTensors];
  ushort highs[kLinkTensors];
  ushort form;  // which of the table's LinkValues it has. Layers that repeat share theirs
} LinkRecord;
HAS_SIZE(LinkRecord, 44);

// In words, which a warp copies.
typedef struct {
  uint ends[kMostLinks];  // the pieces up to and including each link
  uint records[kMostLinks * sizeof(LinkRecord) / 4];
  uint forms[kMostForms * sizeof(LinkValues) / 4];
} ChainTable;
HAS_SIZE(ChainTable, 4000);

#ifdef __cplusplus
}  // namespace tonnage::plugin::shared
#endif
