#include "session/transfer.h"

#include "catalog/watch.h"
#include "session/work.h"
#include "wire/build.h"

/* The format has bits of its own for these, in this order. */
static const uint16_t held_effects[] = {SQL_EFFECT_TEMP,    SQL_EFFECT_LISTEN, SQL_EFFECT_LOCK,  SQL_EFFECT_CURSOR,
                                        SQL_EFFECT_SETTING, SQL_EFFECT_SEED,   SQL_EFFECT_OPAQUE};

static void put_effects(struct buf *out, uint16_t effects)
{
	unsigned bits = 0;

	for (size_t i = 0; i < lengthof(held_effects); i++)
		bits |= effects & held_effects[i] ? 1U << i : 0;
	put_u8(out, (uint8_t)bits);
}

static uint16_t read_effects(struct reader *in)
{
	unsigned bits = read_u8(in), effects = 0;

	for (size_t i = 0; i < lengthof(held_effects); i++)
		effects |= bits >> i & 1 ? held_effects[i] : 0;
	return (uint16_t)effects;
}

/* In session mode, work lasts as long as the client. */
bool session_is_settled(const struct server *server)
{
	const struct client *client = server->client;

	return (!server->session->work || (client && !shares_server(client))) && !server->session->splices &&
	       !(client && client->session->renaming) && !catalog_has_doubts(server);
}

void session_put_client(struct buf *out, const struct client *client)
{
	const struct client_session *session = client->session;

	params_put(out, session->params);
	params_put(out, session->login);
	params_put(out, session->reported);
	put_string(out, session->application_name);
	put_string(out, client_login_name(client));
	put_u8(out, session->named);
	put_u8(out, session->adopted);
	put_u8(out, session->accepted);
}

void session_read_client(struct reader *in, struct client *client)
{
	struct client_session *session = client->session;

	params_read(in, &session->params);
	params_read(in, &session->login);
	params_read(in, &session->reported);
	copy_name(session->application_name, read_string(in));

	const char *login_name = read_string(in);
	if (strcmp(login_name, session->application_name) != 0)
		in->failed |= !(session->login_name = strndup(login_name, APPLICATION_NAME_SIZE - 1));
	session->named = read_u8(in);
	session->adopted = read_u8(in);
	session->accepted = read_u8(in);
	this_worker->idle_sessions |= params_idle_timeout(session->params) > 0;
}

/* The other process has never seen the snapshot that this one went by, so it could not tell that code has changed
 * since. It therefore cleans the server, unless that would undo connect_query. */
static bool may_hold_unseen_state(const struct server *server)
{
	const struct server_session *session = server->session;
	const struct database *database = server->shard->pool->database;
	struct catalog *snapshot = catalog_of(database);
	bool watched = snapshot;

	catalog_drop(snapshot);
	return session->used &&
	       (session->surprises != catalog_surprises(database) || (watched && !session->customised));
}

void session_put_server(struct buf *out, const struct server *server)
{
	const struct server_session *session = server->session;
	const struct session_work *work = session->work;

	params_put(out, session->params);
	params_put(out, session->reported);
	params_put(out, session->login);
	params_put(out, session->defaults);
	put_string(out, session->application_name);
	put_effects(out, session->pinned);
	put_u8(out, session->dirty || may_hold_unseen_state(server));
	put_u8(out, session->spent);
	put_u8(out, session->may_have_used_temp);
	put_u8(out, session->tainted);
	put_u8(out, session->used);
	put_u8(out, session->customised);
	put_u8(out, work != NULL);
	if (!work)
		return;
	put_effects(out, work->suspected);
	put_effects(out, work->lasting);
	put_u8(out, work->builtin || work->candidates);
	put_u8(out, work->computed || work->lost || work->custom);
	put_u8(out, work->doubt || work_find(work, "role"));
}

static void read_work(struct reader *in, struct server *server)
{
	struct session_work *work = work_begin(server);

	in->failed |= !work;
	if (!work)
		return;
	work->suspected = read_effects(in);
	work->lasting = read_effects(in);
	work->builtin = read_u8(in);
	work->computed = work->custom = read_u8(in);
	work->doubt = read_u8(in);
	if (work->doubt)
		work_nominate(work, "role", CANDIDATE_POSSIBLE);
}

void session_read_server(struct reader *in, struct server *server)
{
	struct server_session *session = server->session;

	params_read(in, &session->params);
	params_read(in, &session->reported);
	params_read(in, &session->login);
	params_read(in, &session->defaults);
	copy_name(session->application_name, read_string(in));
	server_set_pinned(server, read_effects(in));
	session->dirty = read_u8(in);
	session->spent = read_u8(in);
	session->may_have_used_temp = read_u8(in);
	session->tainted = read_u8(in);
	session->used = read_u8(in);
	session->customised = read_u8(in);
	session->surprises = catalog_surprises(server->shard->pool->database);
	if (read_u8(in))
		read_work(in, server);
}

void session_server_adopted(struct server *server)
{
	struct server_session *session = server->session;

	if (server->client)
		server->client->session->watching = session->work;
	else if (session->work || session->pinned || session->spent || (session->dirty && !server_clean(server)))
		server_retire(server);
}

void session_put_pool(struct buf *out, struct pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	put_u8(out, pool->session->confirmed != 0);
	params_put(out, pool->session->params);
	params_put(out, pool->session->reported);
	put_string(out, pool->session->application_name);
	pthread_mutex_unlock(&pool->lock);
}

/* They count as confirmed long ago, so that a standby is asked again. */
void session_read_pool(struct reader *in, struct pool *pool)
{
	struct pool_session defaults = {.confirmed = read_u8(in) != 0};

	params_read(in, &defaults.params);
	params_read(in, &defaults.reported);
	copy_name(defaults.application_name, read_string(in));
	pthread_mutex_lock(&pool->lock);
	if (!in->failed && !pool->session->confirmed) {
		*pool->session = defaults;
		defaults = (struct pool_session){0};
	}
	pthread_mutex_unlock(&pool->lock);
	forget_defaults(&defaults);
}
