/* See tickwise.h. SPDX-License-Identifier: MIT */
#include "tickwise.h"

#define LEASE_US 750000UL
#define REPEAT_US 100000UL
#define LONGEST_SLEEP_US 50000U /* So that a lapsed lease is soon noticed. */
#define WATCHDOG_US 100000UL
#define WATCHDOG_TICKS 5
#define MAX_NAME_BYTES 64
#define MAX_FAULT_BYTES 31
#define MAX_FRAME_BYTES (1024 + 7)
#define WINDOW_BYTES 52 /* Any STATUS fits, and with 5 more for each number, any STATE. */
#define CRC_RESIDUE 0x2144DF1CUL /* The CRC of any bytes followed by their own CRC. */

enum { OPEN = 1, RUN, ACTION, BYE, HELLO, STATE, STATUS };
enum { FIRST = 1, TERMINATED = 2, TRUNCATED = 4, WATCHDOG = 8, FAULTED = 16 };
enum { RUNNING, RESETTING, FAULT, BUSY, UNKNOWN };

/* What `reply` holds, besides BUSY and UNKNOWN. */
enum { NO_REPLY, REPLY_HELLO, REPLY_STATUS };

/* Phases. In the two that await an answer, and in lockstep, the newest state is repeated. */
enum { IDLE, WILL_RESET, IN_RESET, AWAITS_FIRST, TICKING, AWAITS_LAST };

typedef struct tickwise_parser parser;
typedef char floats_have_32_bits[sizeof(float) == 4 ? 1 : -1];
typedef char clear_can_count_a_plant[sizeof(tickwise_plant) < 256 ? 1 : -1];

/* On AVR a 32-bit operation is four instructions, so inlining these would cost a lot of flash. */
#if defined(__AVR__) && !defined(__clang__)
#define SHARED static __attribute__((noinline, noclone))
#else
#define SHARED static
#endif

/* zlib's CRC-32, kept inverted so that it starts from 0 and needs no last step. */
SHARED void crc_add(uint32_t *sum, uint8_t byte) {
  uint32_t crc = *sum ^ byte;
  uint8_t bits = 8;
  do {
    uint8_t odd = crc & 1;
    crc = crc >> 1 | 0x80000000UL;
    if (!odd) crc ^= 0xEDB88320UL;
  } while (--bits);
  *sum = crc;
}

SHARED void clear(void *start, uint8_t size) {
  volatile uint8_t *byte = (volatile uint8_t *)start; /* Or a compiler may call memset, which needs libc. */
  while (size--) *byte++ = 0;
}

static uint8_t text_length(const char *text, uint8_t limit) {
  uint8_t length = 0;
  while (length < limit && text[length]) length++;
  return length;
}

/* Floats are only ever copied, so no floating-point code is linked. */
static uint32_t bits_of(const float *number) {
  union {
    float number;
    uint32_t bits;
  } both;
  both.number = *number;
  return both.bits;
}

/* Whether a float or a 32-bit integer has any bit set. */
SHARED bool is_given(const void *number) {
  const uint8_t *bytes = (const uint8_t *)number;
  return bytes[0] | bytes[1] | bytes[2] | bytes[3];
}

/* ---- Writing: msgpack, CRC and COBS in one pass. ---- */

SHARED void store(tickwise_plant *p, uint16_t at, uint8_t byte) {
  at -= p->window_start;
  if (at < p->window_size) p->window[at] = byte;
}

SHARED void put(tickwise_plant *p, uint8_t byte) {
  uint8_t code;
  crc_add(&p->crc, byte);
  if (byte) store(p, p->end++, byte);
  code = (uint8_t)(p->end - p->block);
  store(p, p->block, code);
  if (!byte || code == 255) p->block = p->end++;
}

SHARED void put_16(tickwise_plant *p, uint16_t value) {
  put(p, (uint8_t)(value >> 8));
  put(p, (uint8_t)value);
}

SHARED void put_32(tickwise_plant *p, uint8_t marker, uint32_t value) {
  put(p, marker);
  put_16(p, (uint16_t)(value >> 16));
  put_16(p, (uint16_t)value);
}

