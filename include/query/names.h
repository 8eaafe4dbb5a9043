/* names.h: what each of a client's statement names stands for. Threads: the client's worker.
 * A name has a confirmed meaning, and a latest one that also counts the requests still unanswered. Once the last of
 * those has ended, the latest is the confirmed one again, which undoes whatever failed or was skipped. */
#pragma once

#include "query/request.h"
#include "wire/statement.h"

struct definition {
	struct statement *statement; /* held; NULL where names pass through untracked */
	struct shape *shape;         /* held; may be NULL */
	size_t text_len;
	usec_t parsed; /* 0: the name is not defined */
};

struct statement_name {
	UT_hash_handle hh;
	struct statement_names *owner; /* NULL once it has left the table */
	struct definition confirmed, latest;
	uint32_t pending; /* unanswered requests that change it */
	uint32_t batch;   /* the exchange's batch of the last of those */
	uint32_t holds;   /* by owed entries */
	bool bound;       /* since it was last defined */
	char text[];
};

struct statement_names {
	struct statement_name *table; /* without the unnamed one */
	struct statement_name *unnamed;
	/* See query/portals.h. */
	struct named_shape *portals, *executable;
	struct shape *unnamed_portal; /* held */
	bool unnamed_portal_ran;
};

/* Like the server, these tell names apart by their first 63 bytes. */
struct statement_name *names_find(const struct statement_names *names, const char *text);
/* Finds the name, or adds it undefined. NULL without memory. */
struct statement_name *names_get(struct statement_names *names, const char *text);
/* What the name stands for, counting unanswered requests, or NULL. */
const struct definition *names_lookup(const struct statement_names *names, const char *text);
/* Sets the shape of a Bind or an Execute, and the text of a Bind. */
void names_identify(const struct statement_names *names, struct request *request);
unsigned names_count(const struct statement_names *names);
/* Undefines one name at once, as after SQL DEALLOCATE. */
void names_forget(struct statement_names *names, const char *text);
/* The client is between transactions: drops its portals, and a large unnamed statement that has run. */
void names_rest(struct statement_names *names);
/* Undefines every name but the unnamed one. Requests that are still unanswered came later, and keep their effect. */
void names_clear(struct statement_names *names);
void names_free(struct statement_names *names);

/* Makes `to` hold what `from` holds, or with NULL nothing. */
void definition_set(struct definition *to, const struct definition *from);
/* Changes both meanings at once; NULL undefines. This may free the name. */
void name_define(struct statement_name *name, const struct definition *definition);
/* Undoes one hold. This may free the name. */
void name_drop(struct statement_name *name);
