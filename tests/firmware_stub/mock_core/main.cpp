#include "Arduino.h"

Mock mock;
SerialPort Serial;
void setup(), loop();

extern "C" void power_up() { setup(); }

extern "C" void run_loop(int micros) {
  loop();
  pass(micros);
}
