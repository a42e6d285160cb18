// Reads the rows of heads, of the type of the buffer `q`, a pair of features at a time. With
// ROTATES it can turn them: see graph::ops::Rotation. A PAIR_WIDTH of WIDTH takes so many pairs at
// once, in rows that are whole pairs of vectors, and whose pairs are not neighbours.

#if PAIR_WIDTH > 1
typedef real Features;
#define LOAD_FEATURES(name, row, i) CAT(load_real_, name##_TYPE)((row) + (i))
#define STORE_FEATURES STORE_REAL
#else
typedef float Features;
#define LOAD_FEATURES(name, row, i) CAT(load_, name##_TYPE)((global const uchar*)(row), i)
#define STORE_FEATURES STORE
#endif
#define PAIRS_IN(size) (((size) / PAIR_WIDTH + 1) / 2)

// The cosines and sines for one row.
typedef struct {
  global const void *cosines, *sines;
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
  const Turn turn = {POINTER(cosines) + at,
                     POINTER(sines) + at,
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
  Features first, second;
  int2 at;
} Pair;

// The pairs past the turn's are neighbours. In a row of odd size, the last is one feature twice.
INLINE Pair pair_of(global const STORED(q) * row, int size, int number, Turn turn) {
  const int start = number * PAIR_WIDTH;
  const bool is_turned = ROTATES && start < turn.pairs;
  const int2 at = is_turned && !turn.interleaved
                      ? (int2)(start, start + turn.pairs)
                      : (int2)(2 * start, min(2 * start + PAIR_WIDTH, size - 1));
  const Features a = LOAD_FEATURES(q, row, at.x), b = LOAD_FEATURES(q, row, at.y);
  Pair pair = {a, b, at};
#if ROTATES
#define ANGLE(name, i) LOAD_FEATURES(name, (global const STORED(name)*)turn.name, i)
  const int2 angle = turn.by_feature ? at : (int2)start;
  if (is_turned && turn.has_angles) {
    pair.first = a * ANGLE(cosines, angle.x) - b * ANGLE(sines, angle.x);
    pair.second = b * ANGLE(cosines, angle.y) + a * ANGLE(sines, angle.y);
  } else if (is_turned) {
    pair.first = pair.second = 0.0f;
  }
#endif
  return pair;
}

// WATCHED for Features, and only if the buffer holds f16.
#define STORABLE(name, x, alarm) (TYPE_IS(name, f16) ? watched_features(x, alarm) : (x))
INLINE Features watched_features(Features x, Alarm alarm) {
  const union {
    real all;
    Features own;
  } lanes = {WATCHED((real)x, alarm)};
  return lanes.own;
}

#define STORE_PAIR(name, start, pair, how, alarm)                                 \
  do {                                                                            \
    STORE_FEATURES(name, (start) + (pair).at.x, how(name, (pair).first, alarm));  \
    STORE_FEATURES(name, (start) + (pair).at.y, how(name, (pair).second, alarm)); \
  } while (0)

// For a launch that gives each row ROW_ITEMS work-items.
#define MY_ROW (get_global_id(0) / ROW_ITEMS)
#define FOR_MY_PAIRS(number, count) \
  for (int number = get_global_id(0) % ROW_ITEMS; number < (count); number += ROW_ITEMS)
