/* search.h: tries a database's hosts and their addresses until a login succeeds, for a new server or for a probe.
 * Threads:   the calling worker.
 * Ownership: the owner keeps the pool, the conn and the server alive, and always calls search_clear. */
#pragma once

#include "dial/attempt.h"
#include "dial/hosts.h"
#include "dial/password.h"
#include "dial/writer.h"
#include "pool/credentials.h"

enum round { ROUND_QUICK, ROUND_PATIENT, ROUND_ANY_ROLE, ROUNDS };

/* Start from a zeroed struct with the first six fields filled in. */
struct search {
	struct pool *pool;
	uint32_t generation; /* the database's */
	struct conn *conn;
	struct server *server; /* NULL for a probe, which runs no connect_query and logs nothing */
	/* For a probe: only what a login would prefer to this endpoint and its rank is tried. */
	struct ranked_endpoint to_beat;
	/* Called once, perhaps before search_start returns. If `found`, the conn has logged in and `attempt` has the
	 * details. Otherwise the conn is closed, and `failure` and `sqlstate` say why. */
	void (*ended)(struct search *search, bool found);

	const struct config *config; /* held, as is `tls` */
	struct tls_contexts *tls;
	const struct config_database *entry;
	struct server_secret secret;
	struct buf settings; /* for StartupMessage */

	struct host_order order;
	struct writer writer; /* as it was when the search began */
	bool tried_writer;
	enum round round;
	uint64_t due[ROUNDS]; /* bit n: host n is to be tried in that round */
	size_t position;      /* in `order`, of the next host */
	size_t host;
	struct locator locator;

	struct password_request password; /* the present host's, from password_file or password_command */
	char *refused_password;           /* not NULL once the host has refused one */
	struct error refusal;
	char refusal_sqlstate[6];

	struct attempt attempt;
	bool without_3_2, other_encryption; /* how this endpoint is being tried again */
	bool hurried;                       /* the timer is set to less than server_connect_timeout */
	bool timed_out;                     /* at one of the present host's addresses */
	struct event *timer;

	struct error failure; /* the most telling so far */
	char sqlstate[6];     /* empty unless waiting clients should be told of it */
};

void search_start(struct search *search);
/* Calls off everything, with no callback. The conn is left as it is. */
void search_clear(struct search *search);
/* Says goodbye if the conn has logged in, and closes it. */
void search_hang_up(struct search *search);
/* Of the endpoint that was found; see struct ranked_endpoint. */
unsigned search_rank(const struct search *search);

static inline const struct config_host *search_host(const struct search *search)
{
	return &search->entry->hosts[search->host];
}

/* The name of the database on the server. */
const char *search_dbname(const struct search *search);

/* terms.c: what a search asks of each endpoint. */
void terms_put_settings(struct search *search);
/* Fills in the attempt for the present endpoint. */
void terms_fill(struct search *search);
/* After a failed attempt: whether the same endpoint may succeed on other terms, which are then chosen. */
bool terms_relax(struct search *search);