SHARED void put_short(tickwise_plant *p, uint16_t value) {
  if (value > 255) {
    put(p, 0xCD);
    put(p, (uint8_t)(value >> 8));
  } else if (value > 127) {
    put(p, 0xCC);
  }
  put(p, (uint8_t)value);
}

SHARED void put_long(tickwise_plant *p, const uint32_t *value) {
  if ((uint16_t)(*value >> 16)) put_32(p, 0xCE, *value);
  else put_short(p, (uint16_t)*value);
}

SHARED void put_float(tickwise_plant *p, const float *number) { put_32(p, 0xCA, bits_of(number)); }

SHARED void put_array(tickwise_plant *p, uint8_t count) {
  if (count < 16) {
    put(p, 0x90 | count);
  } else {
    put(p, 0xDC);
    put_16(p, count);
  }
}

SHARED void put_floats(tickwise_plant *p, const float *numbers) {
  uint8_t count = p->spec->dimensions;
  put_array(p, count);
  while (count--) put_float(p, numbers++);
}

SHARED void put_text(tickwise_plant *p, const char *text, uint8_t limit) {
  uint8_t length = text_length(text, limit);
  if (length >= 32) put(p, 0xD9);
  put(p, length >= 32 ? length : 0xA0 | length);
  while (length--) put(p, (uint8_t)*text++);
}

SHARED bool wraps(const tickwise_spec *spec, uint8_t dimension) { return spec->wraps >> (dimension & 31) & 1; }

static void put_wraps(tickwise_plant *p) {
  uint8_t i, count = 0;
  for (i = 0; i < p->spec->dimensions; i++) count += wraps(p->spec, i);
  put_array(p, count);
  for (i = 0; i < p->spec->dimensions; i++)
    if (wraps(p->spec, i)) put(p, i);
}

/* The start of a HELLO of so many items, up to `step_us` if there is one. */
SHARED void put_spec(tickwise_plant *p, uint8_t items) {
  const tickwise_spec *spec = p->spec;
  put_array(p, items);
  put(p, HELLO);
  put(p, TICKWISE_PROTOCOL_VERSION);
  put_long(p, &p->reply_to);
  put_text(p, spec->name, MAX_NAME_BYTES);
  put_long(p, &spec->period_us);
  put_short(p, spec->actions);
  put_long(p, &spec->states);
  put_floats(p, spec->low);
  put_floats(p, spec->high);
  put(p, spec->endless ? 0xC2 : 0xC3);
  put_wraps(p);
  if (is_given(&spec->reward_low) || is_given(&spec->reward_high)) {
    put(p, 0x92);
    put_float(p, &spec->reward_low);
    put_float(p, &spec->reward_high);
  } else {
    put(p, 0xC0);
  }
  if (is_given(&spec->discount)) put_float(p, &spec->discount);
  else put(p, 0xC0);
  put_short(p, p->watchdog_ticks);
  if (is_given(&spec->step_us)) put_long(p, &spec->step_us);
}

static void put_hello(tickwise_plant *p) { put_spec(p, 14 + is_given(&p->spec->step_us)); }

static void put_action(tickwise_plant *p) { put_short(p, p->reading.action); }

static void put_status(tickwise_plant *p) {
  uint8_t code = p->reply;
  if (code == REPLY_STATUS) code = p->fault ? FAULT : p->phase >= AWAITS_FIRST ? RUNNING : RESETTING;
  put_16(p, (code == RESETTING ? 0x9500U : 0x9400U) | STATUS);
  put_long(p, &p->reply_to);
  put(p, code);
  put_text(p, p->fault, code == FAULT ? MAX_FAULT_BYTES : 0);
  if (code == RESETTING) put(p, 0xC3); /* It is responsive, since a reset never blocks. */
}

static void put_state(tickwise_plant *p) {
  put_16(p, 0x9A00U | STATE);
  put_long(p, &p->owner);
  put_short(p, p->tick);
  if (p->spec->dimensions) put_floats(p, p->reading.state);
  else put_long(p, &p->reading.index);
  put_float(p, &p->reading.reward);
  p->put_action(p);
  put_short(p, p->age);
  put(p, p->flags);
  put_long(p, &p->round_trip_us);
  put_long(p, &p->late_us);
  clear(&p->round_trip_us, sizeof p->round_trip_us);
  p->state_due = false;
}

