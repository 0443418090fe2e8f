"""LSPI's policy: for each action, a weighted sum of radial bases."""

from controller.export import maths
from controller.export.embedding import add_embedding
from controller.export.header import Header
from controller.learners.lspi import Lspi

_CODE_BYTES = 1200  # On an AVR.

_ACTION = """
static inline float policy_distance(const float x[POLICY_COORDINATES], uint32_t basis) {
  float sum = 0.0f;
  uint8_t i;
  for (i = 0; i < POLICY_COORDINATES; i++) {
    float gap = x[i] - POLICY_FLOAT(policy_centres[basis * POLICY_COORDINATES + i]);
    sum += gap * gap;
  }
  return sum;
}

/* The bases are scaled so that the nearest is 1, which changes no choice and keeps them within float32. */
static inline uint8_t policy_action(const float state[POLICY_DIMENSIONS]) {
  float x[POLICY_COORDINATES], values[POLICY_ACTIONS], nearest = 3e38f;
  uint32_t basis;
  uint8_t action;
  policy_embed(state, x);
  for (action = 0; action < POLICY_ACTIONS; action++) values[action] = 0.0f; /* With no call of memset. */
  for (basis = 0; basis < POLICY_BASES; basis++) {
    float distance = policy_distance(x, basis);
    if (distance < nearest) nearest = distance;
  }
  for (basis = 0; basis < POLICY_BASES; basis++) {
    float height = policy_decay(policy_distance(x, basis) - nearest);
    for (action = 0; action < POLICY_ACTIONS; action++)
      values[action] += height * POLICY_FLOAT(policy_weights[basis * POLICY_ACTIONS + action]);
  }
  return policy_first_best(values);
}
"""


def write(header: Header, learner: Lspi) -> None:
    p = learner.memory.parameters
    weights = learner.memory.policy.weights[:, : len(p.centres)]
    add_embedding(header, p.embedding)
    header.define(BASES=len(p.centres))
    header.table("centres", p.centres)
    header.table("weights", (weights - weights.mean(axis=0)).T)  # What the actions share would cost digits.
    for code in (maths.DECAY, maths.first_best("float"), _ACTION):
        header.code(code)
    header.code_bytes += _CODE_BYTES
    products = 3 * p.centres.size + weights.size
    header.cycles += products * maths.PRODUCT_CYCLES + len(p.centres) * maths.DECAY_CYCLES
