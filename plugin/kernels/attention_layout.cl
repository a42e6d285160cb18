// The arguments that AddAttentionArguments gives. The long4s are strides, of (batch, head, token,
// element), and in the mask of (batch, head, query, key).
#define ATTENTION_PARAMETERS                                                                 \
  BUFFER(q), long4 q_strides, BUFFER(k), long4 k_strides, BUFFER(v), long4 v_strides,        \
      BUFFER(out), long4 out_strides, BUFFER(mask), long4 mask_strides, int queries, int keys, \
      float scale

// Where the head of this work-item starts: dimension 1 is the head, and 2 the batch.
#define HEAD_START(name) (get_global_id(2) * name##_strides.s0 + get_global_id(1) * name##_strides.s1)
