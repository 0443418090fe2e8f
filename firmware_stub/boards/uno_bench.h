/* What is wired to the emulated Uno: a geared DC motor with dry friction, between two end stops.
 *
 * Pins 5 and 6 drive its H-bridge forward and back. Its shaft turns a potentiometer on A0, and a quadrature
 * encoder on pins 2 and 3. Those two stay high until the sketch takes an interrupt from either, so that another
 * sketch may have buttons there. */
#include <math.h>
#include <simavr/avr_adc.h>
#include <simavr/avr_ioport.h>
#include <simavr/sim_avr.h>

#define TOP_SPEED 25.0     /* rad/s at full duty, but for friction */
#define TIME_CONSTANT 0.08 /* s */
#define FRICTION 30.0      /* rad/s^2 */
#define END_STOP 3.0       /* rad, either way */
#define BOUNCE 0.2
#define COUNTS_A_TURN 2048

enum { DDRD = 0x2A, PORTD = 0x2B, EIMSK = 0x3D, TCCR0A = 0x44, OCR0A = 0x47, OCR0B = 0x48 };
enum { COM0B1 = 5, COM0A1 = 7, ENCODER_A = 2, ENCODER_B = 3, MOTOR_FORWARD = 5, MOTOR_BACK = 6 };

static double angle, speed;

/* The motor is far slower than the PWM, and so sees its mean. */
static double duty(const avr_t *avr, int pin, int pwm_bit, int compare) {
  if (!(avr->data[DDRD] >> pin & 1)) return 0;
  return avr->data[TCCR0A] >> pwm_bit & 1 ? (avr->data[compare] + 1) / 256.0 : avr->data[PORTD] >> pin & 1;
}

static void turn_motor(const avr_t *avr, double seconds) {
  double drive = duty(avr, MOTOR_FORWARD, COM0B1, OCR0B) - duty(avr, MOTOR_BACK, COM0A1, OCR0A);
  speed += seconds * (TOP_SPEED * drive - speed) / TIME_CONSTANT;
  speed = copysign(fmax(fabs(speed) - seconds * FRICTION, 0), speed);
  angle += seconds * speed;
  if (fabs(angle) > END_STOP) {
    angle = copysign(END_STOP, angle);
    speed *= -BOUNCE;
  }
}

/* A leads B when it turns forward. */
static void show_count(avr_t *avr, long count) {
  int a = (count + 3) >> 1 & 1, b = (count + 2) >> 1 & 1;
  avr_ioport_external_t levels = {'D', 1 << ENCODER_A | 1 << ENCODER_B, a << ENCODER_A | b << ENCODER_B};
  avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL('D'), &levels); /* Or the pull-ups would win. */
  avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('D'), ENCODER_A), (uint32_t)a);
  avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('D'), ENCODER_B), (uint32_t)b);
}

/* It gives one edge at most, so at top speed it must be called every 120 us. */
static void run_bench(avr_t *avr, double seconds) {
  static long shown;
  long count;
  turn_motor(avr, seconds);
  count = lround(angle * COUNTS_A_TURN / (2 * M_PI));
  if (avr->data[EIMSK] && count != shown) show_count(avr, shown += count > shown ? 1 : -1);
  avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0), (uint32_t)(2500 * (1 + angle / END_STOP)));
}
