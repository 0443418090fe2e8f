"""The rig learner's policy: its history, the taps that read it, and its network. See `rig.acting`."""

from typing import Any

import numpy as np

from controller.export.header import Header
from controller.export.inputs import Inputs, add_inputs
from controller.export.network import Network, add_network
from controller.learners.base import Memory
from controller.learners.rig import RigLearner
from controller.learners.rig.acting import LONGEST_GLITCH
from controller.learners.rig.network import UNITS
from controller.learners.rig.settling import PATIENCE
from controller.learners.rig.taps import RESOLUTION
from controller.numerics.memory import Array

# Measured on an ATmega328P: for each place in the history, tap, dimension of the state, angle and drive.
_PLACE_CYCLES, _TAP_CYCLES, _DIMENSION_CYCLES, _ANGLE_CYCLES, _DRIVE_CYCLES = 110, 200, 900, 2500, 5500
_TRIM_CYCLES = 1100
_CODE_BYTES, _TRIM_BYTES = 2300, 330

_CODE = """
typedef struct {
  float shift, anchor;
  uint8_t stalled;
} policy_trim;

typedef struct {
  float past[POLICY_PLACES]; /* Each channel's history, newest first. A drive's is a running total. */
  float last[POLICY_DIMENSIONS];
  float chosen[POLICY_DELAY_TICKS + 1][POLICY_DRIVES];
  policy_trim trims[POLICY_FOLLOWS ? POLICY_FOLLOWS : 1];
  uint8_t begun, wait, glitch, saturated;
} policy_memory;

/* Call it at each episode's start, and after any pause. */
static inline void policy_reset(policy_memory *memory) { memory->begun = memory->wait = memory->glitch = 0; }

/* The whole periods that are nearest to a change. */
static inline float policy_laps(float change, float period) {
  if (!POLICY_ANGLES || !(period > 0.0f)) return 0.0f;
  change = policy_clip(change / period, 1e6f);
  return period * (float)(int32_t)(change + (change < 0.0f ? -0.5f : 0.5f));
}

/* Move a channel's history a step back, and add `offset` to it. */
static inline void policy_push(policy_memory *memory, uint8_t channel, float newest, float offset) {
  float *first = memory->past + POLICY_UINT16(policy_starts[channel]);
  float *place = memory->past + POLICY_UINT16(policy_starts[channel + 1]) - 1;
  if (offset > 0.0f || offset < 0.0f)
    for (; place != first; place--) *place = place[-1] + offset;
  for (; place != first; place--) *place = place[-1];
  *first = newest;
}

/* Add to a running total. It starts again from 0 before it is large enough to lose digits. */
static inline void policy_add(policy_memory *memory, uint8_t channel, float amount) {
  float total = memory->past[POLICY_UINT16(policy_starts[channel])] + amount;
  if (total > 64.0f || total < -64.0f) policy_push(memory, channel, 0.0f, -total);
  else policy_push(memory, channel, total, 0.0f);
}

/* Before its first state, the plant is taken to have stood still at the idle drives. */
static inline void policy_begin(policy_memory *memory) {
  uint16_t place = 0;
  uint8_t channel;
  for (channel = 0; channel != POLICY_FOLLOWS; channel++)
    memory->trims[channel].shift = memory->trims[channel].anchor = 0.0f;
  memory->saturated = 0;
  for (channel = 0; channel < POLICY_CHANNELS; channel++) {
    float level = channel < POLICY_DIMENSIONS ? memory->last[channel] : 0.0f;
    float rest = POLICY_FLOAT(policy_rests[channel]);
    for (; place < POLICY_UINT16(policy_starts[channel + 1]); place++) {
      memory->past[place] = level;
      if (channel >= POLICY_DIMENSIONS) level -= rest;
    }
  }
}

/* The last state stands in for a wild one, for a few ticks. Returns whether there is a state to act on. */
static inline uint8_t policy_observe(policy_memory *memory, const float *state) {
  uint8_t i, finite = 1, wild = 0;
  for (i = 0; i < POLICY_DIMENSIONS; i++) {
    float leap = POLICY_FLOAT(policy_leaps[i]);
    finite &= state[i] > -1e37f && state[i] < 1e37f;
    if (memory->begun && leap > 0.0f) {
      float change = state[i] - memory->last[i];
      change -= policy_laps(change, POLICY_FLOAT(policy_periods[i]));
      wild |= change > leap || change < -leap;
    }
  }
  if (finite && !wild) memory->glitch = 0;
  else if (memory->begun && memory->glitch < POLICY_LONGEST_GLITCH) return ++memory->glitch;
  for (i = 0; i < POLICY_DIMENSIONS; i++) memory->last[i] = state[i];
  return finite;
}

/* x / sqrt(1 + x^2), by Heron's method, stretched so that it reaches 1. */
static inline float policy_saturate(float x) {
  float size = x < 0.0f ? -x : x, square, root;
  uint8_t i;
  if (size >= POLICY_FULL_AT) return x < 0.0f ? -1.0f : 1.0f; /* After a step, when time counts most. */
  square = 1.0f + x * x;
  root = 0.83f * (1.0f + size);
  for (i = 0; i < 3; i++) root = 0.5f * (root + square / root);
  return policy_clip(POLICY_OVERDRIVE * x / root, 1.0f);
}

/* A slow integrator of small or stalled errors shifts the setpoint that the network sees. */
static inline void policy_integrate(policy_memory *memory, uint8_t follow) {
  policy_trim *trim = memory->trims + follow;
  uint16_t reading = POLICY_UINT16(policy_follows[2 * follow]);
  uint16_t setpoint = POLICY_UINT16(policy_follows[2 * follow + 1]);
  float noise = POLICY_FLOAT(policy_noises[follow]), band = POLICY_TRIM_BAND * noise, size, anchor;
  float error = memory->last[setpoint] - memory->last[reading];
  uint8_t below, anew;
  error -= policy_laps(error, POLICY_FLOAT(policy_periods[reading]));
  below = error < 0.0f;
  size = (below ? -error : error) + band;
  anchor = below ? -trim->anchor : trim->anchor;
  anew = memory->saturated || size > anchor + anchor;
  if (anew || size + size < anchor) {
    trim->anchor = below ? -size : size;
    if (anew || trim->stalled < POLICY_PATIENCE) trim->stalled = 0;
  }
  trim->stalled += trim->stalled < POLICY_PATIENCE;
  if (trim->stalled < POLICY_PATIENCE) error = size < band + band ? policy_clip(error, noise) : 0.0f;
  trim->shift += POLICY_TRIM_RATE * error;
  trim->shift = policy_clip(trim->shift, POLICY_FLOAT(policy_most_trims[follow]));
  memory->past[POLICY_UINT16(policy_starts[setpoint])] += trim->shift;
}

static inline void policy_decide(policy_memory *memory) {
  policy_number nodes[POLICY_NODES], *inputs = nodes + POLICY_WIDTH;
  policy_sum outputs[POLICY_OUTPUTS];
  uint16_t i;
  for (i = 0; i < POLICY_DIMENSIONS; i++) {
    float change = memory->last[i] - memory->past[POLICY_UINT16(policy_starts[i])];
    policy_push(memory, (uint8_t)i, memory->last[i], policy_laps(change, POLICY_FLOAT(policy_periods[i])));
  }
  for (i = 0; i != POLICY_FOLLOWS; i++) policy_integrate(memory, (uint8_t)i);
  for (i = 0; i < POLICY_INPUTS; i++) {
    float gap = memory->past[POLICY_UINT16(policy_nears[i])] - memory->past[POLICY_UINT16(policy_fars[i])];
    if (POLICY_ANGLES && i < POLICY_WRAPPED_TAPS)
      gap -= policy_laps(gap, POLICY_FLOAT(policy_tap_periods[i]));
    inputs[i] = policy_input(i, gap);
  }
  policy_network(nodes, outputs);
  memory->saturated = 0;
  for (i = 0; i < POLICY_DRIVES; i++) {
    const float *span = policy_spans + 5 * i;
    float low = POLICY_FLOAT(span[2]), high = POLICY_FLOAT(span[3]);
    float share = policy_saturate((float)outputs[i] * POLICY_OUTPUT_SCALE), drive;
    if (POLICY_FOLLOWS) memory->saturated |= share >= 1.0f || share <= -1.0f;
    if (POLICY_AUTHORITY < 1.0f)
      share += (1.0f - POLICY_AUTHORITY) * (POLICY_FLOAT(policy_rests[POLICY_SENT + i]) - share);
    drive = POLICY_FLOAT(span[0]) + POLICY_FLOAT(span[1]) * share;
    memory->chosen[0][i] = drive > high ? high : drive > low ? drive : low;
    policy_add(memory, (uint8_t)(POLICY_SENT + i), share);
    if (POLICY_READS_APPLIED) policy_add(memory, (uint8_t)(POLICY_APPLIED + i), share);
  }
  for (i = 0; i != POLICY_FOLLOWS; i++) {
    float sum = POLICY_SUM_KEEP * memory->past[POLICY_UINT16(policy_starts[POLICY_SUMS + i])];
    sum += POLICY_SUM_RATE / POLICY_ONE * (float)inputs[i];
    policy_push(memory, (uint8_t)(POLICY_SUMS + i), sum, 0.0f);
  }
  if (POLICY_READS_CLOCK) policy_add(memory, POLICY_CLOCK, 1.0f);
}

/* Call it at every tick. The drives are within their ranges, and are idle if the states stay not finite.
 * They come POLICY_DELAY_TICKS late, as they did over the link on which the policy was learned. */
static inline void policy_step(policy_memory *memory, const float *state, float *drive) {
  uint8_t i, tick;
  if (!policy_observe(memory, state)) {
    policy_reset(memory);
    for (i = 0; i < POLICY_DRIVES; i++) drive[i] = POLICY_FLOAT(policy_spans[5 * i + 4]);
    return;
  }
  if (!memory->begun) policy_begin(memory);
  if (!memory->wait) policy_decide(memory);
  memory->wait = (uint8_t)((memory->wait ? memory->wait : POLICY_STRIDE) - 1);
  for (i = 0; i < POLICY_DRIVES; i++) {
    for (tick = 1; !memory->begun && tick <= POLICY_DELAY_TICKS; tick++)
      memory->chosen[tick][i] = memory->chosen[0][i];
    drive[i] = memory->chosen[POLICY_DELAY_TICKS][i];
    for (tick = POLICY_DELAY_TICKS; tick; tick--) memory->chosen[tick][i] = memory->chosen[tick - 1][i];
  }
  memory->begun = 1;
}
"""


