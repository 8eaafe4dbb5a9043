#include "stats/subxacts.h"

struct savepoint {
	uint64_t name;
	uint32_t count_before; /* the transaction's count just before this one was counted */
};

static uint32_t depth(const struct subxacts *subxacts)
{
	return (uint32_t)(buf_len(&subxacts->open) / sizeof(struct savepoint));
}

static struct savepoint *level(const struct subxacts *subxacts, uint32_t index)
{
	return (struct savepoint *)(void *)buf_bytes(&subxacts->open) + index;
}

/* How many savepoints are open up to and including the latest of this name, or 0. */
static uint32_t depth_of(const struct subxacts *subxacts, uint64_t name)
{
	uint32_t found = depth(subxacts);

	while (found && level(subxacts, found - 1)->name != name)
		found--;
	return found;
}

static void keep(struct subxacts *subxacts, uint32_t levels)
{
	subxacts->open.tail = levels * (uint32_t)sizeof(struct savepoint);
	if (subxacts->writing > levels)
		subxacts->writing = levels;
}

/* The savepoint at this depth stays open, as a new subtransaction that has not written. */
static void restart(struct subxacts *subxacts, uint32_t levels)
{
	if (!levels)
		return;
	if (subxacts->writing >= levels) {
		subxacts->count = level(subxacts, levels - 1)->count_before;
		subxacts->writing = levels - 1;
	}
	keep(subxacts, levels);
}

void subxacts_end(struct subxacts *subxacts)
{
	buf_free(&subxacts->open);
	*subxacts = (struct subxacts){0};
}

void subxacts_savepoint(struct subxacts *subxacts, uint64_t name)
{
	struct savepoint savepoint = {name, 0};

	if (depth(subxacts) < SUBXACTS_DEPTH_MAX)
		buf_add(&subxacts->open, &savepoint, sizeof(savepoint));
}

void subxacts_release(struct subxacts *subxacts, uint64_t name)
{
	uint32_t levels = depth_of(subxacts, name);

	if (levels)
		keep(subxacts, levels - 1);
}

void subxacts_rollback_to(struct subxacts *subxacts, uint64_t name)
{
	restart(subxacts, depth_of(subxacts, name));
}

void subxacts_fail(struct subxacts *subxacts)
{
	if (subxacts_open(subxacts))
		restart(subxacts, depth(subxacts));
	else
		subxacts_end(subxacts);
}

bool subxacts_write(struct subxacts *subxacts)
{
	while (subxacts->writing < depth(subxacts))
		level(subxacts, subxacts->writing++)->count_before = subxacts->count++;
	if (subxacts->overflowed || subxacts->count <= SUBXACTS_CACHED)
		return false;
	subxacts->overflowed = true;
	return true;
}
