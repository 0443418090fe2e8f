/* See tickwise.h. SPDX-License-Identifier: MIT */
#include "tickwise.h"

#define VERSION 1
#define LEASE_US 750000UL
#define REPEAT_US 100000UL
#define LONGEST_SLEEP_US 50000U /* So that a lapsed lease is soon noticed. */
#define WATCHDOG_US 100000UL
#define WATCHDOG_TICKS 5
#define MAX_NAME_BYTES 64
#define MAX_FAULT_BYTES 31
#define CRC_RESIDUE 0x2144DF1CUL /* The CRC of any bytes followed by their own CRC. */

enum { OPEN = 1, RUN, ACTION, BYE, HELLO, STATE, STATUS };
enum { FIRST = 1, TERMINATED = 2, TRUNCATED = 4, WATCHDOG = 8 };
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

SHARED uint8_t text_length(const char *text, uint8_t limit) {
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

SHARED bool is_given(const float *number) { return bits_of(number) != 0; }

/* ---- Writing: msgpack, CRC and COBS in one pass. ---- */

SHARED void put(tickwise_plant *p, uint8_t byte) {
  uint8_t *end = p->end, *block = p->block;
  if (byte) *end++ = byte;
  *block = (uint8_t)(end - block);
  if (!byte || *block == 255) p->block = end++;
  p->end = end;
  crc_add(&p->crc, byte);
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

SHARED void put_wraps(tickwise_plant *p) {
  uint8_t i, count = 0;
  for (i = 0; i < p->spec->dimensions; i++) count += wraps(p->spec, i);
  put_array(p, count);
  for (i = 0; i < p->spec->dimensions; i++)
    if (wraps(p->spec, i)) put(p, i);
}

SHARED void put_hello(tickwise_plant *p) {
  const tickwise_spec *spec = p->spec;
  put_16(p, 0x9E00U | HELLO);
  put(p, VERSION);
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
}

static void put_status(tickwise_plant *p) {
  uint8_t code = p->reply;
  if (code == REPLY_STATUS) code = p->fault ? FAULT : p->phase >= AWAITS_FIRST ? RUNNING : RESETTING;
  put_16(p, 0x9400U | STATUS);
  put_long(p, &p->reply_to);
  put(p, code);
  put_text(p, p->fault, code == FAULT ? MAX_FAULT_BYTES : 0);
}

static void put_state(tickwise_plant *p) {
  put_16(p, 0x9A00U | STATE);
  put_long(p, &p->owner);
  put_short(p, p->tick);
  if (p->spec->dimensions) put_floats(p, p->reading.state);
  else put_long(p, &p->reading.index);
  put_float(p, &p->reading.reward);
  put_short(p, p->reading.action);
  put_short(p, p->age);
  put(p, p->flags);
  put_long(p, &p->round_trip_us);
  put_long(p, &p->late_us);
  p->round_trip_us = 0;
  p->state_due = false;
}

/* Frames what waits to be sent. On a line that is too slow, a newer state replaces one that still waits. */
SHARED void make_frame(tickwise_plant *p) {
  uint8_t *start = (uint8_t *)(p->reading.state + p->spec->dimensions), i = 4;
  uint32_t crc;
  *start = 0;
  p->next = start;
  p->block = start + 1;
  p->end = start + 2;
  p->crc = 0;
  if (p->reply == REPLY_HELLO) put_hello(p);
  else if (p->reply) put_status(p);
  else put_state(p);
  p->reply = NO_REPLY;
  for (crc = p->crc; i--; crc >>= 8) put(p, (uint8_t)crc);
  put(p, 0);
  *p->block = 0;
}

/* Returns whether all has gone. */
SHARED bool flush(tickwise_plant *p) {
  for (;;) {
    if (p->next == p->end) {
      if (!p->reply && !p->state_due) return true;
      make_frame(p);
    }
    p->next += tickwise_write(p->next, (size_t)(p->end - p->next));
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
SHARED void schedule(tickwise_plant *p) {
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
  else if (p->reading.truncated || p->phase != TICKING) flags = TRUNCATED; /* The second is a fault. */
  if (flags) tickwise_go_safe();
  announce(p, flags ? AWAITS_LAST : TICKING, flags);
  if (flags || !timed) repeat_later(p);
  else schedule(p);
}

/* An action that comes t into an interval has been held for most of it from 2t on. */
SHARED void time_answer(tickwise_plant *p, uint16_t lag) {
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
    reply = in->fields[0] == VERSION ? BUSY : REPLY_HELLO;
    if (reply == BUSY && !p->owner) p->owner = session;
  }
  if (session == p->owner) {
    set_timer(&p->lease_ends, LEASE_US);
    reply = type == OPEN ? REPLY_HELLO : type == RUN ? REPLY_STATUS : NO_REPLY;
    if (type == ACTION) {
      if (in->fields[2] >= p->spec->actions) return false;
      take_action(p, (uint16_t)in->fields[1], (uint8_t)in->fields[2]);
    } else if (type == BYE) {
      release(p);
    } else if (type == RUN && p->phase == IDLE) {
      p->phase = WILL_RESET;
    }
  }
  if (reply) {
    p->reply = reply;
    p->reply_to = session;
  }
  return true;
}

SHARED void advance(tickwise_plant *p) {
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

enum { PARSED = 0xFE, INVALID }; /* In place of a count. */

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

SHARED void parse(parser *in, uint8_t byte) {
  uint8_t count = in->count, left = in->left_in_field;
  uint32_t *field;
  if (count == PARSED && in->spare < 4) in->spare++; /* The CRC itself must not pass for a field. */
  if (count >= PARSED) return;
  field = in->fields + (count < 2 ? 0 : count - 2);
  if (left) {
    if (*field >> 24 || byte & in->sign) count = INVALID; /* Over 32 bits, or negative. */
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

static void unstuff(parser *in, uint8_t byte) {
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
  parse(in, byte);
}

SHARED void take_byte(tickwise_plant *p, parser *in, uint8_t byte) {
  if (byte) {
    unstuff(in, byte);
  } else if (in->code) {
    if (in->left_in_block || in->spare < 4 || in->crc != CRC_RESIDUE || !receive(p, in)) p->rejected++;
    clear(in, sizeof *in);
    flush(p);
  }
}

/* ---- The interface. ---- */

bool tickwise_begin(tickwise_plant *p, const tickwise_spec *spec, float *memory, size_t size) {
  uint16_t ticks = 0;
  uint32_t time;
  clear(p, sizeof *p);
  tickwise_go_safe();
  if (size / 4 < TICKWISE_MEMORY(spec->dimensions, text_length(spec->name, MAX_NAME_BYTES) + 1U)) return false;
  p->spec = spec;
  p->reading.state = memory;
  if (spec->period_us) { /* From here on, having no watchdog stands for lockstep. */
    for (time = 0; time < WATCHDOG_US; time += spec->period_us) ticks++;
    if (ticks < WATCHDOG_TICKS) ticks = WATCHDOG_TICKS;
    p->watchdog_ticks = spec->watchdog_ticks ? spec->watchdog_ticks : ticks;
  }
  return true;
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
