#include "sql/bounds.h"

#include <stdlib.h>

#include "base/list.h"

enum { NUMBER_MAX = 64, DIGITS_MAX = 36 };

static uint32_t width_of(const char *text, size_t len, struct sql_dialect dialect)
{
	while (len && text[len - 1] == ' ')
		len--;
	return (uint32_t)sql_char_count(dialect, text, len);
}

static double magnitude_of(const char *text, size_t len)
{
	char number[NUMBER_MAX];

	len = len < sizeof number ? len : sizeof number - 1;
	memcpy(number, text, len);
	number[len] = '\0';

	double value = strtod(number, NULL);
	return value < 0 ? -value : value;
}

/* The largest magnitude that fits every type that this one fits: it has no more digits, even when rounded, and needs
 * no wider an integer. */
static double widen(double magnitude)
{
	static const double integers[] = {INT16_MAX, INT32_MAX, 0x1p63 - 1024};
	double power = 1;

	for (int digits = 0; digits < DIGITS_MAX && power <= magnitude; digits++)
		power *= 10;

	double bound = power < 1e15 ? power - 0.6 : power * 0.9;
	for (size_t i = 0; i < lengthof(integers); i++)
		if (magnitude <= integers[i] * (1 + 1e-15) + 2 && bound > integers[i])
			return integers[i];
	return bound > magnitude ? bound : magnitude;
}

bool sql_bounds_admit(struct sql_bound *bounds, uint16_t count, struct reader values, struct sql_dialect dialect,
                      bool raise)
{
	bool within = true;

	for (struct sql_bound *bound = bounds; bound < bounds + count; bound++) {
		uint32_t len = read_u32(&values);
		const char *text = len && len != UINT32_MAX ? (const char *)read_bytes(&values, len) : NULL;

		if (!text)
			continue;

		uint32_t width = len > bound->width ? width_of(text, len, dialect) : 0;
		double magnitude = magnitude_of(text, len);
		within &= width <= bound->width && !(magnitude > bound->magnitude);
		if (raise && width > bound->width)
			bound->width = width;
		if (raise && magnitude > bound->magnitude)
			bound->magnitude = widen(magnitude);
	}
	return within;
}
