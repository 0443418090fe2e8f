// A plant for an Arduino sketch, over any Stream. Derive one object from TickwisePlant, and give it
// sense, drive (or act), reset and goSafe, none of which may block:
//
//     struct Rig : TickwisePlant<2, 1> { ... } rig;  // Two numbers in its state, and one drive.
//
//     void setup() {
//       Serial.begin(115200);
//       uint8_t level = rig.addReading("level", "m", 0, 1);
//       rig.addSetpoint("wanted", level, 0.2, 0.8);
//       rig.addDrive("pump", "V", 0, 12);
//       rig.begin(Serial, "tank", 10, 600);  // At 10 Hz, with episodes of 600 ticks.
//     }
//     void loop() { rig.poll(); }
//
// It defines the seven functions that tickwise.h asks for. SPDX-License-Identifier: MIT
#ifndef TICKWISE_PLANT_H
#define TICKWISE_PLANT_H

#include "TickwiseStream.h"
#include "tickwise.h"

// The part that is the same for plants of every size.
class TickwiseCore {
 public:
  // Fill in the state and the reward, at each tick. Set `now.terminated` if nothing more can be earned.
  virtual void sense(tickwise_reading &now) = 0;

  // Apply the drives, which are within their ranges, and hold them. If you apply others, write those back.
  virtual void drive(float * /* drives */) {}

  // For discrete actions, in place of `drive`: apply one and return it, or the one that you applied instead.
  virtual uint8_t act(uint8_t action) { return action; }

  // Get ready for an episode. It is called on every poll, with the milliseconds since the first call, until it
  // fills in the first state and returns true. goSafe follows.
  virtual bool reset(uint32_t ms, tickwise_reading &first) = 0;

  // Stop every actuator.
  virtual void goSafe() = 0;

  // Call it as often as you can. See tickwise_poll.
  uint16_t poll() { return tickwise_poll(&plant); }

  // Go safe, and stay so until clearFault. The controller shows `text`, which must last.
  void fault(const char *text) { tickwise_fault(&plant, text); }
  void clearFault() { tickwise_clear_fault(&plant); }

  // The number of this tick in its episode: 0 in `reset`, and from 1 in `sense`.
  uint32_t tick() const { return ticks; }

  // Set `actions` here for a discrete plant, or any hint that tickwise.h lists, before `begin`.
  tickwise_spec spec = {};

  // What the library's callbacks need.
  static TickwiseCore *&running() {
    static TickwiseCore *only;
    return only;
  }

  Stream *port = nullptr;

  bool onReset(bool begin, tickwise_reading &first) {
    if (begin) resetAt = millis();
    ticks = 0;
    if (!reset(millis() - resetAt, first)) return false;
    goSafe();
    return true;
  }

  uint8_t onAction(uint8_t action) {
    if (!rig.drive_count) return act(action);
    drive(tickwise_drives(&plant, action));
    return action;
  }

  void onTick(tickwise_reading &now) {
    now.truncated = ++ticks == episodeTicks && episodeTicks;
    sense(now);
  }

 protected:
  tickwise_plant plant = {};
  tickwise_rig rig = {};
  uint32_t ticks = 0, episodeTicks = 0, resetAt = 0;
};

// DIMENSIONS counts the readings and the setpoints. With no DRIVES, set `spec.actions`.
template <uint8_t DIMENSIONS, uint8_t DRIVES = 0>
class TickwisePlant : public TickwiseCore {
  static_assert(DIMENSIONS >= 1 && DIMENSIONS <= 32, "a state has 1 to 32 dimensions");
  static_assert(DRIVES <= 8, "a plant has at most 8 drives");

 public:
  // Each of these two adds the state's next dimension, and returns its index. Texts must last.
  uint8_t addReading(const char *name, const char *unit, float low, float high) {
    uint8_t index = spec.dimensions++;
    if (!holds(index < DIMENSIONS)) return 0;
    names[index] = name;
    units[index] = unit;
    lows[index] = low;
    highs[index] = high;
    return index;
  }

