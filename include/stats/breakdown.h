/* breakdown.h: a count split by a few names, such as errors by SQLSTATE. A zeroed breakdown is empty.
 * Threads: one at a time. */
#pragma once

#include "base/buf.h"

enum { BREAKDOWN_NAMES = 16, SHARE_NAME_SIZE = 80 };

struct share_name {
	uint64_t hash;
	char text[SHARE_NAME_SIZE]; /* valid UTF-8 */
};

struct share {
	uint64_t count;
	struct share_name name;
};

struct breakdown {
	struct share *shares; /* largest first, after a merge */
	uint64_t other;       /* what the names that found no room account for */
	uint32_t len;
};

/* Takes any bytes: clips them and replaces what is not printable UTF-8. */
void share_name_set(struct share_name *name, const char *text, size_t len);

void breakdown_free(struct breakdown *breakdown);
void breakdown_add(struct breakdown *breakdown, const struct share_name *name, uint64_t count);
/* Adds 1 under a name given as for share_name_set. */
void breakdown_count(struct breakdown *breakdown, const char *text, size_t len);
/* The same for a terminated name. Most statements come from one application, so the first name is tried first. */
static inline void breakdown_count_name(struct breakdown *breakdown, const char *name)
{
	if (breakdown->len && strcmp(breakdown->shares[0].name.text, name) == 0)
		breakdown->shares[0].count++;
	else
		breakdown_count(breakdown, name, strlen(name));
}

void breakdown_merge(struct breakdown *into, const struct breakdown *from);
/* Appends, for example, "23505:12, 40001:3, <other>:1". */
void breakdown_format(const struct breakdown *breakdown, struct buf *out);
