/* One way to call an exported policy of any kind. What its header does not define is 0. */
#include <tickwise.h>

#include "policy.h"

#ifndef POLICY_DIMENSIONS
#define POLICY_DIMENSIONS 0
#endif
#ifndef POLICY_STATES
#define POLICY_STATES 0
#endif
#ifndef POLICY_ACTIONS
#define POLICY_ACTIONS 0
#endif
#ifndef POLICY_DRIVES
#define POLICY_DRIVES 0
#endif
#ifndef POLICY_STEP_US
#define POLICY_STEP_US 0
#endif

/* Returns the action, or else fills in `drives`. A discrete state is `index`. */
static uint8_t any_policy(bool first, const float *state, uint32_t index, float *drives) {
  (void)first, (void)state, (void)index, (void)drives;
#if POLICY_DRIVES
  static policy_memory memory;
  if (first) policy_reset(&memory);
  policy_step(&memory, state, drives);
  return 0;
#elif POLICY_STATES
  return policy_action(index);
#else
  return policy_action(state);
#endif
}
