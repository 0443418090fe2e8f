// A position servo: a DC motor on an H-bridge, and a quadrature encoder. Power it up at mid-travel.
//     controller check --link PORT --baud 500000
#include <TickwisePlant.h>
const uint8_t ENCODER_A = 2, ENCODER_B = 3, MOTOR_FORWARD = 5, MOTOR_BACK = 6;
volatile long counts;  // 2,048 a turn.
void onEdgeA() { counts = counts + (digitalRead(ENCODER_A) != digitalRead(ENCODER_B) ? 1 : -1); }
void onEdgeB() { counts = counts + (digitalRead(ENCODER_A) == digitalRead(ENCODER_B) ? 1 : -1); }
float angle() { noInterrupts(); long n = counts; interrupts(); return n * float(TWO_PI / 2048); }
void motor(float u) { analogWrite(MOTOR_FORWARD, u > 0 ? 255 * u : 0); analogWrite(MOTOR_BACK, u < 0 ? -255 * u : 0); }

struct PositionServo : TickwisePlant<2, 1> {
  float target;
  void sense(tickwise_reading &now) override {
    if (tick() % 100 == 0 && tick() < 200) target = random(-2000, 2001) / 1000.0f;
    now.state[0] = angle();
    now.state[1] = target;
    now.reward = -fabs(now.state[0] - target) / 4;
  }
  void drive(float *u) override { motor(u[0]); }
  bool reset(uint32_t ms, tickwise_reading &first) override {  // Go home for 0.7 s.
    motor(constrain(-3 * angle(), -0.6f, 0.6f));
    if (ms >= 700) sense(first);
    return ms >= 700;
  }
  void goSafe() override { motor(0); }
} servo;

void setup() {
  pinMode(ENCODER_A, INPUT_PULLUP);
  pinMode(ENCODER_B, INPUT_PULLUP);
  attachInterrupt(digitalPinToInterrupt(ENCODER_A), onEdgeA, CHANGE);
  attachInterrupt(digitalPinToInterrupt(ENCODER_B), onEdgeB, CHANGE);
  Serial.begin(500000);
  servo.addLimit(servo.addReading("angle", "rad", -3, 3), -3, 3);
  servo.addSetpoint("target", 0, -2, 2);
  servo.addDrive("duty", "", -1, 1);
  servo.begin(Serial, "servo", 100, 200);  // At 100 Hz, with episodes of 200 ticks.
}
void loop() { servo.poll(); }