/* Frames what waits to be sent, and keeps a window of it from `next` on. Only a HELLO is longer than that, and it
 * is made again for each window. On a line that is too slow, a newer state replaces one that still waits. */
SHARED void make_frame(tickwise_plant *p) {
  uint8_t i = 4;
  uint32_t crc;
  p->window_start = p->next;
  store(p, 0, 0);
  p->block = 1;
  p->end = 2;
  p->crc = 0;
  if (p->reply == REPLY_HELLO) p->put_hello(p);
  else if (p->reply) put_status(p);
  else put_state(p);
  for (crc = p->crc; i--; crc >>= 8) put(p, (uint8_t)crc);
  put(p, 0);
  store(p, p->block, 0);
  p->unfinished = (uint16_t)(p->end - p->next) > p->window_size;
  if (p->unfinished) p->end = p->next + p->window_size;
  else p->reply = NO_REPLY;
}

/* Returns whether all has gone. */
SHARED bool flush(tickwise_plant *p) {
  for (;;) {
    if (p->next == p->end) {
      if (!p->reply && !p->state_due) return true;
      if (!p->unfinished) p->next = 0;
      make_frame(p);
    }
    p->next += (uint16_t)tickwise_write(p->window + (p->next - p->window_start), (size_t)(p->end - p->next));
    if (p->next != p->end) return false;
  }
}

/* ---- The session. ---- */

SHARED int32_t since(const uint32_t *time) { return (int32_t)(tickwise_micros() - *time); }

SHARED bool reached(const uint32_t *time) { return since(time) >= 0; }

SHARED void set_timer(uint32_t *time, uint32_t wait) { *time = tickwise_micros() + wait; }

SHARED void repeat_later(tickwise_plant *p) { set_timer(&p->deadline, REPEAT_US); }

SHARED void start_interval(tickwise_plant *p) { p->held_leads_at = p->sensed_at = tickwise_micros(); }

/* Go safe, and drop any state that has not gone. */
SHARED void stop(tickwise_plant *p, uint8_t phase) {
  p->phase = phase;
  p->state_due = false;
  tickwise_go_safe();
}

SHARED void release(tickwise_plant *p) {
  p->owner = 0;
  if (p->phase != IDLE) stop(p, IDLE);
}

SHARED tickwise_reading *blank_reading(tickwise_plant *p) {
  clear(&p->reading.index, sizeof p->reading - offsetof(tickwise_reading, index));
  return &p->reading;
}

SHARED void announce(tickwise_plant *p, uint8_t phase, uint8_t flags) {
  p->phase = phase;
  p->flags = flags;
  p->tick++;
  p->state_due = true;
}

static void keep_resetting(tickwise_plant *p) {
  bool begin = p->phase == WILL_RESET, ready;
  p->phase = IN_RESET;
  ready = tickwise_reset(begin, blank_reading(p));
  if (p->phase != IN_RESET) {
    tickwise_go_safe(); /* It latched a fault, and may have moved something since. */
  } else if (ready) {
    p->held.tick = p->tick;
    p->age = 0;
    clear(&p->late_us, sizeof p->late_us);
    start_interval(p);
    announce(p, AWAITS_FIRST, FIRST);
    repeat_later(p);
  }
}

SHARED void note_midpoint(tickwise_plant *p) {
  p->at_midpoint.tick = p->held.tick;
  p->at_midpoint.action = p->held.action;
}

/* After a stall, deadlines are skipped so that the new state still has half a period for its answer. */
static void schedule(tickwise_plant *p) {
  uint32_t period = p->spec->period_us;
  do p->deadline += period;
  while (since(&p->deadline) + (int32_t)(period / 2) > 0);
}

