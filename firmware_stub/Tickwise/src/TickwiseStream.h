// Writing to an Arduino Stream, whichever core it comes from. SPDX-License-Identifier: MIT
#ifndef TICKWISE_STREAM_H
#define TICKWISE_STREAM_H

#include <Arduino.h>

// What tickwise_write needs: it sends as many of the bytes as there is room for, and returns how many.
//
// Some cores never report any room. There it sends them all, which takes as long as they do on the line.
inline size_t tickwiseWrite(Stream &port, const uint8_t *bytes, size_t count) {
  static bool reportsRoom = false;
  size_t sent = 0;
  while (sent < count) {  // An RP2040's UART reports one byte at a time.
    int room = port.availableForWrite();
    if (room > 0) reportsRoom = true;
    else if (reportsRoom) break;
    size_t piece = room > 0 && (size_t)room < count - sent ? room : count - sent;
    size_t written = port.write(bytes + sent, piece);
    sent += written;
    if (written < piece) break;  // A USB port that nobody has open.
  }
#ifdef TEENSYDUINO
  if (&port == &Serial) Serial.send_now();  // A Teensy 3 would hold a short packet for 5 ms.
#endif
  return sent;
}

#endif
