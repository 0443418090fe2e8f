// A start for your own rig: a motor on an H-bridge is to bring a potentiometer to its middle.
// Change the parts marked EDIT, upload, and try the wiring with
//     controller check --link PORT
// Its actions are discrete. For a real-valued drive and a setpoint, see the Servo example.
#include <TickwisePlant.h>

// EDIT: the pins.
const uint8_t SENSOR = A0, MOTOR_FORWARD = 5, MOTOR_BACK = 6, STOP_BUTTON = 2;  // The button goes to ground.

// EDIT: the state has two numbers, the position and its change in one tick.
struct Rig : TickwisePlant<2> {
  float position = 0;
  uint8_t driving = 1;

  // EDIT: the actions are back, rest and forward. Safety is the plant's job: a learner will try everything.
  uint8_t act(uint8_t action) override {
    if ((action == 0 && position < 0.05f) || (action == 2 && position > 0.95f)) action = 1;
    analogWrite(MOTOR_BACK, action == 0 ? 128 : 0);
    analogWrite(MOTOR_FORWARD, action == 2 ? 128 : 0);
    return driving = action;
  }

  void goSafe() override { act(1); }

  // EDIT: the state and the reward.
  void sense(tickwise_reading &now) override {
    float before = position;
    now.state[0] = position = analogRead(SENSOR) / 1023.0f;
    now.state[1] = position - before;
    now.reward = -fabs(position - 0.5f);
    act(driving);  // The limits hold even when no new action comes.
  }

  // EDIT: get ready for an episode, with no delay(). This one waits half a second for the rig to settle.
  bool reset(uint32_t ms, tickwise_reading &first) override {
    if (ms < 500) return false;
    sense(first);
    first.state[1] = 0;
    return true;
  }
} rig;

void setup() {
  pinMode(MOTOR_FORWARD, OUTPUT);
  pinMode(MOTOR_BACK, OUTPUT);
  pinMode(STOP_BUTTON, INPUT_PULLUP);
#if !defined(__AVR__) && !defined(ESP8266)  // These two have no other width.
  analogReadResolution(10);                 // An ESP32 starts with 12 bits or more.
#endif
  Serial.begin(115200);

  // EDIT: what the controller is told.
  rig.addReading("position", "", 0, 1);
  rig.addReading("change", "", -0.1f, 0.1f);
  rig.spec.actions = 3;
  rig.spec.reward_low = -0.5f;
  rig.begin(Serial, "my-rig", 50, 200);  // At 50 Hz, with episodes of 200 ticks.
}

void loop() {
  // The fault lasts until the board is reset. rig.clearFault() would end it sooner.
  if (digitalRead(STOP_BUTTON) == LOW) rig.fault("the stop button was pressed");
  rig.poll();
}
