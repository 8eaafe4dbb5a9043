/* writer.h: the one endpoint that a database writes to, where target_session_attrs is read-write or primary. Two hosts
 * may both take writes, as when a standby is promoted while the old primary lives, so all of the database's pools stay
 * with one until it fails. The choice outlasts a reload and RECONNECT.
 * Threads: any worker; one mutex guards the choices of all databases. */
#pragma once

#include "dial/hosts.h"

struct database;

struct writer {
	struct endpoint endpoint; /* of size 0 if there is none */
	uint64_t host_hash;       /* of the name and port in the host list */
};

enum writer_claim {
	WRITER_KEPT,  /* the endpoint is the writer */
	WRITER_MOVED, /* it is now, and the database's generation has moved on, which retires every server */
	WRITER_OTHER, /* another login has chosen meanwhile, or memory ran out: the connection must not be used */
};

static inline bool writer_is_wanted(const struct config_database *entry)
{
	return entry->target_session_attrs == SESSION_ATTRS_READ_WRITE ||
	       entry->target_session_attrs == SESSION_ATTRS_PRIMARY;
}

/* Copies the present choice, and moves its host to the front. */
void writer_put_first(const struct database *database, const struct config_database *entry, struct writer *writer,
                      struct host_order *order);
/* A search has logged in. */
struct search;
enum writer_claim writer_claim(const struct search *search);
/* Whether this endpoint was the writer, and was left for another because it failed. */
bool writer_has_left(const struct database *database, const struct endpoint *endpoint);
