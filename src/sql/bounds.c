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

/* Any binary value of an integer's size is taken for one. */
static double binary_magnitude_of(const uint8_t *bytes, size_t len)
{
	double value = (int8_t)bytes[0];

	if (len != 2 && len != 4 && len != 8)
		return magnitude_of((const char *)bytes, len);
	for (size_t i = 1; i < len; i++)
		value = value * 256 + bytes[i];
	return value < 0 ? -value : value;
}

bool sql_bounds_admit(struct sql_bound *bounds, struct reader arguments, struct sql_dialect dialect, bool raise)
{
	uint16_t format_count = read_u16(&arguments), format = 0;
	struct reader formats = arguments;
	bool within = true;

	read_bytes(&arguments, sizeof(uint16_t) * format_count);
	for (uint16_t n = 0, count = read_u16(&arguments); n < count; n++) {
		struct sql_bound *bound = &bounds[n];
		uint32_t len = read_u32(&arguments);
		const uint8_t *bytes = len && len != UINT32_MAX ? read_bytes(&arguments, len) : NULL;
		const char *text = (const char *)bytes;

		format = n < format_count ? read_u16(&formats) : format;
		if (!bytes)
			continue;

		uint32_t width = len > bound->width ? width_of(text, len, dialect) : 0;
		double magnitude = format ? binary_magnitude_of(bytes, len) : magnitude_of(text, len);
		within &= width <= bound->width && !(magnitude > bound->magnitude) && text[len - 1] != '\\';
		if (raise && width > bound->width)
			bound->width = width;
		if (raise && magnitude > bound->magnitude)
			bound->magnitude = widen(magnitude);
	}
	return within;
}
