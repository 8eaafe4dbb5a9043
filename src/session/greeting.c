/* From a client's startup parameters and its pool's defaults to the settings that it is greeted with. */
#include "base/version.h"
#include "catalog/watch.h"
#include "pool/slots.h"
#include "session/work.h"
#include "wire/build.h"

#include <stdlib.h>

/* How long a greeting may say in_hot_standby=on unchecked. libpq's target_session_attrs goes by the greeting. */
#define STANDBY_TRUST USEC_PER_SEC

enum { FIRST_VERSION_TO_ESCAPE_NAMES = 16 };

static bool replays(const struct client *client, const char *name, bool in_options)
{
	const struct config *config = this_worker->config;
	const char *ignored = config->settings.ignore_startup_parameters;
	const struct config_database *entry = config_find_database(config, client->database->name);
	struct pool_settings settings;

	if (name_list_has_nocase(ignored, name) || (in_options && name_list_has_nocase(ignored, "options")))
		return false;
	config_resolve(config, client->database->name, entry && entry->user ? entry->user : client->user->name,
	               &settings);
	return settings.session_state != SESSION_STATE_IGNORE;
}

enum startup_result session_startup(struct client *client, const char *name, const char *value, bool in_options)
{
	char folded[SQL_SETTING_NAME_SIZE];

	if (strlen(name) >= sizeof(folded))
		return STARTUP_TOO_LARGE;
	setting_fold(folded, name);
	if (strcmp(folded, APPLICATION_NAME) == 0) {
		copy_name(client->session->application_name, value);
		client->session->named = true;
		return STARTUP_ACCEPTED;
	}
	if (client->is_console)
		return STARTUP_ACCEPTED;
	if (!setting_is_tracked(folded) && !replays(client, folded, in_options))
		return STARTUP_NOT_TRACKED;
	/* At startup the server lets the user's name override this one. */
	if (strcmp(folded, "session_authorization") == 0)
		return STARTUP_ACCEPTED;
	return params_set(&client->session->login, folded, value) ? STARTUP_ACCEPTED : STARTUP_TOO_LARGE;
}

void session_put_startup(const struct client *client, struct buf *out)
{
	for (struct param p = {0}; params_next(client->session->login, &p);) {
		put_string(out, p.name);
		put_string(out, p.value);
	}
	if (client->session->named) {
		put_string(out, APPLICATION_NAME);
		put_string(out, client->session->application_name);
	}
}

/* Spells the name as the server will, so that setting it cannot fail and need not be repeated. */
static void clean_name(char name[APPLICATION_NAME_SIZE], const char *server_version)
{
	bool escapes = server_version && strtol(server_version, NULL, 10) >= FIRST_VERSION_TO_ESCAPE_NAMES;
	struct buf clean = {0};

	for (const uint8_t *p = (const uint8_t *)name; *p; p++) {
		if (*p >= ' ' && *p <= '~')
			put_u8(&clean, *p);
		else if (escapes)
			buf_printf(&clean, "\\x%02x", *p);
		else
			put_u8(&clean, '?');
	}

	const char *text = buf_string(&clean);
	copy_name(name, text ? text : "");
	buf_free(&clean);
}

static bool adopt(struct client *client, const struct pool_session *defaults)
{
	struct client_session *session = client->session;
	bool ok = true;

	params_assign(&session->params, defaults->params);
	params_assign(&session->reported, defaults->reported);
	if (!client->replication) {
		for (struct param p = {0}; params_next(session->login, &p);)
			ok &= params_set(&session->params, p.name, p.value);
		ok &= params_report(&session->reported, session->login);
	}
	if (!ok)
		return false;
	params_assign(&session->login, session->params);
	if (session->named)
		clean_name(session->application_name, params_get(defaults->reported, "server_version"));
	else
		copy_name(session->application_name, defaults->application_name);
	session->adopted = true;
	return true;
}

void forget_defaults(struct pool_session *defaults)
{
	params_assign(&defaults->params, NULL);
	params_assign(&defaults->reported, NULL);
	for (size_t i = 0; i < SPELLINGS_MAX; i++) {
		params_assign(&defaults->spellings[i].given, NULL);
		params_assign(&defaults->spellings[i].spelt, NULL);
	}
}

void pool_learn_spelling(struct pool *pool, const struct params *given, const struct params *spelt)
{
	struct spelling *spellings = pool->session->spellings;

	pthread_mutex_lock(&pool->lock);
	size_t place = 0;
	while (place < SPELLINGS_MAX - 1 && spellings[place].given != given)
		place++;

	struct spelling entry = spellings[place];
	memmove(spellings + 1, spellings, place * sizeof(entry));
	params_assign(&entry.given, given);
	params_assign(&entry.spelt, spelt);
	spellings[0] = entry;
	pthread_mutex_unlock(&pool->lock);
}

/* A driver that asks for DateStyle ISO would otherwise cost a round trip at each login, to hear of "ISO, MDY". */
static void respell_login(struct client *client)
{
	struct client_session *session = client->session;
	struct pool *pool = client->shard->pool;

	pthread_mutex_lock(&pool->lock);
	for (size_t i = 0; i < SPELLINGS_MAX; i++)
		if (pool->session->spellings[i].given == session->login)
			params_assign(&session->params, pool->session->spellings[i].spelt);
	pthread_mutex_unlock(&pool->lock);
	if (session->params == session->login)
		return;
	params_assign(&session->login, session->params);
	/* Without memory, the first attach corrects what the client was told. */
	(void)params_report(&session->reported, session->login);
}

