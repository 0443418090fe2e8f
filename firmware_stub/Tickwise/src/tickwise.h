/* The plant's side of the tickwise protocol, over a serial line. C99, with no heap and no dependency.
 *
 * Define the seven functions under "What you supply", describe the plant, and poll:
 *
 *     static tickwise_spec spec;
 *     static tickwise_plant plant;
 *     static float memory[TICKWISE_MEMORY(2, sizeof "my-rig")];
 *
 *     spec.name = "my-rig"; ...
 *     tickwise_begin(&plant, &spec, memory, sizeof memory);
 *     for (;;) tickwise_poll(&plant);
 *
 * For real-valued drives, setpoints, limits, names and units, begin with tickwise_begin_rig. An Arduino sketch
 * can use the class in TickwisePlant.h, which does all this.
 *
 * The library does the handshake, the ticks, the framing, the held action, the watchdog and latched
 * faults. Nothing in it blocks. Call it from one thread, and never from an interrupt.
 *
 * SPDX-License-Identifier: MIT */
#ifndef TICKWISE_H
#define TICKWISE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TICKWISE_VERSION_MAJOR 0
#define TICKWISE_VERSION_MINOR 2
#define TICKWISE_VERSION_PATCH 0
#define TICKWISE_VERSION "0.2.0"
#define TICKWISE_PROTOCOL_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif

/* What the plant says of itself. Start from all zeros, and leave it unchanged after tickwise_begin. */
typedef struct {
  const char *name;   /* Its first 64 bytes are used. */
  uint32_t period_us; /* 10 to 100,000,000; or 0 for lockstep, which steps once on each action. */
  uint8_t actions;    /* 1 to 128; or 0 for a rig with drives. */

  uint8_t dimensions;      /* For continuous states: 1 to 32, ... */
  const float *low, *high; /* ... with the bounds of each, which may be infinite, ... */
  uint32_t wraps;          /* ... and bit i set if the bounds of dimension i are the same point. */
  uint32_t states;         /* Or for discrete states: how many there are. */

  float reward_low, reward_high; /* The range of one step's reward; both 0 if it is not known. */
  float discount;                /* A suggestion below 1; 0 for none. */
  uint16_t watchdog_ticks;       /* Go safe after this many unanswered; 0 for 100 ms, and at least 5. */
  bool endless;                  /* The task has no episodes. */
  bool stepped;                  /* A simulation that moves only in tickwise_sense. Hardware is not. */
  uint32_t step_us;              /* The time that a simulation's step covers at any tick rate; else 0. */
} tickwise_spec;

typedef struct {
  float low, high;
} tickwise_range;

typedef struct {
  uint8_t reading, setpoint; /* Two dimensions of the state. */
} tickwise_follow;

typedef struct {
  uint8_t dimension;
  float low, high; /* One may be infinite. */
} tickwise_limit;

/* What else a plant may say of itself. Each part may be left zero. */
typedef struct {
  uint8_t drive_count; /* Up to 8 real-valued drives, in place of spec.actions. */
  const tickwise_range *drives;
  uint8_t follow_count; /* The readings that are to follow a setpoint. */
  const tickwise_follow *follows;
  uint8_t limit_count; /* The ranges that the controller is to keep inside. It may fail to: enforce them too. */
  const tickwise_limit *limits;
  const char *const *names; /* One for each dimension, and then for each drive, of up to 64 bytes. */
  const char *const *units; /* Likewise. */
} tickwise_rig;

/* One state, which you fill in. Each field but `state` and `action` starts as zero. */
typedef struct {
  float *state;    /* Room for spec.dimensions numbers, ... */
  uint32_t index;  /* ... or the discrete state, from 0. */
  float reward;    /* For the interval that has just ended. */
  uint8_t action;  /* The one that drove that interval. Change it only if something else really did. */
  bool terminated; /* Nothing more can be earned, as at a goal. */
  bool truncated;  /* The episode is cut short, as by a time limit. */
} tickwise_reading;

/* ---- What you supply. None of these may block. ---- */

/* The next byte that has come, or -1. */
int tickwise_read(void);

/* Send as many of these bytes as there is room for, even none, and return how many. */
size_t tickwise_write(const uint8_t *bytes, size_t count);

/* A steady clock in microseconds, which wraps at 2^32. */
uint32_t tickwise_micros(void);

