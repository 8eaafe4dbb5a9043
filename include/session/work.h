/* work.h: between the files of src/session. Threads: the worker of the client and the server.
 *
 * 1. While a client is attached, the server is the truth. Its ParameterStatus messages are followed at once.
 * 2. For settings that it does not report, the text only nominates candidates. The server is asked for their values
 *    when the transaction has ended, so SET LOCAL, savepoints, rollbacks and errors need no model here. Only a custom
 *    setting that was SET to a plain string, with no error since, is taken from the text.
 * 3. Pins are suspected from the text and from the code that it runs (see catalog/watch.h), and confirmed and lifted in
 * the same way.
 * 4. A server whose settings are not known exactly is tainted, and is wiped before its next use. */
#pragma once

#include "link/link.h"
#include "link/send.h"
#include "session/session.h"
#include "session/state.h"
#include "sql/effects.h"

#define APPLICATION_NAME "application_name"

enum { CANDIDATES_MAX = 1024 };

enum candidate_kind {
	CANDIDATE_LOCAL,    /* back at its value when the transaction ends */
	CANDIDATE_SET,      /* named by a SET, which would have failed without the right to it */
	CANDIDATE_RESET,    /* the last thing done to it was a RESET */
	CANDIDATE_POSSIBLE, /* may be untouched */
};

struct candidate {
	UT_hash_handle hh;
	enum candidate_kind kind;
	char given[SQL_VALUE_SIZE]; /* the value that a text last gave it, or empty */
	bool stated;                /* if nothing has failed, `given` is its value, and the server need not be asked */
	bool forced;                /* to be asked for even though it is reported */
	char name[];
};

struct session_work {
	struct candidate *candidates;
	const struct params *params_before, *reported_before;
	uint16_t suspected; /* the SQL_EFFECTS_HELD to ask about */
	uint16_t lasting;   /* SQL_EFFECT_SEED and SQL_EFFECT_OPAQUE, which cannot be asked about */
	uint8_t failed_probes;
	bool builtin;  /* any setting in pg_settings may have changed */
	bool computed; /* so may one that cannot be named */
	bool lost;     /* the settings could not be read or kept */
	bool wiped;    /* RESET ALL came after any such change */
	bool unsure;   /* something failed or was rolled back */
	bool doubt;    /* a Parse may not be read as `params` says */
	bool custom;   /* a custom setting may have changed, if only for the transaction */
	bool asked;    /* the probe that is under way covers all of this */
	bool barrier;  /* the next request must wait for the replies so far */
};

static inline enum session_state session_mode(const struct server *server)
{
	return server->shard->settings.session_state;
}

#define session_count(name) atomic_fetch_add_explicit(&session_counters.name, 1, memory_order_relaxed)

/* work.c */
/* The server's work, begun if need be; NULL without memory. */
struct session_work *work_begin(struct server *server);
void work_end(struct server *server);
struct candidate *work_find(const struct session_work *work, const char *name);
/* NULL, with the work marked as lost, if there is no room. */
struct candidate *work_nominate(struct session_work *work, const char *name, enum candidate_kind kind);
/* Whether the candidate's value is known from the text. */
static inline bool work_knows(const struct session_work *work, const struct candidate *candidate)
{
	return candidate->stated && !candidate->forced && !work->unsure && !work->builtin;
}

void work_see_reply(struct session_work *work, const struct message *message);
void session_out_of_memory(struct server *server);

/* reported.c */
/* Whether every set has this setting, so that a client keeps the value it was greeted with on any server. */
bool setting_is_fixed(const char *name);
/* Whether PgBouncer would make it follow its client. */
bool setting_is_tracked(const char *name);
void setting_fold(char folded[SQL_SETTING_NAME_SIZE], const char *name);
/* Gives the reported settings of `set` the spelling that the server reports. */
bool params_respell(const struct params **set, const struct params *reported);
/* Gives the settings in `reported` the values that `set` has for them. */
bool params_report(const struct params **reported, const struct params *set);
/* Makes server->session.params what it is when no setting has been changed. */
void server_forget_settings(struct server *server);
/* These send ParameterStatus where the client knows otherwise. */
void client_tell(struct client *client, const struct params *reported);
bool client_tell_name(struct client *client, const char *name);
const char *client_login_name(const struct client *client);
void copy_name(char to[APPLICATION_NAME_SIZE], const char *name);

/* greeting.c */
void forget_defaults(struct pool_session *defaults);
void pool_learn(struct server *server);
void pool_learn_spelling(struct pool *pool, const struct params *given, const struct params *spelt);
/* Completes a login from the linked server. As session_attach. */
bool client_adopt(struct client *client);

/* effects.c */
/* What the effects of one request add up to. */
struct notes {
	struct client *client;
	struct session_work *work;
	uint16_t suspected, lasting; /* as in the work, once the request is let through */
	const char *unreplayable;    /* the first thing found that cannot follow the client */
};
void note_effect(struct notes *notes, const struct sql_effect *effect);
/* note_effect, as the `visit` of a struct sql_visitor. */
void note_visited(void *notes, const struct sql_effect *effect);
void notes_commit(const struct notes *notes);

static inline bool shares_server(const struct client *client)
{
	return client->shard->settings.pool_mode != POOL_SESSION;
}

/* attach.c */
extern const char WIPE_SQL[];
/* Gives the linked server the client's settings, and blocks the client meanwhile. */
void client_restore(struct client *client);

/* reset.c */
struct splice;
/* Adds what must follow a RESET or DISCARD ALL that is about to run. */
void reset_plan(struct splice *splice, const struct client *client, const struct sql_effect *effect);

/* probe.c */
/* Asks the server about its work and calls work_settle. False if there is nothing to ask. */
bool probe_start(struct server *server);

/* release.c */
/* Sends what ends all state that a client may have left. False if the server must be closed instead. */
bool server_clean(struct server *server);
void server_set_pinned(struct server *server, uint16_t pinned);
/* Has the server, whose work is begun, asked whether its pin is still needed. */
void server_doubt_pin(struct server *server);
/* `held` is what the server has of the work's `suspected`. */
void work_settle(struct server *server, uint16_t held);
