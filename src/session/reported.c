/* Follows ParameterStatus, and keeps what each client has been told in step with its server. */
#include "base/text.h"
#include "session/restore.h"
#include "session/splice.h"
#include "session/work.h"
#include "wire/build.h"

#include <stdlib.h>
#include <strings.h>

static const char ALWAYS_TRACKED[] = "client_encoding datestyle timezone standard_conforming_strings";
static const char READ_ONLY[] = "is_superuser in_hot_standby server_version server_encoding integer_datetimes";

bool setting_is_tracked(const char *name)
{
	return name_list_has_nocase(ALWAYS_TRACKED, name) ||
	       name_list_has_nocase(worker_settings()->track_extra_parameters, name);
}

bool setting_is_fixed(const char *name)
{
	return name_list_has_nocase(ALWAYS_TRACKED, name) ||
	       (strcasecmp(name, "intervalstyle") == 0 && setting_is_tracked(name));
}

void setting_fold(char folded[SQL_SETTING_NAME_SIZE], const char *name)
{
	size_t len = strnlen(name, SQL_SETTING_NAME_SIZE - 1);

	for (size_t i = 0; i < len; i++)
		folded[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] + 'a' - 'A' : name[i]);
	folded[len] = '\0';
}

void copy_name(char to[APPLICATION_NAME_SIZE], const char *name)
{
	size_t len = strnlen(name, APPLICATION_NAME_SIZE - 1);

	memmove(to, name, len);
	to[len] = '\0';
}

/* Gives each setting of *holder the value that `values` has for it, if any. */
static bool take_values(const struct params **holder, const struct params *values, bool ascii_only)
{
	const struct params *base = NULL;
	bool ok = true;

	if (!values)
		return true;
	params_assign(&base, *holder);
	for (struct param p = {0}; params_next(base, &p);) {
		const char *value = params_get(values, p.name);

		if (value && (!ascii_only || text_is_ascii(value)))
			ok &= params_set(holder, p.name, value);
	}
	params_assign(&base, NULL);
	return ok;
}

bool params_respell(const struct params **set, const struct params *reported)
{
	/* Other reported values are in the client's encoding. */
	return take_values(set, reported, true);
}

bool params_report(const struct params **reported, const struct params *set)
{
	return take_values(reported, set, false);
}

void server_forget_settings(struct server *server)
{
	struct server_session *session = server->session;
	const struct params *set = NULL;
	bool ok = true;

	params_assign(&set, session->login);
	for (struct param p = {0}; params_next(session->login, &p);)
		if (!setting_is_fixed(p.name))
			ok &= params_set(&set, p.name, NULL);
	ok &= params_respell(&set, session->reported);
	params_assign(&session->params, set);
	params_assign(&set, NULL);
	session->tainted = !ok;
}

void client_tell(struct client *client, const struct params *reported)
{
	bool all = client->shard->settings.session_state != SESSION_STATE_IGNORE;

	for (struct param p = {0}; client->state == CLIENT_READY && params_next(reported, &p);)
		if (!same_text(p.value, params_get(client->session->reported, p.name)) &&
		    (all || setting_is_tracked(p.name)))
			build_parameter(client_output(client), p.name, p.value);
	params_assign(&client->session->reported, reported);
}

const char *client_login_name(const struct client *client)
{
	return client->session->login_name ? client->session->login_name : client->session->application_name;
}

bool client_tell_name(struct client *client, const char *name)
{
	struct client_session *session = client->session;

	if (strncmp(session->application_name, name, APPLICATION_NAME_SIZE - 1) == 0)
		return true;
	if (!session->login_name)
		session->login_name = strdup(session->application_name);
	if (!session->login_name)
		return false;
	copy_name(session->application_name, name);
	build_parameter(client_output(client), APPLICATION_NAME, name);
	return true;
}

/* The entry for a setting that a set need not have: NULL where the value is known to be the server's default. */
static const char *entry_for(const struct server *server, const char *name, const char *value)
{
	const struct session_work *work = server->session->work;

	if (strcmp(name, "session_authorization") == 0)
		return strcmp(value, server->shard->pool->user->name) == 0 ? NULL : value;
	if (same_text(value, params_get(work->reported_before, name)))
		return params_get(work->params_before, name);
	return value;
}