/* Get ready for an episode. It is called on every poll, at first with `begin` true, until it fills in the
 * first state and returns true. Leave the plant safe then. If it is given up, tickwise_go_safe is called. */
bool tickwise_reset(bool begin, tickwise_reading *first);

/* Apply an action now, and hold it. Return it, or return the one that you applied in its place.
 * With drives, take their values from tickwise_drives, and return `action` as it is. */
uint8_t tickwise_actuate(uint8_t action);

/* Measure, at a deadline. A stepped simulation first takes one step with reading->action. */
void tickwise_sense(tickwise_reading *reading);

/* Stop every actuator. It is called at the start, at the end of each episode, when the watchdog fires,
 * on a fault, and when the controller leaves or dies. It may be called when the plant is safe already. */
void tickwise_go_safe(void);

/* ---- What the library supplies. ---- */

typedef struct {
  uint16_t tick;
  uint8_t action;
} tickwise_answer;

/* All is private but `rejected`. The fields in most use come first, where AVR reaches them in one step. */
typedef struct tickwise_plant {
  uint32_t crc;              /* Of the frame that is being made, ... */
  uint16_t block, end, next; /* ... with its open COBS block, its end, and the next byte to go out. */
  uint8_t *window;           /* Holds `window_size` bytes of the frame, from `window_start` on. */
  uint16_t window_start;
  uint8_t window_size;
  bool unfinished; /* The frame goes on past the window. */
  const tickwise_spec *spec;
  const char *fault;
  uint8_t phase, flags, reply, actions;
  bool state_due;
  uint16_t tick, age, watchdog_ticks;
  tickwise_answer held, at_midpoint;
  /* A rig has its own versions of these three, so that no other plant links its code. */
  void (*put_hello)(struct tickwise_plant *), (*put_action)(struct tickwise_plant *);
  void (*parse)(struct tickwise_plant *, uint8_t);
  uint16_t rejected; /* Frames that were damaged or not valid. */
  uint32_t owner;
  tickwise_reading reading;
  uint32_t deadline, reply_to, sensed_at, held_leads_at, lease_ends, round_trip_us, late_us;
  const tickwise_rig *rig;
  struct tickwise_parser {
    uint32_t crc, fields[3], upper;
    uint8_t left_in_block, code, count, left_in_field, sign, items, type, spare, marker, drive, slot;
  } parser;
} tickwise_plant;

/* How many floats of memory a plant needs, given its dimensions (0 if discrete). The name takes none. */
#define TICKWISE_MEMORY(dimensions, name_size) ((9 * (dimensions) + 55) / 4)
#define TICKWISE_RIG_MEMORY(dimensions, drives) (TICKWISE_MEMORY(dimensions, 0) + 6 * (drives))

/* Go safe, and wait for a controller. `spec` and `memory` must last; `size` is in bytes. Returns false if the
 * memory is too small, and the plant then stays safe and silent. The controller names other flaws of a spec. */
bool tickwise_begin(tickwise_plant *plant, const tickwise_spec *spec, float *memory, size_t size);

/* The same, for a plant with a `rig`, which must last too, and TICKWISE_RIG_MEMORY. It also returns false if all
 * that the plant says of itself is over a message's 1,024 bytes. */
bool tickwise_begin_rig(tickwise_plant *plant, const tickwise_spec *spec, const tickwise_rig *rig, float *memory,
                        size_t size);

/* The drives that an action stands for, in tickwise_actuate and tickwise_sense. They are finite, and clamped to
 * their ranges. If you apply other values, write those here, and the learner learns from them. */
float *tickwise_drives(tickwise_plant *plant, uint8_t action);

/* Do what is due. Call it as often as you can: the time between calls is the ticks' jitter. Returns how many
 * microseconds you may sleep unless a byte comes. While that is not 0 no frame is half written, so you may
 * print a line of ASCII text on the same port, and the controller shows it. */
uint16_t tickwise_poll(tickwise_plant *plant);

/* Latch a fault: go safe, end the episode, and start no other until it is cleared. The controller shows the
 * first 31 bytes of `text`, which must last; with NULL nothing is latched. Your functions may call this. */
void tickwise_fault(tickwise_plant *plant, const char *text);
void tickwise_clear_fault(tickwise_plant *plant);

#ifdef __cplusplus
}
#endif

#endif
