/* state.h: what the files of src/prepared share. The rest of the program uses prepared/prepared.h.
 * Threads: the server's worker. An idle server may move, so it knows a definition only by its id. */
#pragma once

#include "link/send.h"
#include "prepared/prepared.h"

/* Around requests of the pooler's that may fail, inside a client's transaction. */
#define SAVEPOINT_SQL "SAVEPOINT pgtally"
#define SAVEPOINT_UNDO_SQL "ROLLBACK TO pgtally; RELEASE pgtally"
/* A client must not wait for the tables of a statement that it shows no sign of using. */
#define NO_WAIT_SQL "SET LOCAL lock_timeout=1;"

struct server_prepared {
	struct statement_cache cache;
	/* The id of the definition that the last check of a new copy has found changed. */
	uint64_t changed;
	struct signature described; /* by the Describe that is being answered */

	/* The server's unnamed statement. */
	struct unnamed_copy {
		uint64_t made_for; /* a definition's id. 0: it is nobody's, and may or may not exist */
		uint64_t changes;  /* the server's unnamed_changes; after another, it is nobody's too */
		uint32_t batch;    /* of a Parse that the pooler sent, which may yet be skipped */
		bool restoring;
	} unnamed;

	struct alias *aliases; /* oldest first */
	/* prepared_align looks at a request once more after each wait. These count its looks at all requests. */
	uint32_t look, first_look; /* the latest, and the first at the batch of that one */
	uint32_t look_batch;       /* the exchange's batch after the latest */
	struct buf refusal;        /* counts only while its client's request is marked as refused */

	/* The PREPARE and DEALLOCATE statements of the one request that is running with any; see changes.c. */
	struct buf changes;
	uint32_t completed, statements; /* of that request */

	/* For prepared_survey. */
	bool code_ran;    /* the client's code may have changed names, so that only the server knows them */
	bool undescribed; /* some alias has yet to be described */
	bool surveying;   /* the server has been asked for its names */
	const struct params *code_settings; /* held: those under which that code ran */
};

/* These two do nothing to an entry that could not be made. */
static inline void owed_hold_name(struct owed *owed, struct statement_name *name)
{
	if (owed->request)
		owed->name = name_hold(name);
}

static inline void owed_hold_definition(struct owed *owed, struct definition *definition)
{
	if (owed->request)
		owed->definition = definition_hold(definition);
}

/* Whether the statements that the client makes by Parse follow it. */
static inline bool follows_parse(const struct client *client)
{
	return client->shard->settings.pool_mode != POOL_SESSION && worker_settings()->max_prepared_statements > 0 &&
	       !client->replication;
}

/* The same for those that it makes in SQL. */
static inline bool follows_prepare(const struct client *client)
{
	return client->shard->settings.pool_mode != POOL_SESSION &&
	       client->shard->settings.session_state != SESSION_STATE_IGNORE && !client->replication;
}

/* What the name stands for if that follows the client, or NULL. */
static inline struct definition *followed(const struct statement_name *name)
{
	return name && name->latest && name->latest->follows ? name->latest : NULL;
}

/* After this, the rest of a text does not run in the context of its request. */
static inline bool effect_changes_settings(const struct sql_effect *effect)
{
	return effect->action <= SQL_RESET_ALL;
}

/* Rule 1. */
static inline bool name_is_unsettled(const struct server *server, const struct statement_name *name)
{
	return name && name->pending && name->batch != server->exchange.batch;
}

/* The server's connection fails at the end of the pass. */
static inline void out_of_memory(struct server *server)
{
	server_output(server)->failed = true;
}
