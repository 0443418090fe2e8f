"""A small neural network, the form of the rig learner's policy and of any policy that is distilled."""

from typing import NamedTuple, Self

import numpy as np

from controller.export.header import Header
from controller.numerics.memory import Array
from protocol.errors import TickwiseError

ONE = 1024
"""What stands for 1 in fixed point, ..."""
LARGEST_INPUT = 31
"""... where this still fits in 16 bits."""
# Measured on an ATmega328P, with avr-gcc 5.4 and -Os.
_PRODUCT_CYCLES = {True: 45, False: 310}  # By whether it is in fixed point.
_UNIT_CYCLES = {True: 380, False: 650}
_CODE_BYTES = 500

_TYPES = {
    True: """
/* Numbers have 16 bits, 10 of them after the point. No sum can overflow, whatever the state. */
typedef int16_t policy_number;
typedef int32_t policy_sum;
#define POLICY_WEIGHT(entry) ((int16_t)POLICY_UINT16(entry))
#define POLICY_SCALED(sum, bits) ((sum) >> (bits))

static inline policy_sum policy_add_product(policy_sum sum, policy_number a, policy_number b) {
#ifdef __AVR_HAVE_MUL__ /* From the four products of their bytes, in half the compiler's time. */
  __asm__("muls %B1, %B2 \\n add %C0, r0 \\n adc %D0, r1 \\n"
          "mul %A1, %A2 \\n add %A0, r0 \\n adc %B0, r1 \\n adc %C0, %3 \\n adc %D0, %3 \\n"
          "mulsu %B1, %A2 \\n sbc %D0, %3 \\n add %B0, r0 \\n adc %C0, r1 \\n adc %D0, %3 \\n"
          "mulsu %B2, %A1 \\n sbc %D0, %3 \\n add %B0, r0 \\n adc %C0, r1 \\n adc %D0, %3 \\n clr r1"
          : "+&r"(sum)
          : "a"(a), "a"(b), "d"((uint8_t)0));
  return sum;
#else
  return sum + (policy_sum)a * b;
#endif
}
""",
    False: """
typedef float policy_number;
typedef float policy_sum;
#define POLICY_WEIGHT(entry) POLICY_FLOAT(entry)
#define POLICY_SCALED(sum, bits) ((void)(bits), (sum))

static inline float policy_add_product(float sum, float a, float b) { return sum + a * b; }
""",
}

_CODE = """
/* Like tanh, but a parabola on each side. */
static inline policy_number policy_activate(policy_sum x) {
  policy_sum size = x < 0 ? -x : x;
  policy_number y = size < 2 * POLICY_ONE ? (policy_number)size : 2 * POLICY_ONE;
  y -= (policy_number)((policy_sum)y * y / (4 * POLICY_ONE));
  return x < 0 ? -y : y;
}

#ifdef __AVR__
__attribute__((noinline, unused))
#endif
static policy_sum policy_dot(const policy_number *weight, const policy_number *x, uint16_t count) {
  policy_sum sum = 0;
  for (; count; count--, weight++, x++) sum = policy_add_product(sum, POLICY_WEIGHT(*weight), *x);
  return sum;
}

static inline void policy_layer(const policy_number *weights, const policy_number *x, uint16_t count,
                                uint8_t bits, policy_number *units) {
  uint8_t i;
  for (i = 0; i < POLICY_WIDTH; i++, weights += count)
    units[i] = policy_activate(POLICY_SCALED(policy_dot(weights, x, count), bits));
}

/* `nodes` holds the second layer, the inputs, a 1 and the first layer, so each layer reads one run of it. */
#define POLICY_NODES (2 * POLICY_WIDTH + POLICY_INPUTS + 1)

static inline void policy_network(policy_number nodes[POLICY_NODES], policy_sum outputs[POLICY_OUTPUTS]) {
  policy_number *inputs = nodes + POLICY_WIDTH, *one = inputs + POLICY_INPUTS;
  uint16_t i, count = POLICY_WIDTH + POLICY_INPUTS;
  *one = POLICY_ONE;
  policy_layer(policy_first, inputs, POLICY_INPUTS, POLICY_FIRST_BITS, one + 1);
  policy_layer(policy_second, one, 1 + POLICY_WIDTH, POLICY_SECOND_BITS, nodes);
  for (i = 0; i < POLICY_OUTPUTS; i++) outputs[i] = policy_dot(policy_last + i * count, nodes, count);
}
"""


def activation(x: Array) -> Array:
    x = x.clip(-2, 2)
    x -= x * abs(x) / 4
    return x


class Network(NamedTuple):
    """Two layers of one width. The outputs see the inputs too, of which one is a constant."""

    first: Array  # [unit, input]
    second: Array  # [unit, its bias and then the first layer]
    last: Array  # [output, the second layer and then the inputs]

    @classmethod
    def blank(cls, inputs: int, width: int, outputs: int) -> Self:
        shapes = (width, inputs), (width, 1 + width), (outputs, width + inputs)
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))

    @property
    def width(self) -> int:
        return len(self.first)

    def trace(self, x: Array) -> tuple[Array, Array, Array]:
        """For rows of inputs: the two layers' units, and the outputs."""
        lower = activation(x @ self.first.T)
        upper = activation(lower @ self.second[:, 1:].T + self.second[:, 0])
        return lower, upper, upper @ self.last[:, : self.width].T + x @ self.last[:, self.width :].T

    def outputs(self, x: Array) -> Array:
        return self.trace(x)[2]

    def fraction_bits(self) -> list[int]:
        """Of each layer's weights: as many as keep a weight within 16 bits, and any sum within 32."""
        inputs, bits = np.full(self.first.shape[1], LARGEST_INPUT), []
        reaches = inputs, np.ones(1 + self.width), np.concatenate([np.ones(self.width), inputs])
        for weights, reach in zip(self, reaches, strict=True):
            largest = max(abs(weights).max(), (abs(weights) @ reach).max() * ONE / 2**16, 0.5)
            if not largest < 2**14:
                raise TickwiseError("the policy's weights are too large for fixed point; give --exact")
            bits.append(int(np.log2(0.9 * 2**15 / largest)))  # A tenth is left for rounding.
        return bits

    def rounded(self) -> Self:
        """With the weights that fixed point holds."""
        scales = [2.0**bits for bits in self.fraction_bits()]
        return type(self)(*(np.rint(w * scale) / scale for w, scale in zip(self, scales, strict=True)))


def add_network(header: Header, network: Network, fixed: bool) -> None:
    """Add `policy_network(nodes, outputs)`. An output times POLICY_OUTPUT_SCALE is its value."""
    bits, one = (network.fraction_bits(), ONE) if fixed else ([0, 0, 0], 1.0)
    header.code(_TYPES[fixed])
    header.define(INPUTS=network.first.shape[1], WIDTH=network.width, OUTPUTS=len(network.last), ONE=one)
    header.define(FIRST_BITS=bits[0], SECOND_BITS=bits[1], OUTPUT_SCALE=2.0 ** -bits[2] / one)
    for name, weights, shift in zip(Network._fields, network, bits, strict=True):
        header.table(name, *((np.rint(weights * 2.0**shift), np.int16) if fixed else (weights,)))
        header.cycles += weights.size * _PRODUCT_CYCLES[fixed] + len(weights) * _UNIT_CYCLES[fixed]
    header.code(_CODE)
    header.code_bytes += _CODE_BYTES