def gains(memory: Memory) -> Array:
    """Of the policy's taps. One whose gain is 0 is always 0."""
    boosts, scales = memory.parameters.taps.policy["boost"], memory.policy.scales
    varies = scales["spread"] > RESOLUTION * abs(scales["centre"])
    return np.where(varies, boosts / np.where(varies, scales["spread"], 1), 0.0)


def used_taps(memory: Memory) -> Array:
    """The first feed the summed errors, and so keep their places."""
    summed = np.arange(len(memory.policy.scales)) < len(memory.parameters.plant.follows)
    return np.flatnonzero(summed | (gains(memory) > 0))


def _parts(weights: Array, memory: Memory) -> tuple[Array, Array, Array, Array]:
    """Views of the first layer, the second, its biases and the outputs, in `rig.network`'s layout."""
    n, outputs = len(memory.policy.scales), len(memory.parameters.plant.drives)
    first, second, biases, last = np.split(weights, [n, n + UNITS, n + UNITS + 1])
    return first.T, second.T, biases.T, last.reshape(outputs, -1)


def network_of(memory: Memory) -> Network:
    (first, second, biases, last), used = _parts(memory.policy.weights, memory), used_taps(memory)
    return Network(first[:, used], np.hstack([biases, second]), last[:, [*range(UNITS), *UNITS + used]])


