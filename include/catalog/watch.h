/* watch.h: keeps a snapshot of each database's catalog up to date, and says what a request can reach in it.
 * Threads: the client's worker, unless stated. All workers share a database's snapshot.
 *
 * 1. The catalog is read on the server that a client already has, so no pool needs room for it.
 * 2. A request that names an object which the snapshot lacks, or that follows DDL, waits for a check of the snapshot.
 *    Inside a transaction it cannot, since the check would see and disturb that transaction. It is then a doubt.
 * 3. A request that finds the snapshot due for its periodic check is a doubt too, and does not wait.
 * 4. A client with doubts keeps its server until the snapshot has been checked. If that has changed, the doubtful
 *    requests are reviewed, in time for their effects to be followed.
 * 5. Requests that were no doubts may have run code that a change brought. So each change to what code does to a
 *    session raises catalog_surprises, and every server is cleaned before it is next used. */
#pragma once

#include "link/server.h"
#include "query/catalog.h"

static inline bool catalog_is_needed(const struct client *client)
{
	const struct pool_settings *settings = &client->shard->settings;

	if (client->replication)
		return false;
	return settings->auto_prepare != AUTO_PREPARE_OFF ||
	       (settings->pool_mode != POOL_SESSION &&
	        (settings->session_state != SESSION_STATE_IGNORE || settings->pipeline_depth > 1));
}

/* Sets request->reach for a request with a text, once its client has a server. False if the client must wait. */
bool catalog_consult(struct client *client, struct request *request);
/* Whether a transaction of the client's is to wait for the first snapshot before it opens. One that has come from
 * another process can have sequence values and statements, which a transaction without a snapshot would be denied. */
bool catalog_is_awaited(const struct client *client);
/* For a held BEGIN that has a server and goes with no statement. False if the client must wait for that snapshot. */
bool catalog_admits_begin(struct client *client);
/* As catalog_consult, with no server and no check: what the snapshot says, and CATALOG_UNVERIFIED if that may not be
 * so. */
uint32_t catalog_peek(const struct client *client, const struct request *request);
/* The same from what is remembered of a shape, which is CATALOG_UNVERIFIED if nothing is or a check is due. */
uint32_t catalog_recall(const struct client *client, struct shape *shape);
/* Tells the effects of the code that the request runs, as catalog_reach does. */
void catalog_visit(const struct client *client, const struct request *request, const struct sql_visitor *visitor);

/* The client's server is idle and outside a transaction. Returns true if the client must keep it for now. `review` is
 * given each request of rule 4, with its new reach; it has no text if it could be anything. */
bool catalog_settle(struct client *client, void (*review)(struct client *client, struct request *request));
/* Whether the server may hold state that no text has shown yet. */
bool catalog_has_doubts(const struct server *server);
/* A request of its client has failed. */
void catalog_note_error(struct server *server);
/* Its client is leaving without catalog_settle. */
void catalog_abandon(struct server *server);
/* Rule 5. Any thread. */
uint32_t catalog_surprises(const struct database *database);
/* Whether any of the database's code calls currval or lastval. Any thread. */
bool catalog_reads_sequences(const struct database *database);
/* The database's objects may have changed. Any thread. */
void catalog_outdate(struct database *database);

/* For a text that is too large for a worker to read. The first returns a held snapshot, or NULL. Any thread. */
struct catalog *catalog_of(const struct database *database);
struct reach_memo catalog_read_text(const struct catalog *catalog, const char *text, size_t len,
                                    struct sql_dialect dialect);

/* These two return false without memory. */
bool catalog_database_init(struct database *database);
bool catalog_server_init(struct server *server);
void catalog_database_free(struct database *database);
void catalog_server_free(struct server *server);
/* After the workers have stopped. */
void catalog_stop(void);
