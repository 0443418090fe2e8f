/* Takes the place of the example plant and of tickwise.c: the board runs only an exported policy, and the plant is
 * simulated at the other end of its line. All goes as 32-bit floats, low byte first.
 *
 * The board begins with what the policy is for. Each request is a state and whether it is an episode's first, and
 * each reply the action, or the drives, and the microseconds that the choice took. */
#include "any_policy.h"
#include "mountain_car.h"

enum { ASKED = (POLICY_STATES ? 1 : POLICY_DIMENSIONS) + 1, ANSWERED = (POLICY_DRIVES ? POLICY_DRIVES : 1) + 1 };

static void send(const float *numbers, size_t size) {
  for (size_t sent = 0; sent < size;) sent += tickwise_write((const uint8_t *)numbers + sent, size - sent);
}

void mountain_car_begin(tickwise_plant *plant) {
  static const float shape[] = {POLICY_DIMENSIONS, POLICY_STATES, POLICY_ACTIONS, POLICY_DRIVES, POLICY_STEP_US};
  (void)plant;
  send(shape, sizeof shape);
}

uint16_t tickwise_poll(tickwise_plant *plant) {
  static float request[ASKED], reply[ANSWERED];
  static uint8_t taken;
  int byte;
  (void)plant;
  while ((byte = tickwise_read()) >= 0) {
    ((uint8_t *)request)[taken++] = (uint8_t)byte;
    if (taken == sizeof request) {
      uint32_t began = tickwise_micros();
      uint8_t action = any_policy(request[ASKED - 1] > 0, request, POLICY_STATES ? (uint32_t)request[0] : 0, reply);
      reply[ANSWERED - 1] = (float)(tickwise_micros() - began);
      if (!POLICY_DRIVES) reply[0] = action;
      send(reply, sizeof reply);
      taken = 0;
    }
  }
  return 50000;
}

void tickwise_go_safe(void) {}
