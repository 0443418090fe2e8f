// A simulated plant that needs no wiring. Upload it, close the serial monitor, and run
//     controller run --link PORT
#include <TickwiseStream.h>
#include <tickwise.h>

#include "mountain_car.h"

#ifdef __AVR__
#include <avr/sleep.h>
#endif

#ifndef BAUD
#define BAUD 115200
#endif

static tickwise_plant plant;

int tickwise_read() { return Serial.read(); }

size_t tickwise_write(const uint8_t *bytes, size_t count) { return tickwiseWrite(Serial, bytes, count); }

uint32_t tickwise_micros() { return micros(); }

// Optional. A byte wakes the chip, and so does the clock's interrupt, every 1,024 us at 16 MHz.
static void doze(uint16_t spare_us) {
#if defined(__AVR__) && F_CPU >= 16000000L
  if (spare_us < 1100) return;
  noInterrupts();
  if (!Serial.available()) {
    sleep_enable();
    interrupts();  // This takes effect after the next instruction, so no byte slips in before the sleep.
    sleep_cpu();
    sleep_disable();
  }
  interrupts();
#else
  (void)spare_us;
#endif
}

void setup() {
  Serial.begin(BAUD);
  mountain_car_begin(&plant);
}

void loop() { doze(tickwise_poll(&plant)); }
