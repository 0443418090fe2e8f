"""The planner's policy: the model says where each action leads, and the value table what that is worth."""

import numpy as np

from controller.export import maths
from controller.export.embedding import add_embedding
from controller.export.header import Header
from controller.learners.planner import Planner
from controller.learners.planner.dynamics import DETAIL, OWN, Dynamics
from controller.learners.planner.lattice import Lattice
from controller.numerics.memory import Array
from controller.numerics.simd import WIDTH

_CODE_BYTES, _GRID_CYCLES = 4500, 4000  # On an AVR; the second for each dimension.

_MODEL = """
/* Adds a kernel group's share of the change in each dimension, and then of the reward, to `sums`. */
static inline void policy_add_group(const float x[POLICY_COORDINATES], uint8_t group, float *sums) {
  uint16_t point, end = POLICY_UINT16(policy_firsts[group + 1]);
  uint8_t i;
  for (point = POLICY_UINT16(policy_firsts[group]); point < end; point++) {
    float distance = 0.0f, kernel;
    for (i = 0; i < POLICY_COORDINATES; i++) {
      float gap = x[i] - POLICY_FLOAT(policy_points[(uint32_t)point * POLICY_COORDINATES + i]);
      distance += gap * gap;
    }
    kernel = policy_decay(distance * POLICY_FLOAT(policy_sharpness[group]));
    for (i = 0; i <= POLICY_DIMENSIONS; i++)
      sums[i] += kernel * POLICY_FLOAT(policy_weights[(uint32_t)point * (POLICY_DIMENSIONS + 1) + i]);
  }
}
"""

_VALUE = """
/* Where a state lies along one side of the value table, from 0 to 1, after it has moved by `change`. */
static inline float policy_place(uint8_t i, float state, float change) {
  float u = (state - POLICY_FLOAT(policy_box[3 * i]) + change) * POLICY_FLOAT(policy_box[3 * i + 1]);
  if (POLICY_FLOAT(policy_box[3 * i + 2]) > 0.0f && u > -1e6f && u < 1e6f) {
    u -= (float)(int32_t)u;
    if (u < 0.0f) u += 1.0f;
  }
  return u > 1.0f ? 1.0f : u > 0.0f ? u : 0.0f;
}

/* One grid's value, from a walk over the corners of a simplex: along the largest fraction first. */
static inline float policy_grid_value(const float place[POLICY_DIMENSIONS], uint8_t grid) {
  float fractions[POLICY_DIMENSIONS], value = 0.0f, above = 1.0f;
  int32_t steps[POLICY_DIMENSIONS], node = 0, size = POLICY_UINT16(policy_sizes[grid]);
  uint32_t start = POLICY_UINT32(policy_starts[grid]);
  uint8_t i, corner;
  for (i = 0; i < POLICY_DIMENSIONS; i++) {
    uint16_t axis = (uint16_t)(i * POLICY_GRIDS + grid);
    float y = place[i] * POLICY_FLOAT(policy_gains[axis]) + POLICY_FLOAT(policy_shifts[axis]);
    int32_t cell = (int32_t)y, period = POLICY_UINT16(policy_periods[axis]);
    int32_t stride = POLICY_UINT16(policy_strides[axis]);
    fractions[i] = y - (float)cell;
    cell %= period;
    node += cell * stride;
    steps[i] = ((cell + 1) % period - cell) * stride;
  }
  for (corner = 0; corner <= POLICY_DIMENSIONS; corner++) {
    uint8_t next = 0;
    float largest = 0.0f;
    for (i = 0; i < POLICY_DIMENSIONS; i++)
      if (fractions[i] >= largest) largest = fractions[next = i];
    value += (above - largest) * POLICY_FLOAT(policy_values[start + (uint32_t)(node % size)]);
    above = largest;
    node += steps[next];
    fractions[next] = -1.0f;
  }
  return value;
}

static inline uint8_t policy_action(const float state[POLICY_DIMENSIONS]) {
  float x[POLICY_COORDINATES], shared[POLICY_DIMENSIONS + 1], best_value = 0.0f, best_reward = 0.0f;
  uint8_t i, action, best = 0;
  policy_embed(state, x);
  for (i = 0; i <= POLICY_DIMENSIONS; i++) shared[i] = 0.0f; /* An initialiser would call memset. */
  for (i = 0; i < POLICY_SHARED_GROUPS; i++) policy_add_group(x, i, shared);
  for (action = 0; action < POLICY_ACTIONS; action++) {
    float own[POLICY_DIMENSIONS + 1], place[POLICY_DIMENSIONS], value = 0.0f;
    for (i = 0; i <= POLICY_DIMENSIONS; i++) own[i] = 0.0f;
    policy_add_group(x, (uint8_t)(POLICY_SHARED_GROUPS + action), own);
    for (i = 0; i < POLICY_DIMENSIONS; i++) place[i] = policy_place(i, state[i], shared[i] + own[i]);
    own[POLICY_DIMENSIONS] += POLICY_FLOAT(policy_risks[action]);
    for (i = 0; i < POLICY_GRIDS; i++) value += policy_grid_value(place, i);
    /* Compared apart, so that a small reward isn't lost beside a large value. */
    if (!action || value - best_value > best_reward - own[POLICY_DIMENSIONS]) {
      best = action;
      best_value = value;
      best_reward = own[POLICY_DIMENSIONS];
    }
  }
  return best;
}
"""


