/* Throws one input at the library, and aborts if a rule is broken. docs/microcontroller.md has the commands.
 *
 * An input is two bytes that shape the plant, and then steps. A step's first byte is 32 * kind + n.
 * From 160 on, the second byte gives the plant drives.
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
static tickwise_rig rig;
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
    hellos += bytes[i] == (rig.drive_count ? 0xDC : 0x9E);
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

static bool is_safe(uint8_t action) {
  const float *drives = rig.drive_count ? tickwise_drives(&plant, action) : NULL;
  uint8_t i;
  for (i = 0; i < rig.drive_count; i++)
    if (!(drives[i] >= rig.drives[i].low && drives[i] <= rig.drives[i].high)) return false;
  return drives || action < spec.actions;
}

uint8_t tickwise_actuate(uint8_t action) {
  assert(is_safe(action) && !faulty);
  if (mood & FAULTS_IN_ACTUATE) latch();
  moving = true;
  return action;
}

void tickwise_sense(tickwise_reading *reading) {
  assert(is_safe(reading->action) && !faulty);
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

/* A fuzzer would never guess a CRC, so it is added here. `count` is below 64. */
static void feed_framed(const uint8_t *message, size_t count) {
  uint8_t frame[72] = {0};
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

/* The bytes follow the header of an array of the right length. */
static void answer_with_drives(uint16_t tick, const uint8_t *bytes, size_t count) {
  uint8_t message[63] = {0x94, 3, 0xCE, 1, 1, 1, 0, 0xCD, tick >> 8, tick & 255, 0x90 | rig.drive_count};
  memcpy(message + 11, bytes, count);
  feed_framed(message, 11 + count + rig.drive_count); /* Zeros make up for any that are missing. */
}

static void answer_with_floats(uint16_t tick, uint8_t n) {
  static const uint16_t TOPS[] = {0x3F00, 0xBF80, 0x7F7F, 0xFF7F, 0x0000, 0x4348, 0x8001, 0x7F80, 0x7FC0};
  uint8_t bytes[40] = {0}, i;
  for (i = 0; i < rig.drive_count; i++) {
    uint16_t top = TOPS[(n + i) % (n % 8 ? 7 : 9)]; /* The last two are not finite. */
    bytes[5 * i] = 0xCA, bytes[5 * i + 1] = top >> 8, bytes[5 * i + 2] = top & 255;
  }
  answer_with_drives(tick, bytes, 5U * rig.drive_count);
}

static void step(uint8_t kind, uint8_t n, const uint8_t *bytes) {
  if (kind == RAW) feed(bytes, n);
  if (kind == FRAMED) feed_framed(bytes, n);
  if (kind == FRAMED && rig.drive_count) answer_with_drives(plant.tick, bytes, n);
  if (kind == ANSWER && rig.drive_count) answer_with_floats((uint16_t)(plant.tick - n / 4), n);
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
  static const tickwise_range ranges[8] = {{-1, 1}, {1, 255}, {-3e38f, 3e38f}, {-2, -1}, {0, 1}, {0, 1}, {0, 1}, {5, 6}};
  static const tickwise_follow follow = {0, 1};
  static const tickwise_limit limit = {0, -1, 1};
  static const char *names[40] = {TEXT, "", "a name"};
  const uint8_t *end = data + size;
  size_t bytes;
  float *memory;
  if (size < 2) return 0;
  memset(bounds, 0x41, sizeof bounds);
  spec = (tickwise_spec){.name = TEXT + data[1] % sizeof TEXT, .period_us = data[0] & 64 ? 0 : 70000, .actions = 3,
                         .dimensions = (data[0] & 63) % 33, .low = bounds, .high = bounds, .wraps = 0xFFFFFFFF,
                         .reward_low = -1.1f, .discount = 0.9f, .stepped = data[0] & 128};
  spec.states = spec.dimensions ? 0 : 1 << 24;
  rig = (tickwise_rig){data[1] >= 160 ? 1 + data[1] % 8 : 0, ranges, 1, &follow, 1, &limit, names, names};
  if (rig.drive_count) spec.actions = 0;
  bytes = 4 * TICKWISE_RIG_MEMORY(spec.dimensions, rig.drive_count);
  memory = malloc(bytes); /* No more than is asked for, so that the sanitizer sees any overrun. */
  now = 0xFFFF0000, room = 1000, left_in_block = mood = 0, faulty = false;
  assert(rig.drive_count ? tickwise_begin_rig(&plant, &spec, &rig, memory, bytes)
                         : tickwise_begin(&plant, &spec, memory, bytes));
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
