/* params.h: an immutable set of settings. Sets are interned, so two are equal exactly when their pointers are, and
 * clients with the same settings share one. NULL is the empty set.
 * Names match in any letter case and keep the spelling they were last set with. Values are in the server's encoding.
 * Threads:   any. Only making a set and dropping its last reference take a lock.
 * Ownership: counted references. A variable that is passed by address holds one. */
#pragma once

#include "base/buf.h"
#include "base/clock.h"
#include "sql/dialect.h"
#include "wire/reader.h"

enum { PARAMS_SIZE_MAX = 1 << 20 }; /* bytes of names and values in one set */

struct params {
	uint64_t id;         /* never 0 and never reused */
	uint64_t parse_id;   /* the id of this set without its custom settings, which have a dot in the name */
	usec_t idle_timeout; /* idle_session_timeout, or 0 */
	const char *text;    /* name, zero byte, value, zero byte, ... in order of name */
	uint32_t size;
	struct sql_dialect dialect;
};

struct param {
	const char *name, *value;
};

/* Either may be NULL, as the value of a setting that a set lacks. */
static inline bool same_text(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline struct sql_dialect params_dialect(const struct params *set)
{
	return set ? set->dialect : (struct sql_dialect){0};
}

static inline usec_t params_idle_timeout(const struct params *set)
{
	return set ? set->idle_timeout : 0;
}

static inline uint64_t params_parse_id(const struct params *set)
{
	return set ? set->parse_id : 0;
}

/* Makes *holder refer to `set` and drops the reference it held. params_assign(&holder, NULL) releases. */
void params_assign(const struct params **holder, const struct params *set);
/* Makes *holder refer to a set that has this value, or that lacks the name if `value` is NULL.
 * False, with nothing changed, if memory ran out or the set would exceed PARAMS_SIZE_MAX. */
bool params_set(const struct params **holder, const char *name, const char *value);
/* Append a set for another process, and read one. The second fails the reader without memory. */
void params_put(struct buf *out, const struct params *set);
void params_read(struct reader *in, const struct params **holder);
/* The value, which lives as long as the set, or NULL. */
const char *params_get(const struct params *set, const char *name);
/* The value of a setting whose unit is milliseconds, or 0. */
usec_t params_duration(const struct params *set, const char *name);
/* Walks a set: for (struct param p = {0}; params_next(set, &p);) */
bool params_next(const struct params *set, struct param *cursor);
