"""Bayesian SARSA's policy: k(x)ᵀα for each action, in 64-bit fixed point.

The terms of that sum cancel: α reaches 10⁵ to 10⁹ where actions differ by 0.1. Float32 then picks
the wrong action on over 1% of mountain car's states, and AVR has no wider float.
"""

import math

import numpy as np

from controller.export import maths
from controller.export.embedding import add_embedding
from controller.export.header import Header
from controller.learners.bayesian_sarsa import BayesianSarsa
from controller.numerics.dictionary import group_points
from controller.numerics.memory import Array

_STRETCH = math.sqrt(math.log2(math.e))  # Turns the kernel from exp(-d²) into 2^(-d²).
_REACH = 16_000  # Of a coordinate, so that a difference of two fits in 16 bits and 48 more after the point.
_CODE_BYTES, _POINT_CYCLES, _COORDINATE_CYCLES = 4000, 12_500, 2000  # On an AVR.

_ACTION = """
/* The sum below cancels too many digits for a float, so it is done in 64-bit fixed point. */
static inline uint64_t policy_wide(const uint32_t *table, uint32_t i) {
  return (uint64_t)POLICY_UINT32(table[2 * i + 1]) << 32 | POLICY_UINT32(table[2 * i]);
}

#ifdef __AVR__
__attribute__((noinline)) /* Or it becomes a full 64-bit product, which is far slower. */
#endif
static uint64_t policy_product(uint32_t a, uint32_t b) { return (uint64_t)a * b; }

/* a b / 2^64 */
static uint64_t policy_times(uint64_t a, uint64_t b) {
  uint32_t a1 = (uint32_t)(a >> 32), b1 = (uint32_t)(b >> 32);
  uint64_t crossed = (policy_product(a1, (uint32_t)b) >> 32) + (policy_product(b1, (uint32_t)a) >> 32);
  return policy_product(a1, b1) + crossed;
}

/* 2^63 times the kernel 2^-|x - point|^2. Coordinates have 48 bits after the point, and distances 56. */
static inline uint64_t policy_kernel(const int64_t x[POLICY_COORDINATES], uint32_t point) {
  uint64_t distance = 0, rest, sum;
  uint8_t i;
  for (i = 0; i < POLICY_COORDINATES; i++) {
    uint64_t gap = (uint64_t)x[i] - policy_wide(policy_points, point * POLICY_COORDINATES + i);
    if (gap >> 63) gap = 0 - gap;
    if (gap >> 51) return 0;
    distance += policy_times(gap << 12, gap << 12);
    if (distance >> 62) return 0;
  }
  rest = distance << 14 >> 6; /* What is left after whole 64ths, which come from a table. */
  sum = policy_wide(policy_series, POLICY_TERMS - 1);
  for (i = POLICY_TERMS - 1; i--;) sum = policy_wide(policy_series, i) - policy_times(sum, rest);
  return policy_times(sum, policy_wide(policy_powers, (uint8_t)(distance >> 50) & 63)) >> (distance >> 56);
}

static inline uint8_t policy_action(const float state[POLICY_DIMENSIONS]) {
  float embedded[POLICY_COORDINATES];
  int64_t x[POLICY_COORDINATES], values[POLICY_ACTIONS];
  uint32_t point;
  uint8_t i;
  policy_embed(state, embedded);
  for (i = 0; i < POLICY_COORDINATES; i++) {
    if (!(embedded[i] > -POLICY_REACH && embedded[i] < POLICY_REACH)) return 0;
    x[i] = (int64_t)(embedded[i] * 281474976710656.0f);
  }
  for (i = 0; i < POLICY_ACTIONS; i++) values[i] = 0; /* An initialiser would call memset. */
  for (point = 0; point != POLICY_POINTS; point++) {
    uint8_t owner = POLICY_UINT8(policy_owners[point]); /* Twice the action, and 1 for a negative weight. */
    int64_t term = (int64_t)policy_times(policy_kernel(x, point), policy_wide(policy_weights, point));
    values[owner >> 1] += owner & 1 ? -term : term;
  }
  return policy_first_best(values);
}
"""


def _wide_table(header: Header, name: str, values: Array) -> None:
    header.table(name, values.reshape(-1).astype("<u8").view("<u4"), np.uint32)


def write(header: Header, learner: BayesianSarsa) -> None:
    """The prior mean is the same for all actions, so it is left out."""
    policy, actions = learner.memory.policy, range(header.spec.actions)
    slots, groups = zip(*(group_points(policy.dictionary, action) for action in actions), strict=True)
    points, alpha = np.concatenate(groups) * _STRETCH, policy.alpha[np.concatenate(slots)]
    owners = 2 * np.repeat(actions, list(map(len, slots))) + (alpha < 0)
    near = (abs(points) < _REACH).all(axis=1)  # Any other is a sensor's glitch, far outside the bounds.
    points, alpha, owners = points[near], alpha[near], owners[near]
    series = np.array([math.log(2) ** n / math.factorial(n) for n in range(6)])

    add_embedding(header, learner.memory.parameters.embedding, _STRETCH)
    header.define(POINTS=len(points), REACH=_REACH, TERMS=len(series))
    _wide_table(header, "points", np.rint(points * 2.0**48).astype(np.int64))
    _wide_table(header, "weights", abs(alpha) / (abs(alpha).sum() or 1.0) * 2.0**63)
    header.table("owners", owners, np.uint8)
    _wide_table(header, "series", series * 2.0**63)
    _wide_table(header, "powers", 2.0 ** (-np.arange(64) / 64) * np.nextafter(2.0**64, 0))
    header.code(maths.first_best("int64_t"))
    header.code(_ACTION)
    header.code_bytes += _CODE_BYTES
    header.cycles += len(points) * (_POINT_CYCLES + points.shape[1] * _COORDINATE_CYCLES)