static void next_tick(tickwise_plant *p, bool timed) {
  uint8_t flags = 0;
  if (p->spec->stepped || !timed || reached(&p->held_leads_at)) note_midpoint(p);
  p->age = (uint16_t)(p->tick + 1 - p->at_midpoint.tick);
  if (timed) p->late_us = (uint32_t)since(&p->deadline);
  start_interval(p);
  blank_reading(p)->action = p->at_midpoint.action;
  note_midpoint(p);
  tickwise_sense(&p->reading);
  if (p->reading.terminated) flags = TERMINATED;
  else if (timed && (uint16_t)(p->tick - p->held.tick) >= p->watchdog_ticks) flags = TRUNCATED | WATCHDOG;
  else if (p->reading.truncated) flags = TRUNCATED;
  else if (p->phase != TICKING) flags = TRUNCATED | FAULTED;
  if (flags) tickwise_go_safe();
  announce(p, flags ? AWAITS_LAST : TICKING, flags);
  if (flags || !timed) repeat_later(p);
  else schedule(p);
}

/* An action that comes t into an interval has been held for most of it from 2t on. */
static void time_answer(tickwise_plant *p, uint16_t lag) {
  uint32_t time = (uint32_t)since(&p->sensed_at);
  if ((int32_t)(p->deadline - p->held_leads_at) >= 0) note_midpoint(p);
  set_timer(&p->held_leads_at, time);
  while (lag--) time += p->spec->period_us;
  p->round_trip_us = time;
}

static void take_action(tickwise_plant *p, uint16_t tick, uint8_t action) {
  uint16_t lag = (uint16_t)(p->tick - tick);
  /* Ignore a repeat, one that was overtaken, and one for an earlier episode. */
  if (p->phase < AWAITS_FIRST || lag >= (uint16_t)(p->tick - p->held.tick)) return;
  if (p->phase == AWAITS_LAST) {
    if (!lag) stop(p, WILL_RESET);
    return;
  }
  time_answer(p, lag);
  p->held.tick = tick;
  p->held.action = tickwise_actuate(action);
  if (p->phase < AWAITS_FIRST) {
    tickwise_go_safe(); /* It latched a fault, and may have moved something since. */
  } else if (p->phase == AWAITS_FIRST || !p->watchdog_ticks) {
    p->phase = TICKING;
    start_interval(p);
    set_timer(&p->deadline, p->spec->period_us);
  }
}

/* Returns whether the message was valid. */
SHARED bool receive(tickwise_plant *p, const parser *in) {
  uint8_t type = in->type, reply = type == BYE ? NO_REPLY : UNKNOWN;
  uint32_t session = in->fields[type == OPEN];
  if (!session) return false;
  if (type == OPEN) {
    reply = in->fields[0] == TICKWISE_PROTOCOL_VERSION ? BUSY : REPLY_HELLO;
    if (reply == BUSY && !p->owner) p->owner = session;
  }
  if (session == p->owner) {
    set_timer(&p->lease_ends, LEASE_US);
    reply = type == OPEN ? REPLY_HELLO : type == RUN ? REPLY_STATUS : NO_REPLY;
    if (type == ACTION) {
      if (in->fields[2] >= p->actions) return false;
      take_action(p, (uint16_t)in->fields[1], (uint8_t)in->fields[2]);
    } else if (type == BYE) {
      release(p);
    } else if (type == RUN && p->phase == IDLE) {
      p->phase = WILL_RESET;
    }
  }
  if (reply && !p->unfinished) { /* A HELLO that is half out must stay the same. The peer asks again. */
    p->reply = reply;
    p->reply_to = session;
  }
  return true;
}

static void advance(tickwise_plant *p) {
  bool timed = p->watchdog_ticks != 0;
  if (reached(&p->lease_ends)) release(p);
  if (p->phase < AWAITS_FIRST) {
    if (p->phase != IDLE && !p->fault) keep_resetting(p);
  } else if (reached(&p->deadline)) {
    if (p->phase == TICKING && (timed || p->held.tick == p->tick)) {
      next_tick(p, timed);
    } else {
      p->state_due = true;
      repeat_later(p);
    }
  }
}

