/* Decides whether a client may let go of its server, and cleans up after one that has left. */
#include "catalog/watch.h"
#include "session/work.h"

#include <stdio.h>

/* A function can end what a client is pinned for unseen, so the server is asked again this often. */
#define PIN_TRUST USEC_PER_SEC
#define PINS_LOG_INTERVAL (60 * USEC_PER_SEC)

static void cleaning_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	(void)errand;
	if (owed->flags & OWED_FAILED)
		server_close(server, NULL, "could not clean up after a client");
}

bool server_clean(struct server *server)
{
	static struct errand cleaning = {.finished = cleaning_finished};
	struct server_session *session = server->session;

	session->dirty = false;
	session->surprises = catalog_surprises(server->shard->pool->database);
	/* What connect_query has made would go too. */
	if (session->customised)
		return false;
	session->tainted = true;
	send_query(server, WIPE_SQL, &cleaning);
	send_query(server, "CLOSE ALL;UNLISTEN *;DISCARD TEMP;SELECT pg_catalog.pg_advisory_unlock_all()", &cleaning);
	return true;
}

static void log_many_pins(const struct client *client)
{
	struct pool *pool = client->shard->pool;
	int size = client->shard->settings.pool_size, pinned = pool->pinned;
	usec_t logged_at = pool->pins_logged_at;

	if (!size || 2 * pinned <= size || (logged_at && worker_now() - logged_at < PINS_LOG_INTERVAL) ||
	    !atomic_compare_exchange_strong(&pool->pins_logged_at, &logged_at, worker_now()))
		return;
	client_log(client, LEVEL_WARNING,
	           "%d of the pool's %d servers are pinned, this client's for: %s; SHOW ACTIVITY lists them", pinned,
	           size, session_pin_reason(client));
}

void server_set_pinned(struct server *server, uint16_t pinned)
{
	int change = (pinned != 0) - (server->session->pinned != 0);

	server->session->pinned = pinned;
	if (change)
		server->shard->pool->pinned += change;
	if (change > 0 && server->client) {
		session_count(pins);
		log_many_pins(server->client);
	}
}

/* Makes a server fit for any client. False if it must be closed. */
static bool hand_back(struct server *server)
{
	return !server->session->spent && (!server->session->dirty || server_clean(server));
}

/* The same for one whose client has left without settling its work. */
static bool hand_back_unsettled(struct server *server)
{
	struct server_session *session = server->session;
	const struct session_work *work = session->work;

	if ((session->pinned | (work ? work->suspected : 0)) & SQL_EFFECTS_HELD)
		session->dirty = true;
	if (work && (work->candidates || work->builtin || work->lost))
		session->tainted = true;
	server_set_pinned(server, 0);
	work_end(server);
	return hand_back(server);
}

bool session_abandon(struct client *client)
{
	return hand_back_unsettled(client->server);
}

/* A setting that was reset unseen has its login value again from the next checkout on. */
static bool take_settings(struct client *client)
{
	struct client_session *session = client->session;
	const struct server_session *truth = client->server->session;
	bool ok = true;

	params_assign(&session->params, truth->params);
	for (struct param p = {0}; !truth->pinned && params_next(session->login, &p);)
		if (!params_get(session->params, p.name))
			ok &= params_set(&session->params, p.name, p.value);
	return ok;
}

void work_settle(struct server *server, uint16_t held)
{
	struct server_session *session = server->session;
	struct session_work *work = session->work;
	struct client *client = server->client;
	uint16_t ended = work->suspected | (work->wiped && !work->unsure ? SQL_EFFECT_SETTING : 0);
	uint16_t pinned = session->pinned & ~ended;

	for (const struct candidate *candidate = work->candidates; candidate; candidate = candidate->hh.next)
		work->lost |=
			work_knows(work, candidate) && !params_set(&session->params, candidate->name, candidate->given);
	if (session_mode(server) == SESSION_STATE_REPLAY)
		session->dirty |= held != 0;
	else
		pinned |= held | work->lasting;
	session->tainted |= work->computed || work->lost;
	if (work->lost ||
	    (work->computed && session_mode(server) != SESSION_STATE_REPLAY && (work->unsure || !work->wiped)))
		pinned |= SQL_EFFECT_SETTING;
	if (work->suspected)
		session->confirmed = worker_now();
	server_set_pinned(server, pinned);
	work_end(server);
	if (client) {
		client->session->watching = false;
		if (!take_settings(client))
			session_out_of_memory(server);
		return;
	}
	if (!session->used) {
		params_assign(&session->login, session->params);
		pool_learn(server);
	}
	if (!hand_back_unsettled(server))
		server_retire(server);
}

