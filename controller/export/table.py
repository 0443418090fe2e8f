"""Any learner on a discrete plant: one action a state, packed into as few bits as divide a byte."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from controller.export.header import Header

if TYPE_CHECKING:
    from controller.learners.base import Learner

_LOOK_UP = """
/* A state that the plant does not have gets action 0. */
static inline uint8_t policy_action(uint32_t state) {
  uint32_t bit = state * POLICY_BITS;
  if (state >= POLICY_STATES) return 0;
  return (uint8_t)((POLICY_UINT8(policy_choices[bit / 8]) >> bit % 8) & ((1 << POLICY_BITS) - 1));
}
"""


def action_table(header: Header, learner: Learner) -> None:
    spec = learner.spec
    bits = next(bits for bits in (1, 2, 4, 8) if spec.actions <= 1 << bits)
    choices = np.fromiter(map(learner.greedy, range(spec.states)), np.uint8, spec.states)
    spread = np.unpackbits(choices[:, None], axis=1, count=bits, bitorder="little")
    header.define(BITS=bits)
    header.table("choices", np.packbits(spread, bitorder="little"), np.uint8)
    header.code(_LOOK_UP)
