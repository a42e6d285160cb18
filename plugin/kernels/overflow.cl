// Notices results that f16 cannot hold. With CHECKED, a kernel's last parameter is an Alarm, which
// it raises for the host to see. In a REPLAY it is instead the magnitude to cut such results to.

#ifndef CHECKED
#define CHECKED 0
#endif

#if WIDTH == 1
#define ANY_LANE(condition) (condition)
#else
#define ANY_LANE(condition) any(condition)
#endif
#define BEYOND_F16 65520.0f  // from here on, rounding gives infinity

INLINE real magnitude(real x) {
#ifdef CPU_DEVICE
  return VECTOR(as_float)(VECTOR(as_uint)(x) & 0x7fffffffu);
#else
  return fabs(x);
#endif
}

// Cuts the finite lanes that reach `limit` down to `largest` at most.
INLINE real cut_down(real x, float limit, float largest) {
  const real size = magnitude(x);
  const real cut = x < 0.0f ? (real)(-largest) : (real)largest;
  return size >= limit && size > largest && size < INFINITY ? cut : x;
}

#if CHECKED && !defined(REPLAY)
typedef global uint *Alarm;
#define ALARM_PARAMETER , BUFFER(alarm)
#define ALARM ((Alarm)BYTES(alarm))
INLINE void raise_if(bool condition, Alarm alarm) {
  if (condition) *alarm = ALARM_RAISED;
}
#else
typedef float Alarm;
INLINE void raise_if(bool condition, Alarm alarm) {}
#if CHECKED
#define ALARM_PARAMETER , Alarm stand_in
#define ALARM stand_in
#else
#define ALARM_PARAMETER
#define ALARM FLT_MAX
#endif
#endif

// These give what to store, of all lanes or of the first `count`. Infinity and NaN raise the alarm
// too, since a weight may have overflowed.
#define WATCHED(x, alarm) WATCHED_UP_TO(x, WIDTH, alarm)
#if !CHECKED
#define WATCHED_UP_TO(x, count, alarm) (x)
#elif defined(REPLAY)
#define WATCHED_UP_TO(x, count, alarm) cut_down(x, BEYOND_F16, alarm)
#else
#define WATCHED_UP_TO(x, count, alarm) watched(x, count, alarm)
INLINE real watched(real x, int count, Alarm alarm) {
  raise_if(ANY_LANE(!(magnitude(first_lanes(x, count, 0.0f)) < BEYOND_F16)), alarm);
  return x;
}
#endif

// The same for elementwise work, which keeps finite results finite in the type of buffer `name`.
#define SATURATED(name, x, alarm) CAT(saturated_, name##_TYPE)(x, alarm)
INLINE real saturated_f16(real x, Alarm alarm) {
#ifdef REPLAY
  return WATCHED(x, alarm);
#else
  if (!ANY_LANE(magnitude(x) >= BEYOND_F16)) return x;
  raise_if(ANY_LANE(magnitude(x) >= BEYOND_F16 && magnitude(x) < INFINITY), alarm);
  return cut_down(x, BEYOND_F16, 65504.0f);
#endif
}
INLINE real saturated_bf16(real x, Alarm alarm) { return cut_down(x, 0x1.fep127f, 0x1.fep127f); }
