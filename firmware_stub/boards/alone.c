/* Takes the place of tickwise.c: an exported policy drives the plant for one episode, with no controller and
 * as fast as the board can. It then prints how the episode ended, and the time that a choice took. */
#include <tickwise.h>

#include "policy.h"

static void print(const char *text) {
  while (*text) text += tickwise_write((const uint8_t *)text, 1);
}

static void print_number(uint32_t number) {
  char digit[2] = {(char)('0' + number % 10), 0};
  if (number >= 10) print_number(number / 10);
  print(digit);
}

bool tickwise_begin(tickwise_plant *plant, const tickwise_spec *spec, float *memory, size_t size) {
  static tickwise_reading reading;
  uint32_t steps = 0, choosing_us = 0;
  (void)plant, (void)spec, (void)size;
  reading.state = memory;
  while (!tickwise_reset(!steps++, &reading)) {}
  for (steps = 0; !reading.terminated && !reading.truncated; steps++) {
    uint32_t began = tickwise_micros();
    uint8_t action = policy_action(reading.state);
    choosing_us += tickwise_micros() - began;
    reading.action = tickwise_actuate(action);
    tickwise_sense(&reading);
  }
  tickwise_go_safe();
  print(reading.terminated ? "reached the goal in " : "did not reach the goal in ");
  print_number(steps);
  print(" steps; a choice took ");
  print_number(choosing_us / steps);
  print(" us\n");
  return true;
}

uint16_t tickwise_poll(tickwise_plant *plant) {
  (void)plant;
  return 50000;
}
