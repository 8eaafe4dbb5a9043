/* names.h: what each of a client's statement names stands for, whether Parse or PREPARE made it. It does no I/O.
 * A name has a confirmed meaning, and a latest one that also counts the requests still unanswered. Once the last of
 * those has ended, the latest is the confirmed one again, which undoes whatever failed or was skipped.
 * Threads: the client's worker. */
#pragma once

#include "query/definition.h"

enum {
	NAMES_MAX = 100000,    /* statements of one client, and as many portals */
	NAME_SIGNIFICANT = 63, /* the server tells names apart by so many bytes */
};

struct statement_name {
	UT_hash_handle hh;
	struct statement_names *owner;         /* NULL once it has left the table */
	struct definition *confirmed, *latest; /* held; NULL: not defined */
	uint32_t pending;                      /* unanswered requests that change it */
	uint32_t batch;                        /* the exchange's batch of the last of those */
	uint32_t holds;                        /* by owed entries */
	char text[];
};

/* Zeroed, it is empty. */
struct statement_names {
	struct statement_name *table; /* without the unnamed one */
	struct statement_name *unnamed;
	/* See query/portals.h. */
	struct portal *portals;
	struct definition *unnamed_portal; /* held */
	bool unnamed_portal_ran;
};

struct statement_name *names_find(const struct statement_names *names, const char *text);
/* Finds the name, or adds it undefined; the caller must then hold or define it. NULL without memory. */
struct statement_name *names_get(struct statement_names *names, const char *text);
/* What the name stands for, counting unanswered requests, or NULL. */
struct definition *names_lookup(const struct statement_names *names, const char *text);
/* Sets the shape and the text of a Bind or an Execute. */
void names_identify(const struct statement_names *names, struct request *request);
/* The shape of what an EXECUTE runs, or else that of the EXECUTE itself. */
struct shape *names_executed(const struct statement_names *names, struct shape *execute);
unsigned names_count(const struct statement_names *names);

/* These change names at once, for what has already happened. Requests that are still unanswered came later, and keep
 * their effect. */
/* False without memory. */
bool names_define(struct statement_names *names, const char *text, struct definition *definition);
void names_forget(struct statement_names *names, const char *text);
/* Forgets every name but the unnamed one. */
void names_clear(struct statement_names *names);
/* The client is between transactions: drops its portals, and a large unnamed statement that has run. */
void names_rest(struct statement_names *names);
void names_free(struct statement_names *names);

/* A request has been sent that is to make the name stand for `definition`, or with NULL for nothing. */
void name_expect_change(struct statement_name *name, struct definition *definition, uint32_t batch);
enum change_outcome { CHANGE_SUCCEEDED, CHANGE_FAILED, CHANGE_SKIPPED };
/* The oldest such request has ended. */
void name_end_change(struct statement_name *name, struct definition *definition, enum change_outcome outcome);

static inline struct statement_name *name_hold(struct statement_name *name)
{
	name->holds++;
	return name;
}

/* This may free the name. */
void name_drop(struct statement_name *name);