def _add_model(header: Header, d: Dynamics) -> None:
    groups = np.repeat(d.groups, WIDTH)
    points, weights = (np.moveaxis(a, 1, 2).reshape(len(groups), -1) for a in (d.points, d.alpha))
    used = np.flatnonzero(weights[: d.used.tiles * WIDTH].any(axis=1))
    used = used[np.argsort(groups[used], kind="stable")]
    sharpness = d.sharpness[np.minimum(np.arange(OWN + header.spec.actions), OWN)]
    add_embedding(header, d.embedding)
    header.define(SHARED_GROUPS=DETAIL + 1)
    header.table("firsts", np.searchsorted(groups[used], np.arange(len(sharpness) + 1)), np.uint16)
    header.table("sharpness", sharpness**2)
    header.table("points", points[used] / sharpness[groups[used], None])
    header.table("weights", weights[used])
    header.code(maths.DECAY)
    header.code(_MODEL)
    header.cycles += (2 * points[used].size + weights[used].size) * maths.PRODUCT_CYCLES
    header.cycles += len(used) * maths.DECAY_CYCLES


def _add_values(header: Header, g: Lattice, box: Array, nodes: Array) -> None:
    n, sizes = len(box), g.grids.sizes[0]
    header.define(GRIDS=WIDTH)
    header.table("box", np.transpose([box["origin"], box["per_width"], g.wraps]))
    header.table("gains", g.axes.gains[:n])
    header.table("shifts", g.axes.shifts[:n])
    header.table("periods", g.axes.periods[:n], np.uint16)
    header.table("strides", g.axes.strides[:n], np.uint16)
    header.table("starts", g.grids.starts[0], np.uint32)
    header.table("sizes", sizes, np.uint16)
    header.table("values", nodes * np.repeat(g.grids.amplitudes[0], sizes.astype(int)))
    header.code(_VALUE)
    header.code_bytes += _CODE_BYTES
    header.cycles += header.spec.actions * WIDTH * n * _GRID_CYCLES


def write(header: Header, learner: Planner) -> None:
    """The table's offset and the mean reward of the actions are the same for all, so they are left out."""
    values = learner.memory.policy.values
    acting = values.greedy.acting
    _add_model(header, learner.memory.policy.dynamics)
    header.table("risks", values.risks)
    _add_values(header, learner.memory.parameters.lattice, values.boxes[acting], values.nodes[acting])
