// Reads the rows of heads, of the type of the buffer `q`, a pair of features at a time. With
// ROTATES it can turn them: see graph::ops::Rotation.

// The cosines and sines for one row.
typedef struct {
  global const uchar *cosines, *sines;
  int pairs, interleaved, by_feature;
  bool has_angles;
} Turn;

INLINE Turn no_turn(void) {
  const Turn turn = {0, 0, 0, 0, 0, false};
  return turn;
}

#if ROTATES
#define ANGLE_PARAMETERS , BUFFER(cosines), BUFFER(sines), Angles angles
#define TURN(batch, head, token, position) \
  turn_of(PASS(cosines), PASS(sines), angles, batch, head, token, position)
INLINE Turn turn_of(BUFFER(cosines), BUFFER(sines), Angles angles, long batch, long head, int token,
                    int position) {
  const bool is_table = angles.positions >= 0;
  const long at = batch * angles.strides.batch + head * angles.strides.head +
                  (is_table ? position : token) * angles.strides.token;
  const Turn turn = {(global const uchar*)(POINTER(cosines) + at),
                     (global const uchar*)(POINTER(sines) + at),
                     angles.features / 2,
                     angles.interleaved,
                     angles.by_feature,
                     !is_table || position < angles.positions};
  return turn;
}
#else
#define ANGLE_PARAMETERS
#define TURN(batch, head, token, position) no_turn()
#endif

typedef struct {
  int2 at;
  float2 values;
} Pair;

// The pairs past the turn's are neighbours. In a row of odd size, the last is one feature twice.
INLINE Pair pair_of(global const STORED(q) * row, int size, int number, Turn turn) {
  const bool is_turned = ROTATES && number < turn.pairs;
  Pair pair;
  pair.at = is_turned && !turn.interleaved ? (int2)(number, number + turn.pairs)
                                           : (int2)(2 * number, min(2 * number + 1, size - 1));
#define BOTH(name, bytes, at) \
  (float2)(CAT(load_, name##_TYPE)(bytes, (at).x), CAT(load_, name##_TYPE)(bytes, (at).y))
  pair.values = BOTH(q, (global const uchar*)row, pair.at);
#if ROTATES
  if (is_turned) {
    const int2 angle = turn.by_feature ? pair.at : (int2)number;
    pair.values = turn.has_angles
                      ? pair.values * BOTH(cosines, turn.cosines, angle) +
                            (float2)(-pair.values.y, pair.values.x) * BOTH(sines, turn.sines, angle)
                      : (float2)0.0f;
  }
#endif
  return pair;
}

// WATCHED for one number, and only if the buffer holds f16.
#define STORABLE(name, x, alarm) (TYPE_IS(name, f16) ? watched_one(x, alarm) : (x))
INLINE float watched_one(float x, Alarm alarm) {
  const real_lanes lanes = {WATCHED((real)x, alarm)};
  return lanes.at[0];
}

#define STORE_PAIR(name, start, pair, how, alarm)                       \
  do {                                                                  \
    STORE(name, (start) + (pair).at.x, how(name, (pair).values.x, alarm)); \
    STORE(name, (start) + (pair).at.y, how(name, (pair).values.y, alarm)); \
  } while (0)

// For a launch that gives each row ROW_ITEMS work-items.
#define MY_ROW (get_global_id(0) / ROW_ITEMS)
#define FOR_MY_PAIRS(number, size) \
  for (int number = get_global_id(0) % ROW_ITEMS; 2 * number < (size); number += ROW_ITEMS)
