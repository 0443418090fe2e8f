// An Arduino core on a clock that the tests control. `mock` says in which ways it differs from the others.
#pragma once
#include <math.h>
#include <stddef.h>
#include <stdint.h>

struct Mock {
  int buffer;       // The bytes that the port holds. A write of more waits for the line.
  int most_room;    // The most that availableForWrite reports.
  int byte_us;      // On the line; 0 while the host does not read.
  int write_us;     // That each write waits, as for a USB packet.
  int hold_us;      // For which a short packet is held back, unless it is sent with send_now.
  int closed;       // A USB port that nobody has open takes nothing.
  int adc_bits, millivolts, duty[8];
  int now, waited_us, queued, held_until, line_at, sent_count, received_count, taken;
  uint8_t sent[1 << 16], received[1 << 16];
};
extern "C" {
extern Mock mock;
}

inline void pass(int micros) {
  mock.now += micros;
  if (!mock.byte_us || mock.now < mock.held_until) mock.line_at = mock.now;
  for (; mock.queued && mock.byte_us && mock.now - mock.line_at >= mock.byte_us; mock.queued--) mock.line_at += mock.byte_us;
  if (!mock.queued) mock.line_at = mock.now;
}

struct Stream {
  int read() { return mock.taken < mock.received_count ? mock.received[mock.taken++] : -1; }
  int availableForWrite() { return fmin(mock.buffer - mock.queued, mock.most_room); }
  size_t write(const uint8_t *bytes, size_t count) {
    if (mock.closed) return 0;
    int began = mock.now;
    mock.held_until = mock.now + mock.hold_us;
    for (size_t i = 0; i < count; i++) {
      while (mock.queued == mock.buffer && mock.now - began < 1000000) pass(10);
      mock.sent[mock.sent_count++] = bytes[i];
      mock.queued++;
    }
    pass(mock.write_us);
    mock.waited_us += mock.now - began;
    return count;
  }
  void println(const char *text) {
    while (*text) write((const uint8_t *)text++, 1);
    write((const uint8_t *)"\n", 1);
  }
};

struct SerialPort : Stream {
  void begin(long) {}
#ifdef TEENSYDUINO
  void send_now() { mock.held_until = 0; }
#endif
};
extern SerialPort Serial;

// Real cores take these names as macros.
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define constrain(x, low, high) min(max(x, low), high)
#define F(text) text
#define LOW 0
#define HIGH 1
#define TWO_PI 6.283185307179586
enum { A0, OUTPUT, INPUT_PULLUP, CHANGE };

inline unsigned long micros() { return mock.now; }
inline unsigned long millis() { return mock.now / 1000; }
inline void pinMode(int, int) {}
inline int digitalRead(int) { return HIGH; }
inline void analogWrite(int pin, int duty) { mock.duty[pin] = duty; }
inline void analogReadResolution(int bits) { mock.adc_bits = bits; }
inline int analogRead(int) { return mock.millivolts * ((1 << mock.adc_bits) - 1) / 1000; }  // Of 1 V.
inline void noInterrupts() {}
inline void interrupts() {}
inline int digitalPinToInterrupt(int pin) { return pin; }
inline void attachInterrupt(int, void (*)(), int) {}
inline long random(long low, long) { return low; }