  uint8_t addSetpoint(const char *name, uint8_t reading, float low, float high) {
    if (!holds(reading < DIMENSIONS && rig.follow_count < DIMENSIONS)) return 0;
    uint8_t index = addReading(name, units[reading], low, high);
    follows[rig.follow_count++] = {reading, index};
    return index;
  }

  // The controller tries to keep the reading inside this range.
  void addLimit(uint8_t reading, float low, float high) {
    if (holds(rig.limit_count < DIMENSIONS)) limits[rig.limit_count++] = {reading, low, high};
  }

  void addDrive(const char *name, const char *unit, float low, float high) {
    if (!holds(rig.drive_count != DRIVES)) return;
    names[DIMENSIONS + rig.drive_count] = name;
    units[DIMENSIONS + rig.drive_count] = unit;
    ranges[rig.drive_count++] = {low, high};
  }

  // Go safe, and wait for a controller. A rate of 0 is lockstep, and episodes of 0 ticks have no time limit.
  // If it cannot begin, it prints why on the port, and the plant stays safe.
  bool begin(Stream &stream, const char *name, float hertz, uint32_t ticksPerEpisode = 0) {
    running() = this;
    port = &stream;
    episodeTicks = ticksPerEpisode;
    spec.name = name;
    spec.low = lows;
    spec.high = highs;
    rig.drives = ranges;
    rig.follows = follows;
    rig.limits = limits;
    rig.names = names;
    rig.units = units;
    if (!holds(spec.dimensions == DIMENSIONS && rig.drive_count == DRIVES))
      return refuse(F("what was added does not match TickwisePlant<DIMENSIONS, DRIVES>"));
    if (hertz != 0 && !(hertz >= 0.01f && hertz <= 1e5f)) return refuse(F("the rate is not 0.01 to 100,000 Hz"));
    spec.period_us = hertz != 0 ? (uint32_t)(1e6f / hertz + 0.5f) : 0;
    return tickwise_begin_rig(&plant, &spec, &rig, memory, sizeof memory) ||
           refuse(F("the names, units and bounds are over a message's 1,024 bytes"));
  }

 private:
  bool holds(bool condition) { return sound = sound && condition; }

  template <class Text>
  bool refuse(Text why) {
    goSafe();
    port->println(why);
    return false;
  }

  bool sound = true;
  const char *names[DIMENSIONS + DRIVES] = {}, *units[DIMENSIONS + DRIVES] = {};
  float lows[DIMENSIONS], highs[DIMENSIONS], memory[TICKWISE_RIG_MEMORY(DIMENSIONS, DRIVES)];
  tickwise_range ranges[DRIVES ? DRIVES : 1];
  tickwise_follow follows[DIMENSIONS];
  tickwise_limit limits[DIMENSIONS];
};

// Inline, so that several files may include this one; and kept, since only the C library calls them.
#define TICKWISE_CALLBACK extern "C" inline __attribute__((used))
TICKWISE_CALLBACK int tickwise_read() { return TickwiseCore::running()->port->read(); }
TICKWISE_CALLBACK size_t tickwise_write(const uint8_t *bytes, size_t count) {
  return tickwiseWrite(*TickwiseCore::running()->port, bytes, count);
}
TICKWISE_CALLBACK uint32_t tickwise_micros() { return micros(); }
TICKWISE_CALLBACK bool tickwise_reset(bool begin, tickwise_reading *first) {
  return TickwiseCore::running()->onReset(begin, *first);
}
TICKWISE_CALLBACK uint8_t tickwise_actuate(uint8_t action) { return TickwiseCore::running()->onAction(action); }
TICKWISE_CALLBACK void tickwise_sense(tickwise_reading *now) { TickwiseCore::running()->onTick(*now); }
TICKWISE_CALLBACK void tickwise_go_safe() {
  if (TickwiseCore::running()) TickwiseCore::running()->goSafe();
}
#undef TICKWISE_CALLBACK

#endif
