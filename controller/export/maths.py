"""The few functions that exported policies need, in C, since a bare board has no maths library."""

PRODUCT_CYCLES, DECAY_CYCLES, CIRCLE_CYCLES = 310, 4500, 3600
"""On an AVR: to add a float times a table's entry to a sum, and for `policy_decay` and `policy_circle`."""
CIRCLE_BYTES = 900

DECAY = """
/* exp(-x) for x >= 0, as 2^-n exp(r) with |r| <= ln(2) / 2. Beyond 80, and for NaN, it is 0. */
static inline float policy_decay(float x) {
  float r, y, half = 0.5f;
  uint8_t n;
  if (!(x < 80.0f)) return 0.0f;
  n = (uint8_t)(x * 1.44269504f + 0.5f);
  r = ((float)n * 0.693359375f - x) - (float)n * 2.12194440e-4f;
  y = 1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040));
  y = 1.0f + r * (1.0f + r * (0.5f + r * (1.0f / 6 + r * (1.0f / 24 + r * y))));
  for (; n; n >>= 1, half *= half)
    if (n & 1) y *= half;
  return y;
}
"""

CIRCLE = """
/* The cosine and sine of an angle in whole turns, from those of what is left after quarter turns. */
static inline void policy_circle(float turns, float *cosine, float *sine) {
  float quarters = turns > -1e6f && turns < 1e6f ? 4.0f * turns : 0.0f;
  int32_t whole = (int32_t)(quarters + (quarters < 0.0f ? -0.5f : 0.5f));
  float a = (quarters - (float)whole) * 1.57079633f, q = a * a;
  float c = 1.0f - q * (0.5f - q * (1.0f / 24 - q * (1.0f / 720 - q * (1.0f / 40320))));
  float s = a - a * q * (1.0f / 6 - q * (1.0f / 120 - q * (1.0f / 5040 - q * (1.0f / 362880))));
  *cosine = whole & 1 ? -s : c;
  *sine = whole & 1 ? c : s;
  if (whole & 2) {
    *cosine = -*cosine;
    *sine = -*sine;
  }
}
"""


def first_best(kind: str) -> str:
    """`policy_first_best(values)`, for values of a C type."""
    return f"""
static inline uint8_t policy_first_best(const {kind} values[POLICY_ACTIONS]) {{
  uint8_t action, best = 0;
  for (action = 0; action < POLICY_ACTIONS; action++)
    if (values[action] > values[best]) best = action;
  return best;
}}
"""
