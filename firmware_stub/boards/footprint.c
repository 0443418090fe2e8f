/* The memory that mountain car hands to the library, so that the build can count it as the library's. */
#include <tickwise.h>

tickwise_plant plant = {0};
float memory[TICKWISE_MEMORY(2, sizeof "mountain-car")] = {0};