/* ---- Reading: COBS, CRC and msgpack a byte at a time, so a frame of any length needs no buffer. ----
 *
 * A controller's message is an array of unsigned integers. `count` says how many numbers are whole: the
 * array's length, the type, and then `fields`. */

enum { AT_ACTION = 4, PARSED = 0xFE, INVALID }; /* The last two stand in place of a count. */

static uint8_t count_after(parser *in, uint32_t *field) {
  uint8_t count = in->count, small = *field >> 8 ? 255 : (uint8_t)*field, last;
  if (count < 2) *field = 0;
  if (count == 0) in->items = small;
  if (count == 1) in->type = small;
  if (count == 0) return 1;
  last = in->type == ACTION ? 4 : in->type == OPEN ? 3 : 2;
  if (in->type < OPEN || in->type > BYE || in->items < last) return INVALID;
  return count == last ? PARSED : count + 1;
}

SHARED void parse(tickwise_plant *p, uint8_t byte) {
  parser *in = &p->parser;
  uint8_t count = in->count, left = in->left_in_field;
  uint32_t *field;
  if (count == PARSED && in->spare < 4) in->spare++; /* The CRC itself must not pass for a field. */
  if (count >= PARSED) return;
  field = in->fields + (count < 2 ? 0 : count - 2);
  if (left) {
    if ((uint8_t)(*field >> 24) || byte & in->sign) count = INVALID; /* Over 32 bits, or negative. */
    left--;
    in->sign = 0;
  } else if (count ? byte >= 0xCC && byte <= 0xD3 : byte == 0xDC || byte == 0xDD) {
    left = (uint8_t)((count ? 1 : 2) << (byte & 3));
    in->sign = byte >= 0xD0 ? 0x80 : 0;
    byte = 0;
  } else {
    if (!count) byte ^= 0x90;
    if (byte >= (count ? 128 : 16)) count = INVALID;
  }
  *field = *field << 8 | byte;
  in->left_in_field = left;
  in->count = left || count == INVALID ? count : count_after(in, field);
}

static void unstuff(tickwise_plant *p, parser *in, uint8_t byte) {
  if (in->left_in_block) {
    in->left_in_block--;
  } else {
    bool stands_for_zero = in->code && in->code != 255;
    in->code = byte;
    in->left_in_block = byte - 1;
    if (!stands_for_zero) return;
    byte = 0;
  }
  crc_add(&in->crc, byte);
  p->parse(p, byte);
}

static void take_byte(tickwise_plant *p, parser *in, uint8_t byte) {
  if (byte) {
    unstuff(p, in, byte);
  } else if (in->code) {
    if (in->left_in_block || in->spare < 4 || in->crc != CRC_RESIDUE || !receive(p, in)) p->rejected++;
    clear(in, sizeof *in);
    flush(p);
  }
}

/* ---- Rigs. ----
 *
 * To the session an action stays one byte. With drives it names one of four slots, which lie before the state in
 * memory: enough for the held action, the midpoint's, the reported one and the one that is arriving. */

enum { SLOTS = 4 }; /* Their actions are 4 to 7, since 0 is a first state's. */
enum { FLOAT_32 = 0xCA, FLOAT_64, UINT_8, INT_8 = 0xD0, INT_64 = 0xD3, ARRAY_16 = 0xDC, ARRAY_32, NEGATIVE = 0xE0 };

float *tickwise_drives(tickwise_plant *p, uint8_t action) {
  return p->reading.state - (1 + action % SLOTS) * p->rig->drive_count;
}

static void put_labels(tickwise_plant *p, const char *const *labels) {
  uint8_t count = labels ? (p->spec->dimensions ? p->spec->dimensions : 1) + p->rig->drive_count : 0;
  put_array(p, count);
  for (; count--; labels++) put_text(p, *labels, *labels ? MAX_NAME_BYTES : 0);
}

