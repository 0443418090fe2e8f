/* For the tests: reads float32 states on stdin, and writes the exported policy's action for each as a byte,
 * or its drives as float32. For drives, each state is followed by whether it is an episode's first. */
#include <stdio.h>

#include "policy.h"

int main(void) {
#ifdef POLICY_STATES
  float state[1];
  while (fread(state, sizeof state, 1, stdin)) putchar(policy_action((uint32_t)state[0]));
#elif defined(POLICY_DRIVES)
  float state[POLICY_DIMENSIONS + 1], drives[POLICY_DRIVES];
  policy_memory memory;
  while (fread(state, sizeof state, 1, stdin)) {
    if (state[POLICY_DIMENSIONS] > 0) policy_reset(&memory);
    policy_step(&memory, state, drives);
    fwrite(drives, sizeof drives, 1, stdout);
  }
#else
  float state[POLICY_DIMENSIONS];
  while (fread(state, sizeof state, 1, stdin)) putchar(policy_action(state));
#endif
  return 0;
}
