#include "admin/units.h"

#include <stdio.h>

struct unit {
	const char *name;
	double per_next; /* how many make the next unit; 0 in the last */
};

static struct short_number shorten(uint64_t number, const struct unit *units)
{
	const struct unit *unit = units;
	double value = (double)number;
	struct short_number result;

	/* What would be rounded up to the next unit is shown in it. */
	for (; unit->per_next > 0 && value >= unit->per_next - 0.5; unit++)
		value /= unit->per_next;

	int decimals = unit == units ? 0 : (value < 9.995) + (value < 99.95);
	snprintf(result.text, sizeof result.text, "%.*f%s", decimals, value, unit->name);
	return result;
}

struct short_number short_count(uint64_t count)
{
	static const struct unit units[] = {{"", 1000}, {"k", 1000}, {"M", 1000}, {"G", 1000}, {"T", 1000}, {"P", 0}};

	return shorten(count, units);
}

struct short_number short_duration(uint64_t usec)
{
	static const struct unit units[] = {{" us", 1000}, {" ms", 1000}, {" s", 60},
	                                    {" min", 60},  {" h", 24},    {" d", 0}};

	return shorten(usec, units);
}
