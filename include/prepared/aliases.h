/* aliases.h: the statements that a server has under names that clients chose.
 *
 * An alias is a copy of a client's statement, or a stand-in: an empty statement that takes up the name, and fails when
 * it is executed. A stand-in is enough for DEALLOCATE and for a second PREPARE. It also takes the place of a statement
 * that could not be prepared, so that the client's request fails only where it executes that statement.
 *
 * Threads:   the server's worker.
 * Invariant: a name that may exist on the server has an alias, unless code has made it since the last survey, or the
 *            pooler does not follow it. */
#pragma once

#include "prepared/state.h"

enum alias_errors {
	ERRORS_RELAYED, /* to the client, whose request the server then skips */
	ERRORS_KEPT,    /* in `error` */
	ERRORS_REFUSE,  /* the client's Query gets it at the next look, after a Sync of the pooler's */
};

struct alias {
	UT_hash_handle hh;
	struct errand errand; /* of the requests that change or describe it */
	uint32_t pending;     /* how many of those are unanswered */
	uint32_t batch;       /* the exchange's batch of the last */
	enum alias_errors errors;
	uint64_t user; /* the id of the definition that it stands for. 0: nobody's, and it may not even exist */
	bool closing;
	bool listed; /* the running survey has seen it */

	/* A copy has these. */
	struct statement *text; /* held: the PREPARE, or the body of the Parse. NULL in a stand-in */
	bool shared;            /* it has been used only in `context` */
	uint64_t context;
	usec_t parsed;
	struct signature signature;
	bool undescribed; /* the next survey is to describe it */

	/* For prepared_align. */
	uint32_t look;    /* the last that dealt with it */
	uint64_t wanted;  /* the id of the definition that it needed */
	uint8_t attempts; /* to make a copy of that, for the request of that look */
	bool guessed;     /* they did not wait for locks */
	struct buf error; /* an ErrorResponse: why the last attempt failed */
	char name[];
};

struct alias *alias_find(const struct server *server, const char *name);
/* Finds it, or adds it as nobody's. NULL without memory. */
struct alias *alias_get(struct server *server, const char *name);
/* The server has lost the name. */
void alias_forget(struct server *server, struct alias *alias);
void aliases_forget_all(struct server *server);

/* A name that must not be given to a client's statement on a server, because the pooler may use it. */
bool name_is_reserved(const char *name);
/* That of a stand-in whose absence shows that code has run DEALLOCATE ALL, and its `user`. */
#define WITNESS_NAME "pgtally_witness"
enum { WITNESS_USER = 1 };

static inline bool alias_is_unsettled(const struct server *server, const struct alias *alias)
{
	return alias && alias->pending && alias->batch != server->exchange.batch;
}

/* Both accept NULL. */
static inline bool alias_stands_for(const struct alias *alias, const struct definition *definition)
{
	return alias && definition && alias->user == definition->id;
}

/* Whether it is a copy that the request may run for the definition. If so, it now stands for that. */
bool alias_claim(struct alias *alias, const struct definition *definition, const struct client *client,
                 const struct request *request);
/* The client's own PREPARE or Parse has made the name on the server. */
void alias_record(struct server *server, const char *name, const struct definition *definition);

/* These send requests, without a Sync. */
void alias_close(struct server *server, struct alias *alias);
/* Makes it a stand-in. `parameters` is how many the real statement has. */
void alias_occupy(struct server *server, struct alias *alias, uint64_t user, uint16_t parameters);
/* Makes it a copy, which stands for the definition unless it turns out to differ. `as_written` repeats a PREPARE, so
 * that pg_prepared_statements shows it as one; otherwise the parameters are given the types that the client was told.
 */
void alias_copy(struct alias *alias, struct definition *definition, struct client *client,
                const struct request *request, bool as_written, enum alias_errors errors);
/* Describes a copy that the client has made itself. Its errors are kept. */
void alias_describe(struct server *server, struct alias *alias, struct definition *definition);

/* If this error comes from executing a stand-in, the one that the real statement would have raised; otherwise NULL. */
const struct buf *aliases_explain(const struct server *server, const struct message *error);
