/* Runs an Uno image under simavr, in step with the wall clock. Its UART is this program's standard input. */
#define _GNU_SOURCE
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "uno_bench.h"

enum { HERTZ = 16000000, UCSR0A = 0xC0, UBRR0L = 0xC4, UBRR0H = 0xC5, DOUBLE_SPEED = 2 };
enum { SLICE_CYCLES = 1600 }; /* Bytes cross, and the clocks are compared, every 100 us. */

/* If this program is kept waiting for longer, the board loses that time, as if it had been paused. To race
 * through it would run ticks that the controller had no chance to answer. */
#define MOST_BEHIND_NS 1000000

static avr_uart_t *uart;
static uint8_t sent[256];
static size_t sent_count;

static void on_byte(avr_irq_t *irq, uint32_t byte, void *unused) {
  (void)irq, (void)unused;
  if (sent_count < sizeof sent) sent[sent_count++] = (uint8_t)byte;
}

static void keep_pace(void) {
  static int64_t due;
  struct timespec time;
  int64_t now;
  clock_gettime(CLOCK_MONOTONIC, &time);
  now = time.tv_sec * 1000000000LL + time.tv_nsec;
  due += 1000000000LL * SLICE_CYCLES / HERTZ;
  if (due < now - MOST_BEHIND_NS) due = now - MOST_BEHIND_NS;
  if (due > now) nanosleep(&(struct timespec){0, (long)(due - now)}, NULL);
}

static avr_cycle_count_t exchange(avr_t *avr, avr_cycle_count_t when, void *unused) {
  uint8_t received[32];
  unsigned divider = (unsigned)(avr->data[UBRR0H] << 8 | avr->data[UBRR0L]) + 1;
  unsigned queued = (unsigned)(uart->input.write - uart->input.read) % uart_fifo_fifo_size;
  ssize_t i, count;
  (void)unused;
  /* simavr counts a parity bit that 8N1 does not have. */
  uart->cycles_per_byte = 10 * divider * (avr->data[UCSR0A] & DOUBLE_SPEED ? 8 : 16);
  keep_pace();
  run_bench(avr, (double)SLICE_CYCLES / HERTZ);
  if (sent_count) count = write(STDIN_FILENO, sent, sent_count); /* As on a wire, what nobody reads is lost. */
  sent_count = 0;
  count = queued < uart_fifo_fifo_size - sizeof received ? read(STDIN_FILENO, received, sizeof received) : 0;
  for (i = 0; i < count; i++) avr_raise_irq(uart->io.irq + UART_IRQ_INPUT, received[i]);
  return when + SLICE_CYCLES;
}

static void no_sleep(avr_t *avr, avr_cycle_count_t cycles) { (void)avr, (void)cycles; }

int main(int argc, char **argv) {
  static elf_firmware_t image;
  avr_t *avr = avr_make_mcu_by_name("atmega328p");
  avr_io_t *io;
  int state;
  if (argc != 2 || elf_read_firmware(argv[1], &image)) return 2;
  avr_init(avr);
  image.frequency = HERTZ;
  image.vcc = image.avcc = image.aref = 5000;
  avr_load_firmware(avr, &image);
  avr->sleep = no_sleep;
  for (io = avr->io_port; strcmp(io->kind, "uart"); io = io->next) {}
  uart = (avr_uart_t *)io;
  uart->flags = 0; /* No echo to the console, and no sleeping when the port is polled. */
  avr_irq_register_notify(io->irq + UART_IRQ_OUTPUT, on_byte, NULL);
  show_count(avr, 0);
  avr_cycle_timer_register(avr, SLICE_CYCLES, exchange, NULL);
  do state = avr_run(avr);
  while (state != cpu_Done && state != cpu_Crashed);
  fputs("the emulated chip has crashed or halted\n", stderr);
  return 1;
}