void server_doubt_pin(struct server *server)
{
	const struct server_session *session = server->session;
	uint16_t held = session->pinned & SQL_EFFECTS_HELD;

	/* Meanwhile a function may have added state of another kind. What connect_query has made would pass for that.
	 */
	session->work->suspected |= held && !session->customised ? SQL_EFFECTS_HELD : held;
}

static inline bool lets_go(struct server *server)
{
	if ((server->session->dirty || server->session->spent) && !hand_back(server))
		server_retire(server);
	return true;
}

bool session_release(struct client *client)
{
	struct server *server = client->server;
	struct server_session *session = server->session;

	if (!session->work && !session->pinned) {
		client->session->watching = client->session->renaming = false;
		return lets_go(server);
	}
	if ((session->pinned & SQL_EFFECTS_HELD) && worker_now() - session->confirmed > PIN_TRUST && work_begin(server))
		server_doubt_pin(server);
	if (session->work && probe_start(server)) {
		client_await_replies(client);
		return false;
	}
	if (session->work)
		work_settle(server, 0);
	return client->server && !session->pinned && lets_go(server);
}

static void taint_unless_done(struct errand *errand, struct server *server, const struct owed *owed)
{
	(void)errand;
	server->session->tainted |= !owed_succeeded(owed);
}

/* The timeout is the client's, so the pooler applies it to the client, and takes it off a server that is to be idle. */
void session_unlink(struct client *client)
{
	static struct errand disarming = {.finished = taint_unless_done};
	struct server *server = client->server;

	if (!params_idle_timeout(server->session->params) || server->state != SERVER_ACTIVE ||
	    !exchange_idle(&server->exchange))
		return;
	this_worker->idle_sessions = true;
	send_query(server, "SET idle_session_timeout=0", &disarming);
	server->session->tainted |= !params_set(&server->session->params, "idle_session_timeout", "0");
}

static void follow_reset_query(void *context, const struct sql_effect *effect)
{
	struct server *server = context;
	struct server_session *session = server->session;

	if (effect->action == SQL_DISCARD_ALL)
		server_forget_settings(server);
	if (effect->action == SQL_RESET_ALL)
		for (struct param p = {0}; params_next(session->params, &p);)
			session->tainted |= !setting_is_fixed(p.name);
	if ((effect->action == SQL_SET || effect->action == SQL_RESET) && !setting_is_fixed(effect->name))
		session->tainted |= params_get(session->params, effect->name) != NULL;
}

void session_server_reset(struct server *server)
{
	const char *sql = worker_settings()->server_reset_query;

	sql_effects_visit(sql, strlen(sql), params_dialect(server->session->params),
	                  &(struct sql_visitor){.visit = follow_reset_query, .context = server});
}

bool session_hears_notifications(const struct client *client)
{
	const struct server_session *session = client->server->session;
	uint16_t held = session->pinned | (session->work ? session->work->suspected : 0);

	return client->shard->settings.pool_mode == POOL_SESSION || client->replication || (held & SQL_EFFECT_LISTEN) ||
	       catalog_has_doubts(client->server);
}

const char *session_pin_reason(const struct client *client)
{
	static const struct {
		uint16_t flag;
		const char *text;
	} reasons[] = {
		{SQL_EFFECT_TEMP, "temp objects"},        {SQL_EFFECT_LISTEN, "LISTEN"},
		{SQL_EFFECT_LOCK, "advisory lock"},       {SQL_EFFECT_CURSOR, "held cursor"},
		{SQL_EFFECT_SETTING, "unknown settings"}, {SQL_EFFECT_SEED, "seed"},
		{SQL_EFFECT_OPAQUE, "unknown state"},
	};
	static _Thread_local char text[128];
	uint16_t pinned = client->server ? client->server->session->pinned : 0;
	size_t len = 0;

	for (size_t i = 0; i < lengthof(reasons); i++)
		if (pinned & reasons[i].flag)
			len += (size_t)snprintf(text + len, sizeof(text) - len, "%s%s", len ? ", " : "",
			                        reasons[i].text);
	return len ? text : NULL;
}
