// Division by a value that is fixed for a launch, at the cost of a multiplication.

typedef struct {
  uint value, reciprocal;
} Divisor;

INLINE Divisor divisor(uint value) {
  const Divisor result = {value, UINT_MAX / value};
  return result;
}

// Returns (quotient, remainder). The estimate is at most one too low.
INLINE int2 divide(uint x, Divisor by) {
  const uint estimate = mul_hi(x, by.reciprocal);
  const uint rest = x - estimate * by.value;
  return rest >= by.value ? (int2)(estimate + 1, rest - by.value) : (int2)(estimate, rest);
}
