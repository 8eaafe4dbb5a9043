/* Runs auth_query on a server borrowed from the pool of auth_user. A lookup whose query has been sent outlives its
 * login, because the replies must still be read. */
#include "link/send.h"
#include "login/state.h"
#include "session/session.h"
#include "wire/build.h"

#include <stdlib.h>

/* A query that has run this long when its login ends is taken to be stuck, and its server is closed. */
#define STUCK_AFTER (USEC_PER_SEC / 2)

struct lookup {
	struct waiter waiter;
	struct errand errand;
	struct login *login; /* NULL once abandoned */
	struct pool *pool;   /* held */
	struct server *server;
	usec_t sent;
	bool found, failed;
	char name[LOGIN_NAME_SIZE];
	char *secret;
	struct error error;
};

static void lookup_free(struct lookup *lookup)
{
	pool_drop(lookup->pool);
	secret_free(lookup->secret);
	free(lookup);
}

void lookup_abandon(struct lookup *lookup)
{
	lookup->login = NULL;
	if (!lookup->server) {
		shard_leave(shard_get(lookup->pool), &lookup->waiter);
		lookup_free(lookup);
	} else if (worker_now() - lookup->sent >= STUCK_AFTER) {
		server_close(lookup->server, NULL, "auth_query outlasted its login");
	}
}

static bool is_text(struct reader column, size_t limit)
{
	return column.left <= limit && (!column.left || !memchr(column.pos, 0, column.left));
}

static bool read_column_count(struct reader *body, struct error *error)
{
	unsigned count = read_u16(body);

	return count == 2 || error_set(error, "expected 2 columns from auth_query, not %u", count);
}

/* Of several rows, the last counts. */
static bool read_row(struct lookup *lookup, struct reader row)
{
	if (!read_column_count(&row, &lookup->error))
		return false;

	struct reader name = read_column(&row);
	struct reader secret = read_column(&row);
	if (!read_done(&row))
		return error_set(&lookup->error, "malformed row from auth_query");
	if (!name.left)
		return error_set(&lookup->error, "auth_query response contained null user name");
	if (!is_text(name, CONFIG_USER_NAME_MAX) || !is_text(secret, CONFIG_SECRET_MAX))
		return error_set(&lookup->error, "auth_query returned a name over %d bytes or a secret over %d",
		                 CONFIG_USER_NAME_MAX, CONFIG_SECRET_MAX);
	lookup->found = true;
	memcpy(lookup->name, name.pos, name.left);
	lookup->name[name.left] = 0;
	secret_free(lookup->secret);
	lookup->secret = secret.left ? strndup((const char *)secret.pos, secret.left) : NULL;
	return lookup->secret || !secret.left || error_set(&lookup->error, "out of memory");
}

static bool read_reply(struct lookup *lookup, uint8_t type, struct reader body)
{
	if (type == 'T')
		return read_column_count(&body, &lookup->error);
	if (type == 'n')
		return error_set(&lookup->error, "expected 2 columns from auth_query, not 0");
	if (type == 'D')
		return read_row(lookup, body);
	if (type != 'E')
		return true;

	const char *text = error_field(body, 'M');
	return error_set(&lookup->error, "error response from auth_query: %s", text ? text : "");
}

static void on_reply(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	struct lookup *lookup = container_of(errand, struct lookup, errand);
	struct reader body = message_body(message);

	(void)server, (void)owed;
	lookup->failed = lookup->failed || !read_reply(lookup, message->type, body);
	if (message->type == 'D')
		crypto_wipe((void *)body.pos, body.left);
}

static void on_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct lookup *lookup = container_of(errand, struct lookup, errand);
	struct login *login = lookup->login;
	bool lost = owed->flags & OWED_SKIPPED;

	if (owed->request != 'S')
		return;
	if (login)
		login->lookup = NULL;
	if (!lost)
		server_release(server);
	if (login) {
		if (lost)
			login_refuse(login, "server conn crashed?");
		else if (lookup->failed)
			login_misconfigured(login, "%s", lookup->error.text);
		else
			login_user_found(login, lookup->found ? lookup->name : NULL, lookup->secret);
	}
	lookup_free(lookup);
}

static void ask(struct lookup *lookup, const char *query, const char *user)
{
	struct server *server = lookup->server;
	struct errand *errand = &lookup->errand;
	struct buf arguments = {0};

	put_u16(&arguments, 0); /* parameter formats */
	put_u16(&arguments, 1);
	put_u32(&arguments, (uint32_t)strlen(user));
	buf_add_text(&arguments, user);
	put_u16(&arguments, 0); /* result formats */
	server_output(server)->failed |= arguments.failed;
	send_parse_text(server, "", query, strlen(query), errand);
	send_bind(server, "", "", (struct bind_arguments){.head = {buf_bytes(&arguments), buf_len(&arguments), false}},
	          errand);
	buf_free(&arguments);
	send_describe(server, 'P', "", errand);
	send_execute(server, "", errand);
	send_sync(server, errand);
}

static void run_on(struct lookup *lookup, struct server *server)
{
	const struct login *login = lookup->login;
	const struct config_database *entry = login->entry;

	lookup->server = server;
	lookup->sent = worker_now();
	session_borrow(server, NULL);
	ask(lookup, entry && entry->auth_query ? entry->auth_query : login->config->settings.auth_query, login->user);
}

static void on_granted(struct waiter *waiter, struct pooled *pooled)
{
	run_on(container_of(waiter, struct lookup, waiter), server_take(pooled));
}

static void on_refused(struct waiter *waiter, const char *sqlstate, const char *message)
{
	client_fatal(container_of(waiter, struct lookup, waiter)->login->client, sqlstate, "%s", message);
}

static const struct waiter_ops lookup_ops = {.granted = on_granted, .refused = on_refused};

/* The held pool, or NULL after ending the login. */
static struct pool *find_pool(struct login *login, const char *auth_user, const char *name)
{
	const struct config_database *entry = config_find_database(this_worker->config, name);

	if (!entry) {
		if (strcmp(name, CONSOLE_DATABASE) != 0)
			login_misconfigured(login, "authentication database \"%s\" is not configured", name);
		else
			login_misconfigured(login, "cannot use the reserved \"%s\" database as an auth_dbname", name);
		return NULL;
	}

	struct database *database = database_get(name, config_database_is_fallback(entry));
	struct user *user = user_get(auth_user);
	bool disabled = database && database->disabled;
	struct pool *pool = database && user && !disabled ? pool_get(database, user) : NULL;

	database_drop(database);
	user_drop(user);
	if (disabled)
		login_refuse(login, "authentication database \"%s\" is disabled", name);
	else if (!pool)
		login_refuse(login, "out of memory");
	return pool;
}

void lookup_start(struct login *login, const char *auth_user, const char *database)
{
	struct pool *pool = find_pool(login, auth_user, database);

	if (!pool)
		return;

	struct lookup *lookup = calloc(1, sizeof(*lookup));
	if (!lookup) {
		pool_drop(pool);
		login_refuse(login, "out of memory");
		return;
	}
	list_init(&lookup->waiter.link);
	lookup->waiter.ops = &lookup_ops;
	lookup->errand = (struct errand){.reply = on_reply, .finished = on_finished};
	lookup->login = login;
	lookup->pool = pool;
	login->lookup = lookup;

	struct server *server = server_acquire(shard_get(pool), &lookup->waiter);
	if (server)
		run_on(lookup, server);
}