static void put_rig_hello(tickwise_plant *p) {
  const tickwise_rig *rig = p->rig;
  uint8_t i;
  put_spec(p, 20);
  if (!p->spec->step_us) put(p, 0xC0);
  put_array(p, rig->drive_count);
  for (i = 0; i < rig->drive_count; i++) {
    put_array(p, 2);
    put_float(p, &rig->drives[i].low);
    put_float(p, &rig->drives[i].high);
  }
  put_array(p, rig->follow_count);
  for (i = 0; i < rig->follow_count; i++) {
    put_array(p, 2);
    put_short(p, rig->follows[i].reading);
    put_short(p, rig->follows[i].setpoint);
  }
  put_array(p, rig->limit_count);
  for (i = 0; i < rig->limit_count; i++) {
    put_array(p, 3);
    put_short(p, rig->limits[i].dimension);
    put_float(p, &rig->limits[i].low);
    put_float(p, &rig->limits[i].high);
  }
  put_labels(p, rig->names);
  put_labels(p, rig->units);
}

static void put_drives(tickwise_plant *p) {
  const float *drives = tickwise_drives(p, p->reading.action);
  uint8_t count = p->rig->drive_count;
  if (p->flags & FIRST) {
    put(p, 0);
    return;
  }
  put_array(p, count);
  while (count--) put_float(p, drives++);
}

static uint8_t free_slot(const tickwise_plant *p) {
  uint8_t slot = SLOTS;
  while (slot == p->held.action || slot == p->at_midpoint.action || slot == p->reading.action) slot++;
  return slot;
}

/* How many bytes follow the marker of an array, or else of a number; INVALID if it is not that. */
static uint8_t bytes_after(uint8_t marker, bool array) {
  if (array) return marker >> 4 == 9 ? 0 : marker == ARRAY_16 ? 2 : marker == ARRAY_32 ? 4 : INVALID;
  if (marker < 0x80 || marker >= NEGATIVE) return 0;
  return marker >= FLOAT_32 && marker <= INT_64 ? 1 << (marker & 3) : INVALID;
}

/* A float64's bits as a float32's, since an AVR has no wider type. One that is too large stays finite. */
static uint32_t narrowed(uint32_t upper, uint32_t lower) {
  uint32_t sign = upper & 0x80000000UL;
  int16_t exponent = (int16_t)(upper >> 20 & 0x7FF) - (1023 - 127);
  if (exponent <= 0) return 0;
  if (exponent >= 255) return sign | (exponent == 0x7FF - (1023 - 127) ? 0x7F800000UL : 0x7F7FFFFFUL);
  return sign | (uint32_t)exponent << 23 | (upper & 0xFFFFFUL) << 3 | lower >> 29;
}

/* The msgpack number that has been read. Returns whether it is finite. */
static bool read_number(const parser *in, float *number) {
  uint32_t upper = in->upper, lower = in->fields[2];
  union {
    float number;
    uint32_t bits;
  } both;
  if (in->marker == FLOAT_32) both.bits = lower;
  else if (in->marker == FLOAT_64) both.bits = narrowed(upper, lower);
  else if (in->marker < 0x80 || in->marker >= NEGATIVE) both.number = (int8_t)in->marker;
  else if (in->marker < INT_8 || !(upper >> 31)) both.number = 4294967296.0f * (float)upper + (float)lower;
  else both.number = -4294967296.0f * (float)~upper - (float)~lower - 1.0f;
  *number = both.number;
  return (both.bits & 0x7F800000UL) != 0x7F800000UL;
}

/* An item of the action is whole: first the array's length, and then each drive. Returns whether it is valid. */
static bool take_item(tickwise_plant *p, parser *in) {
  const tickwise_range *range = p->rig->drives + in->drive;
  float number;
  if (!in->slot) {
    in->slot = free_slot(p);
    return (in->marker < ARRAY_16 ? in->marker & 15U : in->fields[2]) == p->rig->drive_count;
  }
  if (!read_number(in, &number)) return false;
  number = number < range->low ? range->low : number > range->high ? range->high : number;
  tickwise_drives(p, in->slot)[in->drive++] = number;
  return true;
}