/* The value may also be new because the server's configuration was reloaded, and it is in the client's encoding.
 * Where either matters, the server is asked later. */
static bool follow_optional(struct server *server, const char *name, const char *value)
{
	struct session_work *work = server->session->work;

	work->asked = false;
	if (session_mode(server) != SESSION_STATE_IGNORE) {
		bool explained = work_find(work, name) || strcmp(name, "session_authorization") == 0;
		bool converted =
			!text_is_ascii(value) && !same_text(params_get(server->session->reported, "client_encoding"),
		                                            params_get(server->session->reported, "server_encoding"));
		struct candidate *candidate =
			!explained || converted ? work_nominate(work, name, CANDIDATE_POSSIBLE) : NULL;

		if (candidate)
			candidate->forced = true;
	}
	return params_set(&server->session->params, name, entry_for(server, name, value));
}

/* A change under an attached client is that client's. */
static bool follow(struct client *client, const char *name, const char *value)
{
	struct server *server = client->server;
	struct server_session *session = server->session;
	char folded[SQL_SETTING_NAME_SIZE];

	setting_fold(folded, name);
	bool fixed = setting_is_fixed(folded);
	bool optional = !fixed && server->state != SERVER_SHARED && !server->replication &&
	                !name_list_has(READ_ONLY, folded) &&
	                (session_mode(server) != SESSION_STATE_IGNORE || setting_is_tracked(folded));

	/* The only sign that a function has changed the role. */
	if (strcmp(folded, "is_superuser") == 0 && session_mode(server) != SESSION_STATE_IGNORE &&
	    server->state != SERVER_SHARED && !server->replication) {
		if (!work_begin(server))
			return false;
		if (!work_find(session->work, "role"))
			work_nominate(session->work, "role", CANDIDATE_POSSIBLE);
	}
	if ((optional && !work_begin(server)) || !params_set(&session->reported, name, value) ||
	    !params_set(&client->session->reported, name, value))
		return false;
	if (fixed ? !params_set(&session->params, folded, value) : optional && !follow_optional(server, folded, value))
		return false;
	params_assign(&client->session->params, session->params);
	return true;
}

static bool follow_unattached(struct server *server, const char *name, const char *value, bool restoring)
{
	struct server_session *session = server->session;

	if (server->state == SERVER_LOGIN && !params_set(&session->defaults, name, value))
		return false;
	if (strcmp(name, APPLICATION_NAME) == 0)
		return true;
	return params_set(&session->reported, name, value) &&
	       (restoring || params_respell(&session->params, session->reported));
}

/* PostgreSQL 13 reports a setting whenever it is assigned, as the pooler's own statements do. */
static bool is_echo(const struct server *server, const struct owed *owed, const char *name, const char *value)
{
	return owed && owed->errand && !(owed->flags & OWED_ROWS_PASS) &&
	       same_text(value, params_get(server->session->reported, name)) &&
	       same_text(value, params_get(server->client->session->reported, name));
}

bool session_parameter(struct server *server, const struct owed *owed, const char *name, const char *value)
{
	bool hidden = owed && (owed_is(owed, ERRAND_RESTORE) || owed_discards(owed));
	struct client *client = server->client;
	bool names = strcmp(name, APPLICATION_NAME) == 0;
	bool relay = false;
	bool ok = true;

	if (names)
		copy_name(server->session->application_name, value);
	if (hidden || !client || !client_is_attached(client) || server->state == SERVER_LOGIN) {
		ok = follow_unattached(server, name, value, hidden);
	} else if (names) {
		ok = client_tell_name(client, value);
	} else if (!is_echo(server, owed, name, value)) {
		ok = follow(client, name, value);
		relay = ok;
	}
	if (!ok)
		session_out_of_memory(server);
	else if (!names && server->session->used && strcmp(name, "in_hot_standby") == 0)
		pool_learn(server);
	return relay;
}
