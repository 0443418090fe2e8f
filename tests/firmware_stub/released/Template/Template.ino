// A start for your own rig: a motor on an H-bridge is to bring a potentiometer to its middle.
// Change the parts marked EDIT, upload, and try the wiring with
//     controller check --link PORT
#include <tickwise.h>

// EDIT: the pins.
const uint8_t SENSOR = A0, MOTOR_FORWARD = 5, MOTOR_BACK = 6, STOP_BUTTON = 2;  // The button goes to ground.

// EDIT: the state is the position, and its change in one tick.
const char NAME[] = "my-rig";
const uint8_t DIMENSIONS = 2;
const float LOWEST[DIMENSIONS] = {0.0f, -0.1f}, HIGHEST[DIMENSIONS] = {1.0f, 0.1f};

static tickwise_spec spec;
static tickwise_plant plant;
static float memory[TICKWISE_MEMORY(DIMENSIONS, sizeof NAME)];
static float position;
static uint8_t driving = 1;
static uint16_t steps;

static float measure() { return analogRead(SENSOR) / 1023.0f; }

// EDIT: the actions are back, rest and forward. Safety is the plant's job: a learner will try everything.
uint8_t tickwise_actuate(uint8_t action) {
  if ((action == 0 && position < 0.05f) || (action == 2 && position > 0.95f)) action = 1;
  analogWrite(MOTOR_BACK, action == 0 ? 128 : 0);
  analogWrite(MOTOR_FORWARD, action == 2 ? 128 : 0);
  return driving = action;
}

void tickwise_go_safe() { tickwise_actuate(1); }

// EDIT: the state, the reward and the end of an episode.
void tickwise_sense(tickwise_reading *reading) {
  float before = position;
  reading->state[0] = position = measure();
  reading->state[1] = position - before;
  reading->reward = -fabs(position - 0.5f);
  reading->truncated = ++steps >= 200;
  tickwise_actuate(driving);  // The limits hold even when no new action comes.
}

// EDIT: get ready for an episode, with no delay(). This one waits half a second for the rig to settle.
bool tickwise_reset(bool begin, tickwise_reading *first) {
  static uint32_t began;
  if (begin) began = millis();
  if (millis() - began < 500) return false;
  first->state[0] = position = measure();
  first->state[1] = 0.0f;
  steps = 0;
  return true;
}

int tickwise_read() { return Serial.read(); }

size_t tickwise_write(const uint8_t *bytes, size_t count) {
  size_t room = Serial.availableForWrite();
  return Serial.write(bytes, count < room ? count : room);
}

uint32_t tickwise_micros() { return micros(); }

void setup() {
  pinMode(MOTOR_FORWARD, OUTPUT);
  pinMode(MOTOR_BACK, OUTPUT);
  pinMode(STOP_BUTTON, INPUT_PULLUP);
  Serial.begin(115200);

  // EDIT: what the controller is told.
  spec.name = NAME;
  spec.period_us = 20000;  // 50 Hz
  spec.actions = 3;
  spec.dimensions = DIMENSIONS;
  spec.low = LOWEST;
  spec.high = HIGHEST;
  spec.reward_low = -0.5f;
  spec.reward_high = 0.0f;
  if (!tickwise_begin(&plant, &spec, memory, sizeof memory)) Serial.println(F("the spec is not valid"));
}

void loop() {
  // The fault lasts until the board is reset. tickwise_clear_fault would end it sooner.
  if (digitalRead(STOP_BUTTON) == LOW) tickwise_fault(&plant, "the stop button was pressed");
  tickwise_poll(&plant);
}
