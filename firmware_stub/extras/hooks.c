/* For the tests: lets Python supply the application's functions, through ctypes. */
#include <tickwise.h>

struct {
  int (*read)(void);
  size_t (*write)(const uint8_t *, size_t);
  uint32_t (*micros)(void);
  bool (*reset)(bool, tickwise_reading *);
  uint8_t (*actuate)(uint8_t);
  void (*sense)(tickwise_reading *);
  void (*go_safe)(void);
} hooks;

tickwise_plant plant;

int tickwise_read(void) { return hooks.read(); }
size_t tickwise_write(const uint8_t *bytes, size_t count) { return hooks.write(bytes, count); }
uint32_t tickwise_micros(void) { return hooks.micros(); }
bool tickwise_reset(bool begin, tickwise_reading *first) { return hooks.reset(begin, first); }
uint8_t tickwise_actuate(uint8_t action) { return hooks.actuate(action); }
void tickwise_sense(tickwise_reading *reading) { hooks.sense(reading); }
void tickwise_go_safe(void) { hooks.go_safe(); }

unsigned rejected(void) { return plant.rejected; }
void set_tick(unsigned tick) { plant.tick = (uint16_t)tick; }
unsigned memory_floats(unsigned dimensions, unsigned drives) { return TICKWISE_RIG_MEMORY(dimensions, drives); }
