"""The C form of `controller.numerics.dictionary.embed`."""

import math

import numpy as np

from controller.export import maths
from controller.export.header import Header
from controller.numerics.dictionary import Embedding, coordinates

_EMBED = """
/* Maps a state to the kernel's coordinates. An angle takes two, on a circle. */
static inline void policy_embed(const float state[POLICY_DIMENSIONS], float x[POLICY_COORDINATES]) {
  uint8_t i;
  for (i = 0; i < POLICY_DIMENSIONS; i++, x++) {
    float radius = POLICY_FLOAT(policy_radius[i]);
    *x = (state[i] - POLICY_FLOAT(policy_low[i])) * POLICY_FLOAT(policy_scale[i]);
    if (POLICY_COORDINATES > POLICY_DIMENSIONS && radius > 0.0f) {
      policy_circle(*x, x, x + 1);
      *x++ *= radius;
      *x *= radius;
    }
  }
}
"""


def add_embedding(header: Header, embedding: Embedding, stretch: float = 1.0) -> None:
    """Add POLICY_COORDINATES and `policy_embed(state, x)`, whose results are multiplied by `stretch`."""
    header.define(COORDINATES=coordinates(header.spec))
    header.table("low", embedding.low)
    header.table("scale", embedding.scale * np.where(embedding.radius, 1 / math.tau, stretch))
    header.table("radius", embedding.radius * stretch)
    header.code(maths.CIRCLE)
    header.code(_EMBED)
    header.code_bytes += maths.CIRCLE_BYTES * bool(header.spec.wraps)
    header.cycles += (
        2 * len(embedding.low) * maths.PRODUCT_CYCLES + len(header.spec.wraps) * maths.CIRCLE_CYCLES
    )
