/* For the tests: reads float32 states on stdin, and writes the exported policy's action for each as a byte. */
#include <stdio.h>

#include "policy.h"

int main(void) {
#ifdef POLICY_STATES
  float state[1];
  while (fread(state, sizeof state, 1, stdin)) putchar(policy_action((uint32_t)state[0]));
#else
  float state[POLICY_DIMENSIONS];
  while (fread(state, sizeof state, 1, stdin)) putchar(policy_action(state));
#endif
  return 0;
}
