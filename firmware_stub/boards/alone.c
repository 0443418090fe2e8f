/* Takes the place of tickwise.c: an exported policy drives the plant, with no controller. After each episode it
 * prints how that ended, and the time that a choice took. A simulation runs as fast as the board can. */
#include "any_policy.h"

#define LONGEST_EPISODE 10000 /* Steps, for a plant that ends none. */

enum { STOPPED, FAULTY, WILL_RESET, IN_RESET, RUNNING };

static uint8_t phase;
static uint32_t steps, choosing_us;
static float earned, drives[8];

static void print(const char *text) {
  while (*text) text += tickwise_write((const uint8_t *)text, 1);
}

static void print_number(uint32_t number, uint8_t decimals) {
  char digit[2] = {(char)('0' + number % 10), 0};
  if (number >= 10 || decimals) print_number(number / 10, decimals ? decimals - 1 : 0);
  if (decimals == 1) print(".");
  print(digit);
}

static void stop(const char *why, const char *detail) {
  phase = STOPPED;
  tickwise_go_safe();
  print("stopped: ");
  print(why);
  print(detail);
  print("\n");
}

static uint8_t choose(const tickwise_plant *p) {
  uint8_t action = any_policy(!steps, p->reading.state, p->reading.index, drives);
  for (uint8_t i = 0; i != POLICY_DRIVES; i++) {
    const tickwise_range *range = p->rig->drives + i;
    drives[i] = drives[i] > range->high ? range->high : drives[i] >= range->low ? drives[i] : range->low;
  }
  return action;
}

static void act(tickwise_plant *p) {
  uint32_t began = tickwise_micros();
  uint8_t action = choose(p);
  choosing_us += tickwise_micros() - began;
  p->reading.action = tickwise_actuate(action);
  p->deadline += p->spec->period_us;
}

static void end_episode(const tickwise_plant *p) {
  phase = WILL_RESET;
  tickwise_go_safe();
  print(p->reading.terminated ? "terminated after " : "truncated after ");
  print_number(steps, 0);
  print(earned < 0 ? " steps, with a return of -" : " steps, with a return of ");
  print_number((uint32_t)(100 * (earned < 0 ? -earned : earned) + 0.5f), 2);
  print("; a choice took ");
  print_number(choosing_us / steps, 0);
  print(" us\n");
}

static void keep_resetting(tickwise_plant *p) {
  bool begin = phase == WILL_RESET;
  phase = IN_RESET;
  if (!tickwise_reset(begin, &p->reading) || phase != IN_RESET) return;
  phase = RUNNING;
  steps = choosing_us = 0;
  earned = 0;
  p->deadline = tickwise_micros();
  act(p);
}

static void step(tickwise_plant *p) {
  p->reading.reward = 0;
  p->reading.terminated = p->reading.truncated = false;
  tickwise_sense(&p->reading);
  earned += p->reading.reward;
  if (phase != RUNNING) return;
  if (++steps == LONGEST_EPISODE || p->reading.terminated || p->reading.truncated) end_episode(p);
  else act(p);
}

static const char *misfit(const tickwise_spec *spec, uint8_t drive_count) {
#if POLICY_STEP_US
  uint32_t step_us = spec->step_us ? spec->step_us : spec->period_us, learned = POLICY_STEP_US;
  if (step_us && (step_us > learned + learned / 100 || step_us < learned - learned / 100)) return "another tick rate";
#endif
  if (spec->dimensions != POLICY_DIMENSIONS || spec->states != POLICY_STATES) return "other states";
  return spec->actions != POLICY_ACTIONS || drive_count != POLICY_DRIVES ? "other actions" : NULL;
}

bool tickwise_begin_rig(tickwise_plant *p, const tickwise_spec *spec, const tickwise_rig *rig, float *state,
                        size_t size) {
  const char *problem = misfit(spec, rig ? rig->drive_count : 0);
  (void)size;
  p->spec = spec;
  p->rig = rig;
  p->reading.state = state;
  phase = WILL_RESET;
  tickwise_go_safe();
  if (problem) stop("the policy is for a plant with ", problem);
  return true;
}

bool tickwise_begin(tickwise_plant *p, const tickwise_spec *spec, float *state, size_t size) {
  return tickwise_begin_rig(p, spec, NULL, state, size);
}

float *tickwise_drives(tickwise_plant *p, uint8_t action) {
  (void)p, (void)action;
  return drives;
}

uint16_t tickwise_poll(tickwise_plant *p) {
  if (phase == WILL_RESET || phase == IN_RESET) keep_resetting(p);
  else if (phase == RUNNING && (p->spec->stepped || (int32_t)(tickwise_micros() - p->deadline) >= 0)) step(p);
  if (phase > FAULTY) return 0;
  tickwise_go_safe(); /* A callback that latched a fault may have moved something since. */
  return 50000;
}

void tickwise_fault(tickwise_plant *p, const char *text) {
  (void)p;
  if (phase <= FAULTY || !text) return;
  stop("a fault was latched: ", text);
  phase = FAULTY;
}

void tickwise_clear_fault(tickwise_plant *p) {
  (void)p;
  if (phase == FAULTY) phase = WILL_RESET;
}
