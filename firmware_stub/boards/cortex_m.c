/* The example plant on a bare LM3S6965 (Cortex-M3), as QEMU emulates it. No C library is linked.
 * The real chip would also need its clock, its UART's pins and its baud rate set up. */
#include "mountain_car.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x4000C000)
#define UART_FLAGS REGISTER(0x4000C018)
#define UART_LINE REGISTER(0x4000C02C)
#define UART_CONTROL REGISTER(0x4000C030)
#define UART_INTERRUPTS REGISTER(0x4000C038)
#define TIMER_MODE REGISTER(0x40030004)
#define TIMER_CONTROL REGISTER(0x4003000C)
#define TIMER_INTERRUPTS REGISTER(0x40030018)
#define TIMER_CLEAR REGISTER(0x40030024)
#define TIMER_LOAD REGISTER(0x40030028)
#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)
#define SYSTICK_VALUE REGISTER(0xE000E018)
#define NVIC_ENABLE REGISTER(0xE000E100)
#define NVIC_UNPEND REGISTER(0xE000E280)

enum { RECEIVE_EMPTY = 1 << 4, TRANSMIT_FULL = 1 << 5, WAKERS = 1 << 5 | 1 << 19 /* UART 0 and timer 0 */ };
enum { CYCLES_IN_2_US = 25, SYSTICK_MASK = 0xFFFFFF };

int tickwise_read(void) { return UART_FLAGS & RECEIVE_EMPTY ? -1 : (int)(UART_DATA & 0xFF); }

size_t tickwise_write(const uint8_t *bytes, size_t count) {
  size_t written = 0;
  while (written < count && !(UART_FLAGS & TRANSMIT_FULL)) UART_DATA = bytes[written++];
  return written;
}

/* SysTick counts down freely and wraps in 1.3 s, which is far longer than any sleep. */
uint32_t tickwise_micros(void) {
  static uint32_t micros, before, half_cycles;
  uint32_t now = SYSTICK_VALUE;
  half_cycles += 2 * ((before - now) & SYSTICK_MASK);
  before = now;
  micros += half_cycles / CYCLES_IN_2_US;
  half_cycles %= CYCLES_IN_2_US;
  return micros;
}

/* Interrupts stay masked, so they end the sleep but need no handlers. */
static void doze(uint32_t micros) {
  TIMER_CONTROL = 0;
  TIMER_CLEAR = 1;
  NVIC_UNPEND = WAKERS;
  TIMER_LOAD = micros * CYCLES_IN_2_US / 2;
  TIMER_CONTROL = 1;
  if (UART_FLAGS & RECEIVE_EMPTY) __asm__ volatile("wfi");
}

extern uint32_t data_image[], data_start[], data_end[], bss_end[], stack_top[];

void start(void) {
  static tickwise_plant plant;
  const uint32_t *from = data_image;
  volatile uint32_t *to = data_start;
  while (to < data_end) *to++ = *from++;
  while (to < bss_end) *to++ = 0;
  __asm__ volatile("cpsid i" ::: "memory");
  UART_LINE = 0x70;       /* 8N1, with FIFOs. */
  UART_CONTROL = 0x301;   /* Enabled both ways. */
  UART_INTERRUPTS = 0x50; /* On receiving. */
  TIMER_MODE = 1;         /* One shot. */
  TIMER_INTERRUPTS = 1;
  NVIC_ENABLE = WAKERS;
  SYSTICK_RELOAD = SYSTICK_MASK;
  SYSTICK_CONTROL = 5; /* Enabled, on the processor's clock. */
  while (!SYSTICK_VALUE) {}
  mountain_car_begin(&plant);
  for (;;) {
    uint32_t spare = tickwise_poll(&plant);
    if (spare) doze(spare);
  }
}

static void halt(void) {
  tickwise_go_safe();
  for (;;) __asm__ volatile("wfi");
}

__attribute__((section(".vectors"), used)) static const struct {
  uint32_t *stack;
  void (*handlers[3])(void); /* Reset, NMI and hard fault. */
} vectors = {stack_top, {start, halt, halt}};
