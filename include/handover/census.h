/* census.h: what the old process still uses of the limits, and what more it asks for. handover/holdings.h is the other
 * side. Threads: the control thread. */
#pragma once

#include "wire/build.h"

enum holding_kind { HOLDING_SERVERS = 'S', HOLDING_CLIENTS = 'C', HOLDING_RULE = 'R' };

/* A pool's servers on one host, a user's clients of a database, or the statements that are running under a rule. */
struct holding_key {
	enum holding_kind kind;
	const char *name; /* of the database or the rule */
	const char *user, *host;
	int port;
};

/* Appends a length and the key. A NULL text is an empty one. */
void holding_key_put(struct buf *out, struct holding_key key);
/* Reads what follows the length. */
struct holding_key holding_key_read(struct reader *in);

/* Appends the entries of a RECORD_CENSUS. It also gives up what was lent and is not needed. */
void census_put(struct buf *out);
/* Acts on a RECORD_GRANT. */
void census_take_grant(struct reader in);
/* This process applies the limits again. */
void census_reclaim(void);
