// Writes new keys and values to the cache. With ROTATES, the heads past the key heads are those of
// the queries, which it writes to `out`.
kernel void attention_append(ATTENTION_PARAMETERS, int rows, int heads,
                             int key_heads ENTRY_PARAMETERS ALARM_PARAMETER) {
  const long tokens = MY_ROW / heads;
  const int head = MY_ROW - tokens * heads, batch = tokens / queries;
  const int token = tokens - (long)batch * queries;
  if (batch >= rows) return;
  const Sight sight = SIGHT(reach, batch, queries, keys);
  if (ROTATES && head >= key_heads) {
    FOR_MY_PAIRS(number, PAIRS_IN(KEY_SIZE)) {
      const Pair pair = QUERY_PAIR(batch, head - key_heads, token, number, sight);
      STORE_PAIR(out, ROW_START(out, batch, head - key_heads, token), pair, STORABLE, ALARM);
    }
  } else if (sight.keys > 0) {
    FOR_MY_PAIRS(number, ENTRY_PAIRS) APPEND_PAIRS(batch, head, token, number, sight);
  }
}
