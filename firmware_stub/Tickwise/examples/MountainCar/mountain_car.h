/* Mountain car as a plant. A board adds tickwise_read, tickwise_write and tickwise_micros. */
#ifndef MOUNTAIN_CAR_H
#define MOUNTAIN_CAR_H

#include <tickwise.h>

#ifndef PERIOD_US
#define PERIOD_US 10000 /* 100 Hz; 0 for lockstep. */
#endif

#ifdef __cplusplus
extern "C" {
#endif

void mountain_car_begin(tickwise_plant *plant);

#ifdef __cplusplus
}
#endif

#endif
