/* Lets an authenticated client in, if its database, the console's rules and the limits allow it. */
#include "login/state.h"
#include "wire/build.h"

static bool console_allows(const struct login *login)
{
	const struct settings *settings = worker_settings();
	struct client *client = login->client;

	client->is_admin = client->is_admin || name_list_has(settings->admin_users, login->user);
	return client->is_admin || login->method == AUTH_TYPE_ANY || name_list_has(settings->stats_users, login->user);
}

const char *count_in_database_and_user(struct client *client)
{
	struct pool_settings limits = {0};

	if (!client->is_admin)
		config_resolve(this_worker->config, client->database->name, client->user->name, &limits);
	if (!count_reserve(&client->database->clients, limits.max_db_client_connections))
		return "client connections exceeded (max_db_client_connections)";
	if (!count_reserve(&client->user->clients, limits.max_user_client_connections)) {
		atomic_fetch_sub(&client->database->clients, 1);
		return "client connections exceeded (max_user_client_connections)";
	}
	client->counted = true;
	return NULL;
}

static struct pool *find_pool(struct client *client, const char *forced_user)
{
	if (!forced_user)
		return pool_get(client->database, client->user);

	struct user *user = user_get(forced_user);
	struct pool *pool = user ? pool_get(client->database, user) : NULL;

	user_drop(user);
	return pool;
}

static void enter(struct login *login, const char *forced_user)
{
	struct client *client = login->client;
	struct error error;
	const char *refusal = login_apply_parameters(login, &error) ? count_in_database_and_user(client) : error.text;
	struct pool *pool = refusal ? NULL : find_pool(client, forced_user);

	login->placed &= !client->counted;
	if (!pool) {
		login_refuse(login, "%s", refusal ? refusal : "out of memory");
		return;
	}
	if (!client->is_console && pool->user == client->user)
		pool_learn_secret(pool, &login->proven,
		                  login->method == AUTH_TYPE_PAM || login->method == AUTH_TYPE_LDAP);

	struct buf *out = client_output(client);
	size_t mark = message_begin(out, 'R');
	put_u32(out, AUTH_REQUEST_OK);
	message_end(out, mark);
	client_admit(client, pool);
}

void login_admit(struct login *login)
{
	struct client *client = login->client;
	const struct config_database *entry = config_find_database(this_worker->config, login->database);

	if (client->is_console && !console_allows(login)) {
		login_refuse(login, "not allowed");
		return;
	}
	if (!client->is_console && !entry) {
		if (worker_settings()->log_connections)
			client_log(client, LEVEL_LOG, "login failed: db=%s user=%s", login->database, login->user);
		login_refuse(login, "no such database: %s", login->database);
		return;
	}
	client->database = database_named(this_worker->config, login->database);
	client->user = user_get(login->user);
	if (!client->database || !client->user)
		login_refuse(login, "out of memory");
	else if (client->database->disabled)
		login_refuse(login, "database \"%s\" is disabled", login->database);
	else
		enter(login, entry ? entry->user : CONSOLE_DATABASE);
}

void login_notify(struct client *client)
{
	const char *text = worker_settings()->login_notify_message;

	if (*text)
		build_error(client_output(client), "NOTICE", "00000", text);
}
