/* Throws one input at the library, and aborts if a rule is broken. docs/microcontroller.md has the commands.
 *
 * An input is two bytes that shape the plant, and then steps. A step's first byte is 32 * kind + n.
 * With -DREPLAY this is a program that reads inputs on stdin, each after its length in two bytes. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tickwise.h>

enum { RAW, FRAMED, ANSWER, GREET, WAIT, ROOM, MOOD, FAULT };
enum { TERMINATES = 1, TRUNCATES = 2, SLOW_RESET = 4, FAULTS_IN_SENSE = 8, FAULTS_IN_ACTUATE = 16 };

static const char TEXT[] = "a text that is longer than any name or fault may be, so that both are cut short";
static tickwise_spec spec;
static tickwise_plant plant;
static const uint8_t *incoming, *incoming_end;
static uint32_t now, room, left_in_block, hellos;
static uint8_t mood;
static bool moving, faulty;

int tickwise_read(void) { return incoming < incoming_end ? *incoming++ : -1; }
uint32_t tickwise_micros(void) { return now; }
void tickwise_go_safe(void) { moving = false; }

size_t tickwise_write(const uint8_t *bytes, size_t count) {
  size_t i;
  for (i = 0; i < count && i < room; i++) {
    assert(bytes[i] || !left_in_block); /* What goes out is always whole COBS. */
    hellos += bytes[i] == 0x9E;
    left_in_block = left_in_block ? left_in_block - 1 : bytes[i] ? bytes[i] - 1U : 0;
  }
  return i;
}

static void latch(void) {
  tickwise_fault(&plant, TEXT);
  faulty = true;
}

bool tickwise_reset(bool begin, tickwise_reading *first) {
  assert(!faulty);
  memset(first->state, 0x41, sizeof(float) * spec.dimensions);
  return !begin || !(mood & SLOW_RESET);
}

uint8_t tickwise_actuate(uint8_t action) {
  assert(action < spec.actions && !faulty);
  if (mood & FAULTS_IN_ACTUATE) latch();
  moving = true;
  return action;
}

void tickwise_sense(tickwise_reading *reading) {
  assert(reading->action < spec.actions && !faulty);
  reading->index = 0xFFFFFF;
  reading->terminated = mood & TERMINATES;
  reading->truncated = mood & TRUNCATES;
  if (mood & FAULTS_IN_SENSE) latch();
}

static void feed(const uint8_t *bytes, size_t count) {
  incoming = bytes;
  incoming_end = bytes + count;
  do tickwise_poll(&plant);
  while (incoming < incoming_end);
  assert(!(faulty && moving));
}

/* A fuzzer would never guess a CRC, so it is added here. `count` is below 32. */
static void feed_framed(const uint8_t *message, size_t count) {
  uint8_t frame[40] = {0};
  uint32_t crc = 0xFFFFFFFF;
  size_t i, block = 1;
  memcpy(frame + 2, message, count);
  for (i = 0; i < 8 * count; i++) crc = crc >> 1 ^ ((crc ^ message[i / 8] >> i % 8) & 1 ? 0xEDB88320 : 0);
  for (i = 0; i < 4; i++) frame[2 + count + i] = (uint8_t)(~crc >> 8 * i);
  for (i = 2; i <= count + 6; i++) {
    if (frame[i]) continue;
    frame[block] = (uint8_t)(i - block);
    block = i;
  }
  feed(frame, count + 7);
}

static void greet(uint8_t session) {
  feed_framed((const uint8_t[]){0x93, 1, 1, 0xCE, 1, 1, 1, session}, 8);
  feed_framed((const uint8_t[]){0x92, 2, 0xCE, 1, 1, 1, session}, 7);
}

static void answer(uint16_t tick, uint8_t action) {
  feed_framed((const uint8_t[]){0x94, 3, 0xCE, 1, 1, 1, 0, 0xCD, tick >> 8, tick & 255, action}, 11);
}

static void step(uint8_t kind, uint8_t n, const uint8_t *bytes) {
  if (kind == RAW) feed(bytes, n);
  if (kind == FRAMED) feed_framed(bytes, n);
  if (kind == ANSWER) answer((uint16_t)(plant.tick - n / 4), n % 4);
  if (kind == GREET) greet(n % 2);
  if (kind == WAIT) now += 1000U * n * n;
  if (kind == ROOM) room = n;
  if (kind == MOOD) mood = n;
  if (kind == FAULT && n % 2) latch();
  if (kind == FAULT && !(n % 2)) tickwise_clear_fault(&plant), faulty = false;
  feed(bytes, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static float bounds[32];
  const uint8_t *end = data + size;
  size_t bytes;
  float *memory;
  if (size < 2) return 0;
  memset(bounds, 0x41, sizeof bounds);
  spec = (tickwise_spec){.name = TEXT + data[1] % sizeof TEXT, .period_us = data[0] & 64 ? 0 : 70000, .actions = 3,
                         .dimensions = (data[0] & 63) % 33, .low = bounds, .high = bounds, .wraps = 0xFFFFFFFF,
                         .reward_low = -1.1f, .discount = 0.9f, .stepped = data[0] & 128};
  spec.states = spec.dimensions ? 0 : 1 << 24;
  bytes = 4 * TICKWISE_MEMORY(spec.dimensions, strlen(spec.name) > 64 ? 65 : strlen(spec.name) + 1);
  memory = malloc(bytes); /* No more than is asked for, so that the sanitizer sees any overrun. */
  now = 0xFFFF0000, room = 1000, left_in_block = mood = 0, faulty = false;
  assert(tickwise_begin(&plant, &spec, memory, bytes));
  for (data += 2; data < end;) {
    uint8_t kind = *data / 32, n = *data % 32;
    data++;
    if (kind <= FRAMED && n > end - data) break;
    step(kind, n, data);
    if (kind <= FRAMED) data += n;
  }

  /* Whatever has happened, silence makes it safe, and it then takes a new controller. */
  room = 1000;
  feed((const uint8_t *)"", 1);
  now += 750000;
  feed(end, 0);
  assert(!moving);
  hellos = 0;
  greet(7);
  assert(hellos && plant.owner == 0x01010107);
  free(memory);
  return 0;
}

#ifdef REPLAY
int main(void) {
  static uint8_t input[65536];
  unsigned count = 0;
  while (fread(input, 2, 1, stdin)) {
    LLVMFuzzerTestOneInput(input, fread(input, 1, (size_t)(input[0] | input[1] << 8), stdin));
    count++;
  }
  printf("%u\n", count);
  return 0;
}
#endif