/* The caller forgets them. */
static struct pool_session defaults_of(const struct server *server)
{
	const struct server_session *session = server->session;
	const char *name = params_get(session->defaults, APPLICATION_NAME);
	const char *standby = params_get(session->reported, "in_hot_standby");
	struct pool_session defaults = {.confirmed = worker_now()};

	params_assign(&defaults.params, session->login);
	params_assign(&defaults.reported, session->defaults);
	/* Without memory for these, the first attach corrects what the client was told. */
	(void)params_set(&defaults.reported, APPLICATION_NAME, NULL);
	(void)params_set(&defaults.reported, "in_hot_standby", standby);
	copy_name(defaults.application_name, name ? name : "");
	return defaults;
}

void pool_learn(struct server *server)
{
	struct pool *pool = server->shard->pool;

	if (server->replication)
		return;

	struct pool_session fresh = defaults_of(server);
	pthread_mutex_lock(&pool->lock);
	struct pool_session old = *pool->session;
	*pool->session = fresh;
	pthread_mutex_unlock(&pool->lock);
	forget_defaults(&old);
}

static bool is_unconfirmed_standby(const struct params *reported, usec_t confirmed)
{
	return worker_now() - confirmed > STANDBY_TRUST && same_text(params_get(reported, "in_hot_standby"), "on");
}

bool session_can_greet(struct client *client)
{
	struct shard *shard = client->shard;
	struct pool *pool = shard->pool;
	struct pool_session defaults = {0};

	if (client->is_console || client->session->adopted)
		return true;
	if (client->replication)
		return false;
	pthread_mutex_lock(&pool->lock);
	params_assign(&defaults.params, pool->session->params);
	params_assign(&defaults.reported, pool->session->reported);
	copy_name(defaults.application_name, pool->session->application_name);
	defaults.confirmed = pool->session->confirmed;
	pthread_mutex_unlock(&pool->lock);

	/* A login waits for fresher defaults only where it need not wait for other clients. */
	bool doubtful = is_unconfirmed_standby(defaults.reported, defaults.confirmed);
	bool stale = !shard_paused(shard) &&
	             (pool->working ? doubtful && shard->idle_count : doubtful || !slots_are_short(shard));
	bool ready = defaults.confirmed && !stale && adopt(client, &defaults);
	forget_defaults(&defaults);
	if (ready)
		respell_login(client);
	return ready;
}

bool client_adopt(struct client *client)
{
	struct server *server = client->server;

	/* A promotion is reported only with the next ReadyForQuery. */
	if (!server->replication && is_unconfirmed_standby(server->session->reported, server->session->confirmed)) {
		server->session->confirmed = worker_now();
		send_query(server, "", &errand_logged);
		client_await_replies(client);
		return false;
	}
	pool_learn(server);

	struct pool_session defaults = defaults_of(server);
	bool ok = adopt(client, &defaults);
	forget_defaults(&defaults);
	if (!ok)
		client_fatal(client, NULL, "out of memory");
	return ok;
}

void session_greet(struct client *client)
{
	static const struct param console[] = {
		{"server_version", COMPATIBLE_VERSION "/bouncer"},
		{"client_encoding", "UTF8"},
		{"server_encoding", "UTF8"},
		{"DateStyle", "ISO"},
		{"TimeZone", "GMT"},
		{"standard_conforming_strings", "on"},
		{"is_superuser", "on"},
	};
	struct buf *out = client_output(client);

	if (client->is_console) {
		for (size_t i = 0; i < lengthof(console); i++)
			build_parameter(out, console[i].name, console[i].value);
		clean_name(client->session->application_name, NULL);
		return;
	}
	this_worker->idle_sessions |= params_idle_timeout(client->session->params) > 0;
	for (struct param p = {0}; params_next(client->session->reported, &p);)
		build_parameter(out, p.name, p.value);
	build_parameter(out, APPLICATION_NAME, client->session->application_name);
}

static void nominate_from_connect_query(void *context, const struct sql_effect *effect)
{
	struct candidate *candidate =
		effect->action == SQL_SET ? work_nominate(context, effect->name, CANDIDATE_POSSIBLE) : NULL;

	if (candidate)
		candidate->forced = true;
}

/* What connect_query has set becomes part of every client's login settings, so that no RESET loses it. */
static bool ask_about_connect_query(struct server *server, const char *sql)
{
	struct session_work *work = work_begin(server);

	if (!work)
		return false;
	work->builtin = true;
	sql_effects_visit(sql, strlen(sql), params_dialect(server->session->params),
	                  &(struct sql_visitor){.visit = nominate_from_connect_query, .context = work});
	return probe_start(server);
}

void session_server_ready(struct server *server)
{
	struct server_session *session = server->session;
	const struct config_database *entry =
		config_find_database(this_worker->config, server->shard->pool->database->name);
	char folded[SQL_SETTING_NAME_SIZE];

	for (struct param p = {0}; params_next(session->reported, &p);) {
		setting_fold(folded, p.name);
		if (setting_is_fixed(folded))
			session->tainted |= !params_set(&session->params, folded, p.value);
	}
	params_assign(&session->login, session->params);
	session->confirmed = worker_now();
	session->surprises = catalog_surprises(server->shard->pool->database);
	session->customised = entry && entry->connect_query && !server->replication;
	if (!session->customised || session_mode(server) == SESSION_STATE_IGNORE ||
	    !ask_about_connect_query(server, entry->connect_query))
		pool_learn(server);
}
