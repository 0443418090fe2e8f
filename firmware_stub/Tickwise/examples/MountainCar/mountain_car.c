/* Mountain car: Xia and Zhao, equation 26. The actions push left, coast and push right. */
#include "mountain_car.h"

#define NAME "mountain-car"
#define LEFT -1.2f
#define GOAL 0.5f
#define TOP_SPEED 0.07f
#define STEP_LIMIT 500

static const float low[] = {LEFT, -TOP_SPEED}, high[] = {GOAL, TOP_SPEED};
static const tickwise_spec spec = {
    .name = NAME, .period_us = PERIOD_US, .actions = 3, .dimensions = 2, .low = low, .high = high,
    .reward_low = -1.0f, .reward_high = 0.0f, .discount = 0.99f, .stepped = true, .step_us = 10000,
};
static float memory[TICKWISE_MEMORY(2, sizeof NAME)];

static float position, velocity;
static uint16_t steps;

/* cos(3x) on the track, from the series for half that angle, since a bare board has no maths library. */
static float slope(float x) {
  float q = 2.25f * x * x, c = 1.0f / 40320 - q * (1.0f / 3628800 - q * (1.0f / 479001600));
  c = 1.0f - q * (0.5f - q * (1.0f / 24 - q * (1.0f / 720 - q * c)));
  return 2.0f * c * c - 1.0f;
}

void mountain_car_begin(tickwise_plant *plant) { tickwise_begin(plant, &spec, memory, sizeof memory); }

bool tickwise_reset(bool begin, tickwise_reading *first) {
  (void)begin;
  first->state[0] = position = -0.523598776f;
  first->state[1] = velocity = 0.0f;
  steps = 0;
  return true;
}

void tickwise_sense(tickwise_reading *reading) {
  velocity += 0.001f * (float)(reading->action - 1) - 0.0025f * slope(position);
  velocity = velocity > TOP_SPEED ? TOP_SPEED : velocity < -TOP_SPEED ? -TOP_SPEED : velocity;
  position += velocity;
  if (position <= LEFT) {
    position = LEFT;
    velocity = 0.0f;
  }
  reading->terminated = position >= GOAL;
  reading->truncated = ++steps >= STEP_LIMIT;
  reading->state[0] = reading->terminated ? GOAL : position;
  reading->state[1] = velocity;
  reading->reward = reading->terminated ? 0.0f : -1.0f;
}

/* A simulation has no motor to start or stop. */
uint8_t tickwise_actuate(uint8_t action) { return action; }
void tickwise_go_safe(void) {}
