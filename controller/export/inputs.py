"""A network's inputs: each is a reading or a difference, brought to a standard scale and given a shape."""

from typing import NamedTuple

import numpy as np

from controller.export import maths
from controller.export.header import Header
from controller.export.network import LARGEST_INPUT, ONE
from controller.learners.rig import taps
from controller.numerics.memory import Array

_CYCLES, _CODE_BYTES = 720, 500  # On an AVR.
_CENTRED = 16  # Added to a shape. Most centres are 0, and without an FPU a subtraction is dear.

_CODE = """
static inline float policy_clip(float x, float limit) { return x > limit ? limit : x > -limit ? x : -limit; }

static inline policy_number policy_input(uint16_t i, float value) {
  uint8_t shape = POLICY_UINT8(policy_shapes[i]);
  policy_number x;
  if (shape & POLICY_CENTRED) value -= POLICY_FLOAT(policy_centres[i]);
  shape &= POLICY_CENTRED - 1;
  value *= POLICY_FLOAT(policy_gains[i]);
  if (POLICY_SINES && shape == POLICY_SINE) {
    float cosine;
    policy_circle(value, &cosine, &value);
    value *= POLICY_ONE;
  }
  x = (policy_number)policy_clip(value, POLICY_FURTHEST * POLICY_ONE);
  if (shape == POLICY_SQUASHED) return policy_activate(x);
  return shape == POLICY_ABSOLUTE && x < 0 ? -x : x;
}
"""


class Inputs(NamedTuple):
    """Input i is shapes[i]((value - centres[i]) × gains[i]). A sine's angle is in whole turns."""

    shapes: Array
    centres: Array
    gains: Array


def add_inputs(header: Header, inputs: Inputs, fixed: bool) -> None:
    """Add `policy_input(i, value)`, after the network."""
    assert taps.FURTHEST <= LARGEST_INPUT and taps.SQUARED not in inputs.shapes
    sines = inputs.shapes == taps.SINE
    header.define(SINE=taps.SINE, SQUASHED=taps.SQUASHED, ABSOLUTE=taps.ABSOLUTE)
    header.define(SINES=int(sines.sum()), FURTHEST=taps.FURTHEST, CENTRED=_CENTRED)
    header.table("shapes", inputs.shapes + _CENTRED * (np.asarray(inputs.centres) != 0), np.uint8)
    header.table("centres", inputs.centres)
    header.table("gains", inputs.gains * np.where(sines | (not fixed), 1, ONE))
    header.code(maths.CIRCLE)
    header.code(_CODE)
    header.cycles += len(sines) * _CYCLES + int(sines.sum()) * maths.CIRCLE_CYCLES
    header.code_bytes += _CODE_BYTES + bool(sines.any()) * maths.CIRCLE_BYTES