static void parse_drives(tickwise_plant *p, uint8_t byte) {
  parser *in = &p->parser;
  if (in->count != AT_ACTION) {
    parse(p, byte);
    return;
  }
  if (in->left_in_field) {
    if (byte & in->sign) in->upper = in->fields[2] = 0xFFFFFFFFUL;
    in->upper = in->upper << 8 | in->fields[2] >> 24;
    in->fields[2] = in->fields[2] << 8 | byte;
    in->sign = 0;
    in->left_in_field--;
  } else {
    in->upper = in->fields[2] = 0;
    in->marker = byte;
    in->sign = byte >= INT_8 && byte <= INT_64 ? 0x80 : 0;
    in->left_in_field = bytes_after(byte, !in->slot);
  }
  if (in->left_in_field == INVALID || (!in->left_in_field && !take_item(p, in))) {
    in->count = INVALID;
  } else if (in->drive == p->rig->drive_count) {
    in->fields[2] = in->slot;
    in->count = PARSED;
  }
}

/* Whether the longest HELLO is within a message's limit. */
static bool hello_fits(tickwise_plant *p) {
  bool fits;
  p->reply_to = 0xFFFFFFFFUL;
  p->end = 2;
  p->block = 1;
  put_rig_hello(p);
  fits = p->end + 5 <= MAX_FRAME_BYTES; /* With the CRC and the last zero. */
  p->end = 0;
  return fits;
}

/* ---- The interface. ---- */

bool tickwise_begin(tickwise_plant *p, const tickwise_spec *spec, float *memory, size_t size) {
  uint8_t dimensions = spec->dimensions;
  uint16_t ticks = 0;
  uint32_t time;
  clear(p, sizeof *p);
  tickwise_go_safe();
  if (size < WINDOW_BYTES + 9U * dimensions) return false;
  p->spec = spec;
  p->reading.state = memory;
  p->window = (uint8_t *)(memory + dimensions);
  p->window_size = (uint8_t)(WINDOW_BYTES + 5 * dimensions);
  p->actions = spec->actions;
  p->put_hello = put_hello;
  p->put_action = put_action;
  p->parse = parse;
  if (spec->period_us) { /* From here on, having no watchdog stands for lockstep. */
    for (time = 0; time < WATCHDOG_US; time += spec->period_us) ticks++;
    if (ticks < WATCHDOG_TICKS) ticks = WATCHDOG_TICKS;
    p->watchdog_ticks = spec->watchdog_ticks ? spec->watchdog_ticks : ticks;
  }
  return true;
}

bool tickwise_begin_rig(tickwise_plant *p, const tickwise_spec *spec, const tickwise_rig *rig, float *memory,
                        size_t size) {
  size_t taken = (SLOTS * sizeof(float) + 5) * rig->drive_count;
  if (size < taken) return tickwise_begin(p, spec, memory, 0);
  if (!tickwise_begin(p, spec, memory + SLOTS * rig->drive_count, size - taken)) return false;
  p->rig = rig;
  p->put_hello = put_rig_hello;
  if (rig->drive_count) {
    p->window_size += 5 * rig->drive_count;
    p->actions = 2 * SLOTS;
    p->put_action = put_drives;
    p->parse = parse_drives;
  }
  return hello_fits(p) || tickwise_begin(p, spec, memory, 0);
}

uint16_t tickwise_poll(tickwise_plant *p) {
  uint8_t allowance = 255; /* A flood of bytes must not stop the clock. */
  int32_t late;
  int byte;
  if (!p->spec) return LONGEST_SLEEP_US;
  while (--allowance && (byte = tickwise_read()) >= 0) take_byte(p, &p->parser, (uint8_t)byte);
  advance(p);
  if (!flush(p) || !allowance) return 0;
  if (p->phase < AWAITS_FIRST) return p->phase == IDLE || p->fault ? LONGEST_SLEEP_US : 1;
  late = since(&p->deadline);
  return late >= 0 ? 0 : late < -(int32_t)LONGEST_SLEEP_US ? LONGEST_SLEEP_US : (uint16_t)-late;
}

void tickwise_fault(tickwise_plant *p, const char *text) {
  p->fault = text;
  if (p->phase == IDLE || p->phase == AWAITS_LAST) tickwise_go_safe();
  else stop(p, WILL_RESET);
}

void tickwise_clear_fault(tickwise_plant *p) { p->fault = NULL; }
