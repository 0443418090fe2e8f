/* The example plant as a POSIX program. Its serial port is its standard input, which it also writes to. */
#define _POSIX_C_SOURCE 200809L
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

#include "mountain_car.h"

static uint8_t received[256];
static ssize_t taken, count;

int tickwise_read(void) {
  if (taken >= count) {
    count = read(STDIN_FILENO, received, sizeof received);
    taken = 0;
  }
  return taken < count ? received[taken++] : -1;
}

size_t tickwise_write(const uint8_t *bytes, size_t length) {
  ssize_t written = write(STDIN_FILENO, bytes, length);
  return written < 0 ? length : (size_t)written; /* As on a wire, what nobody reads is lost. */
}

uint32_t tickwise_micros(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint32_t)now.tv_sec * 1000000U + (uint32_t)(now.tv_nsec / 1000);
}

int main(void) {
  static tickwise_plant plant;
  pid_t launcher = getppid();
  mountain_car_begin(&plant);
  while (getppid() == launcher) {
    struct timeval wait = {0, 0};
    fd_set port;
    wait.tv_usec = (suseconds_t)tickwise_poll(&plant);
    FD_ZERO(&port);
    FD_SET(STDIN_FILENO, &port);
    select(STDIN_FILENO + 1, &port, NULL, NULL, &wait);
  }
  return 0;
}
