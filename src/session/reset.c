/* Makes RESET and DISCARD ALL take a client back to the settings that it logged in with, which are not the server's. */
#include "link/link.h"
#include "session/restore.h"
#include "session/splice.h"
#include "session/work.h"

static bool tell_login(struct client *client)
{
	const struct params *reported = NULL;

	params_assign(&reported, client->server->session->reported);

	bool ok =
		params_report(&reported, client->session->login) && client_tell_name(client, client_login_name(client));
	client_tell(client, reported);
	params_assign(&reported, NULL);
	return ok;
}

/* The server is as new, and the client is back at its login. None of its later requests has been sent. */
static void finish_discard(struct client *client)
{
	struct server *server = client->server;

	work_end(server);
	server_set_pinned(server, 0);
	server_forget_settings(server);
	params_assign(&client->session->params, client->session->login);
	client->session->watching = false;
	if (client->shard->settings.pool_mode != POOL_SESSION)
		link_detach(client);
	else if (!session_matches(server, client))
		client_restore(client);
}

static void add_after(struct splice *splice, const struct sql_effect *effect, const char *sql)
{
	buf_add_text(&splice->sql, sql);
	splice_add(splice, effect);
}

/* A RESET gives the server's default, where the client expects the value that it logged in with. */
static void add_login_value(struct splice *splice, const struct client *client, const struct sql_effect *effect,
                            struct param login)
{
	const struct server_session *server = client->server->session;
	bool may_be_default = setting_is_fixed(login.name) || strcmp(login.name, APPLICATION_NAME) == 0;

	if (!login.value ||
	    (may_be_default && !server->customised && same_text(login.value, params_get(server->defaults, login.name))))
		return;
	/* DISCARD ALL commits at once, even in a batch, and so must what completes it. */
	if (effect->action == SQL_DISCARD_ALL && !splice->added)
		add_after(splice, effect, "BEGIN;");
	restore_one(&splice->sql, login.name, login.value,
	            (effect->action == SQL_RESET_LOCAL ? RESTORE_LOCAL : 0) |
	                    (server->lacks_set_config ? RESTORE_BY_SET : 0));
	splice_add(splice, effect);
}

static void plan_reset(struct splice *splice, const struct client *client, const struct sql_effect *effect,
                       const char *name)
{
	const char *value = strcmp(name, APPLICATION_NAME) == 0 ? client_login_name(client)
	                                                        : params_get(client->session->login, name);

	add_login_value(splice, client, effect, (struct param){name, value});
}

static void plan_reset_all(struct splice *splice, const struct client *client, const struct sql_effect *effect)
{
	plan_reset(splice, client, effect, APPLICATION_NAME);
	for (struct param p = {0}; params_next(client->session->login, &p);)
		if (!name_list_has("role session_authorization", p.name))
			add_login_value(splice, client, effect, p);
}

static void plan_discard(struct splice *splice, const struct client *client, const struct sql_effect *effect)
{
	static const struct discard_hooks hooks = {tell_login, finish_discard};

	/* In a Query it fails unless it stands alone, so the settings are restored before the next request instead. */
	if (splice->request->message.type == 'Q') {
		if (!effect->statement)
			splice->discards = &hooks;
		return;
	}
	plan_reset_all(splice, client, effect);
	plan_reset(splice, client, effect, "session_authorization");
	plan_reset(splice, client, effect, "role");
	if (splice->added)
		add_after(splice, effect, "COMMIT;");
}

void reset_plan(struct splice *splice, const struct client *client, const struct sql_effect *effect)
{
	if (effect->action == SQL_DISCARD_ALL)
		plan_discard(splice, client, effect);
	else if (effect->action == SQL_RESET || effect->action == SQL_RESET_LOCAL)
		plan_reset(splice, client, effect, effect->name);
	else if (effect->action == SQL_RESET_ALL)
		plan_reset_all(splice, client, effect);
}