def weights_of(network: Network, memory: Memory) -> Array:
    """The reverse of `network_of`, for a network of any width up to the learner's."""
    weights, used, width = np.zeros(memory.policy.weights.shape, np.float32), used_taps(memory), network.width
    first, second, biases, last = _parts(weights, memory)
    first[:width, used], last[:, [*range(width), *UNITS + used]] = network.first, network.last
    biases[:width], second[:width, :width] = np.hsplit(network.second, [1])
    return weights


def _add_history(header: Header, plant: Any, taps: Array) -> None:
    """Each channel is kept as far back as a tap reads it."""
    depths, wrapped = np.ones(plant.zero + 1, int), np.flatnonzero(taps["period"]).max(initial=-1) + 1
    for end in ("near", "far"):
        np.maximum.at(depths, taps[end], 1 - taps[f"{end}_time"])
    starts, rests, drives = np.cumsum([0, *depths]), np.zeros(len(depths)), plant.drives
    for first in (plant.sent, plant.applied):
        rests[first : first + len(drives)] = (drives["idle"] - drives["middle"]) / drives["half"]
    angles = int(np.count_nonzero(plant.periods))
    header.define(CHANNELS=len(depths), PLACES=starts[-1], ANGLES=angles, WRAPPED_TAPS=max(wrapped, 1))
    header.define(SENT=plant.sent, APPLIED=plant.applied, SUMS=plant.sums, CLOCK=plant.clock)
    reads_applied = depths[plant.applied : plant.applied + len(drives)].max() > 1
    header.define(READS_APPLIED=int(reads_applied), READS_CLOCK=int(depths[plant.clock] > 1))
    header.table("starts", starts, np.uint16)
    header.table("nears", starts[taps["near"]] - taps["near_time"], np.uint16)
    header.table("fars", starts[taps["far"]] - taps["far_time"], np.uint16)
    header.table("tap_periods", taps["period"][:wrapped])
    header.table("periods", plant.periods)
    header.table("rests", rests)
    header.table("spans", np.transpose([drives[name] for name in ("middle", "half", "low", "high", "idle")]))
    header.cycles += int(
        starts[-1] * _PLACE_CYCLES + len(taps) * _TAP_CYCLES + (angles + wrapped) * _ANGLE_CYCLES
    )
    header.cycles += len(plant.periods) * _DIMENSION_CYCLES + len(drives) * _DRIVE_CYCLES


