// Rotary embedding, on heads of rank 4 with any strides between their rows.
kernel void rotary(BUFFER(q), RowStrides from, BUFFER(out), RowStrides to,
                   int4 shape ANGLE_PARAMETERS ALARM_PARAMETER) {
  const long row = MY_ROW, all_heads = row / shape.s2, batch = all_heads / shape.s1;
  const int token = row - all_heads * shape.s2, head = all_heads - batch * shape.s1;
  if (batch >= shape.s0) return;
  const Turn turn = TURN(batch, head, token, 0);
  global const STORED(q)* source =
      POINTER(q) + batch * from.batch + head * from.head + token * from.token;
  const long start = batch * to.batch + head * to.head + token * to.token;
  FOR_MY_PAIRS(number, PAIRS_IN(shape.s3)) {
    const Pair pair = pair_of(source, shape.s3, number, turn);
    STORE_PAIR(out, start, pair, STORABLE, ALARM);
  }
}
