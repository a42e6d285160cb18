// Copies the past keys and values to the present ones, which may be longer. The lengths are those
// of one head, in elements. If the caller gave one tensor for both, there is nothing to do.

#ifdef CPU_DEVICE
#define FOR_MINE(i, from, to) for (long i = (from); i < (to); ++i)
#else
#define FOR_MINE(i, from, to) \
  for (long i = (from) + get_local_id(0); i < (to); i += get_local_size(0))
#endif

#define CARRY(past, present)                                                            \
  if (BYTES(past) != BYTES(present) || past##_length != present##_length) {             \
    const long pieces = (present##_length + PIECE - 1) / PIECE;                         \
    for (long piece = get_group_id(0); piece < heads * pieces; piece += get_num_groups(0)) { \
      const long head = piece / pieces, first = piece % pieces * PIECE;                 \
      const long end = min(first + PIECE, present##_length);                            \
      const long kept = clamp(past##_length, first, end);                               \
      global const STORED(past)* from = POINTER(past) + head * past##_length;           \
      global STORED(present)* to = POINTER(present) + head * present##_length;          \
      FOR_MINE(i, first, kept) to[i] = from[i];                                         \
      FOR_MINE(i, kept, end) to[i] = 0;                                                 \
    }                                                                                   \
  }

kernel void attention_carry(BUFFER(past_k), long past_k_length, BUFFER(k), long k_length,
                            BUFFER(past_v), long past_v_length, BUFFER(v), long v_length,
                            long heads) {
  CARRY(past_k, k)
  CARRY(past_v, v)
}
