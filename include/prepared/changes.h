/* changes.h: follows the PREPARE and DEALLOCATE statements of a client's request, by their command tags.
 * Threads: the client's worker. */
#pragma once

#include "prepared/state.h"

/* What this SQL_PREPARE makes. `within` has the text that it was found in, which has so many statements, and the
 * settings and the context. NULL without memory. */
struct definition *define_from_sql(struct client *client, const struct request *within, uint32_t statements,
                                   const struct sql_effect *prepare);

/* For a request with OWED_CHANGES_NAMES. */
void changes_failed(struct server *server, const struct message *error);
void changes_end(struct server *server);

/* Whether it is too early to say what any of the client's names means. */
static inline bool names_are_changing(const struct server *server)
{
	return buf_len(&server->prepared->changes) || server->prepared->surveying;
}
