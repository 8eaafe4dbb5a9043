/* units.h: numbers for people to read, with at most three digits and a unit. Threads: any. */
#pragma once

#include <stdint.h>

/* The most characters that each takes. */
enum { COUNT_WIDTH = 5, DURATION_WIDTH = 8 };

struct short_number {
	char text[24];
};

/* Such as "999", "12.3k" and "4.00M". */
struct short_number short_count(uint64_t count);
/* Such as "87 us", "1.20 ms", "45.0 s" and "2.50 min". */
struct short_number short_duration(uint64_t usec);
