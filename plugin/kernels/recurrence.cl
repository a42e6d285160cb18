// All the steps of an RNN (GATES is 1), a GRU (3) or an LSTM (4). A work-group takes one sequence,
// with its states in local memory. The weights are [gate, unit / BLOCK, source, unit % BLOCK].

#define VECTORS (MAX_HIDDEN / WIDTH)
#define FOR_OWN(v, count) for (int v = get_local_id(0); v < (count); v += get_local_size(0))
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)

typedef union {
  real vectors[VECTORS];
  float units[MAX_HIDDEN];
} State;

// The vector `v` of row `row`, where rows have `size` elements.
#define READ(into, name, row, v) LOAD_UP_TO(into, name, (row) * size + (v) * WIDTH, size - (v) * WIDTH, 0)
#define WRITE(name, row, v, value) STORE_UP_TO(name, (row) * size + (v) * WIDTH, size - (v) * WIDTH, value)

#define TERM(k) LOAD_REAL(weights, column + (k) * BLOCK) * source->units[k]

// Near zero the series takes over, since the quotient would cancel.
INLINE real squash(real x) {
  const real square = x * x;
  const real series = x + x * square * (square * (2.0f / 15) - 1.0f / 3);
  return square < 0.01f ? series : 2.0f * fast_sigmoid(2.0f * x) - 1.0f;
}

// Sets the gates from `first` up to `stop` to their recurrent share.
INLINE void project(BUFFER(weights), BUFFER(bias), local const State *source, local State *gates,
                    int first, int stop, int size) {
  const int vectors = (size + WIDTH - 1) / WIDTH;
  const int blocks = (size + BLOCK - 1) / BLOCK;
  FOR_OWN(task, (stop - first) * vectors) {
    const int gate = first + task / vectors;
    const int v = task % vectors;
    const int column = (gate * blocks + v * WIDTH / BLOCK) * size * BLOCK + v * WIDTH % BLOCK;
    // Several sums, so that neither an addition nor a load waits for the one before.
    real sums[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    READ(sums[0], bias, gate, v);
    int k = 0;
    for (; k + 16 <= size; k += 16) {
      UNROLL for (int i = 0; i < 16; ++i) sums[i % 4] += TERM(k + i);
    }
    for (; k < size; ++k) sums[0] += TERM(k);
    gates[gate].vectors[v] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
}

INLINE real with_input(real recurrent, BUFFER(x), long row, int gate, int v, int size) {
  real input;
  READ(input, x, row * GATES + gate, v);
  return input + recurrent;
}

#define GATE(gate) with_input(gates[gate].vectors[v], PASS(x), row, gate, v, size)

kernel void recurrence(BUFFER(x), BUFFER(weights), BUFFER(bias), BUFFER(first_hidden),
                       BUFFER(first_cell), BUFFER(lengths), BUFFER(sequence), BUFFER(last_hidden),
                       BUFFER(last_cell), int steps, int size, int reverse) {
  local State hidden, cell, gates[GATES];
  const long batch = get_num_groups(0);
  const long member = get_group_id(0);
  const int vectors = (size + WIDTH - 1) / WIDTH;
  const int length = clamp((long)LOAD(lengths, member), 0L, (long)steps);
  FOR_OWN(v, vectors) {
    READ(hidden.vectors[v], first_hidden, member, v);
    READ(cell.vectors[v], first_cell, member, v);
    for (int time = length; time < steps; ++time) WRITE(sequence, time * batch + member, v, (real)0);
  }

  for (int step = 0; step < length; ++step) {
    const long row = (reverse ? length - 1 - step : step) * batch + member;
    SYNC();
    project(PASS(weights), PASS(bias), &hidden, gates, 0, RESET_FIRST ? 2 : GATES, size);
    SYNC();
#if RESET_FIRST
    // The reset gate makes way for its product with the hidden state.
    FOR_OWN(v, vectors) gates[1].vectors[v] = fast_sigmoid(GATE(1)) * hidden.vectors[v];
    SYNC();
    project(PASS(weights), PASS(bias), &gates[1], gates, 2, 3, size);
    SYNC();
#endif
    FOR_OWN(v, vectors) {
#if GATES == 4
      cell.vectors[v] = fast_sigmoid(GATE(2)) * cell.vectors[v] + fast_sigmoid(GATE(0)) * squash(GATE(3));
      const real next = fast_sigmoid(GATE(1)) * squash(cell.vectors[v]);
#elif GATES == 3
      if (!RESET_FIRST) gates[2].vectors[v] *= fast_sigmoid(GATE(1));
      const real update = fast_sigmoid(GATE(0));
      const real next = (1 - update) * squash(GATE(2)) + update * hidden.vectors[v];
#else
      const real next = squash(GATE(0));
#endif
      hidden.vectors[v] = next;
      WRITE(sequence, row, v, next);
    }
  }
  FOR_OWN(v, vectors) {
    WRITE(last_hidden, member, v, hidden.vectors[v]);
    WRITE(last_cell, member, v, cell.vectors[v]);
  }
}