def write(header: Header, learner: RigLearner, network: Network | None = None) -> None:
    """With the learner's own network in float32, or else with this one in fixed point."""
    memory, used, fixed = learner.memory, used_taps(learner.memory), network is not None
    p, policy, k = memory.parameters, memory.policy, memory.parameters.tuning
    taps = p.taps.policy[used]
    add_network(header, network or network_of(memory), fixed)
    add_inputs(header, Inputs(taps["shape"], policy.scales["centre"][used], gains(memory)[used]), fixed)
    _add_history(header, p.plant, taps)
    header.define(STRIDE=policy.style.stride, DELAY_TICKS=memory.experience.counts.delay)
    header.define(AUTHORITY=policy.style.authority, OVERDRIVE=k.overdrive, LONGEST_GLITCH=LONGEST_GLITCH)
    header.define(FULL_AT=(k.overdrive**2 - 1) ** -0.5)
    header.define(FOLLOWS=len(p.plant.follows), SUM_KEEP=k.sum_keep, SUM_RATE=k.sum_rate)
    header.table("leaps", policy.leaps * np.isin(np.arange(len(policy.leaps)), p.plant.readings))
    header.define(TRIM_RATE=k.trim_rate, TRIM_BAND=k.trim_band, PATIENCE=PATIENCE)
    header.table("follows", p.plant.follows[["reading", "setpoint"]].tolist(), np.uint16)
    header.table("noises", policy.noises)
    header.table(
        "most_trims", k.most_trim * policy.scales["spread"][: len(policy.noises)] * (policy.noises > 0)
    )
    header.cycles += len(p.plant.follows) * _TRIM_CYCLES
    header.code(_CODE)
    header.code_bytes += _CODE_BYTES + _TRIM_BYTES * bool(len(p.plant.follows))
