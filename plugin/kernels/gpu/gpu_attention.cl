// What the GPU attention kernels share. Neither stores the score matrix: they walk over the keys
// with a running maximum and sum for each query.
//   out = softmax(scale * q k^T + mask) v, on [batch, head, token, HEAD_SIZE] tensors
// Work-group (x, y, z) takes the x-th tile of queries of head y in batch z.

// For the tensor cores.
#define DEPTH ((HEAD_SIZE + 15) / 16)  // blocks of 16 along the head
#define CHUNKS (DEPTH * 2)             // of 16 bytes in a row
#define KEY_BLOCKS (TILE_KEYS / 16)

// Without MASKED, the mask is a stand-in that is never read.
#define ATTENTION_PARAMETERS BUFFER(q), BUFFER(k), BUFFER(v), BUFFER(out), BUFFER(mask), Heads given

enum { SLOT_q, SLOT_k, SLOT_v, SLOT_out, SLOT_mask };
#define STRIDES(name) given.strides[SLOT_##name]

// The start of this work-group's head.
#define HEAD_OF(name) \
  (global uchar*)(POINTER(name) + get_group_id(2) * STRIDES(name).batch + \
                  get_group_id(1) * STRIDES(name).head)

typedef struct {
  global const uchar* values;
  int query_stride, key_stride;
} Mask;

#define ATTENTION_MASK {HEAD_OF(mask), STRIDES(mask).token, given.mask_key}

INLINE float mask_at(Mask mask, int query, int key) {
  // With MASK_SHARED all queries have one row, which a work-item then reads only once.
  const int row = MASK_SHARED ? 0 : query * mask.query_stride;
  return CAT(load_, mask_TYPE)(mask.values, row + key * mask.key_stride);
}

// Keys past the end get no weight.
INLINE float score_of(float product, float scale, Mask mask, int query, int key, int keys) {
  float score = product * scale;
  if (MASKED) score += mask_at(mask, query, min(key, keys - 1));
  return key < keys ? score : -INFINITY;
}

// A query that may attend to nothing gives zeros.
INLINE float normaliser(float total) { return total == 0 ? 0 : 1 / total; }
