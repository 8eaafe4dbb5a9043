#include "rewrite/changes.h"

#include "rewrite/rewrite.h"
#include "rewrite/state.h"
#include "session/session.h"
#include "sql/effects.h"

static struct database_rewrite *database_of(const struct shard *shard)
{
	return shard->pool->database->rewrite;
}

static void begin_ddl(struct server *server)
{
	if (server->rewrite->in_ddl)
		return;
	server->rewrite->in_ddl = database_of(server->shard);
	atomic_fetch_add(&server->rewrite->in_ddl->ddl_running, 1);
}

static bool tag_in(const struct message *command_complete, const char *first_words)
{
	const char *tag = command_tag(command_complete);

	return sql_token_in((struct sql_token){tag, strcspn(tag, " "), SQL_WORD}, first_words);
}

static bool settings_are_tracked(const struct shard *shard)
{
	return shard->settings.pool_mode != POOL_SESSION && shard->settings.session_state != SESSION_STATE_IGNORE;
}

void changes_on_request(struct server *server, const struct shape *shape)
{
	if (!server->rewrite->counted) {
		server->rewrite->counted = true;
		atomic_fetch_add(&database_of(server->shard)->servers, 1);
	}
	if (shape->class.may_be_ddl)
		begin_ddl(server);
	if (shape->effects & (SQL_EFFECT_SETTING | SQL_EFFECT_RESET) && !settings_are_tracked(server->shard))
		server->rewrite->changes_settings = true;
}

void changes_on_complete(struct server *server, const struct owed *owed, const struct message *command_complete)
{
	if (owed->shape)
		changes_on_request(server, owed->shape);
	/* The tags of queries that return or change rows end in a count. */
	if (command_tag_count(command_complete) >= 0)
		return;
	if (tag_in(command_complete, "create alter drop do import") ||
	    strcmp(command_tag(command_complete), "COMMIT PREPARED") == 0)
		begin_ddl(server);
	else if (!settings_are_tracked(server->shard) && tag_in(command_complete, "set reset discard"))
		server->rewrite->changes_settings = true;
}

static void advance_to_now(_Atomic usec_t *moment)
{
	usec_t now = clock_now(), latest = atomic_load(moment);

	while (latest < now && !atomic_compare_exchange_weak(moment, &latest, now))
		continue;
}

void changes_note_unseen(struct server *server)
{
	advance_to_now(&database_of(server->shard)->unseen_at);
}

static void end_changes(struct server *server)
{
	struct server_rewrite *own = server->rewrite;

	if (own->changes_settings) {
		own->settings_at = clock_now();
		own->changes_settings = false;
	}
	if (!own->in_ddl)
		return;
	advance_to_now(&own->in_ddl->ddl_at);
	atomic_fetch_sub(&own->in_ddl->ddl_running, 1);
	own->in_ddl = NULL;
}

static bool client_has_more_to_run(const struct exchange *x)
{
	for (uint32_t i = 1; i < x->count; i++) {
		const struct owed *owed = exchange_at(x, i);

		if (!owed->errand && (owed->request == 'Q' || owed->request == 'B' || owed->request == 'E'))
			return true;
	}
	return false;
}

/* In a pipeline, the change may be in a request that is still to be answered. */
void changes_on_ready(struct server *server)
{
	if ((server->rewrite->in_ddl || server->rewrite->changes_settings) && server->exchange.status == 'I' &&
	    !client_has_more_to_run(&server->exchange))
		end_changes(server);
}

bool rewrite_database_init(struct database *database)
{
	database->rewrite = calloc(1, sizeof *database->rewrite);
	return database->rewrite;
}

void rewrite_database_free(struct database *database)
{
	free(database->rewrite);
}

bool rewrite_server_init(struct server *server)
{
	server->rewrite = calloc(1, sizeof *server->rewrite);
	/* Until rewriting is turned on, nothing notices a change of settings. */
	if (server->rewrite && !this_worker->rewrites && !settings_are_tracked(server->shard))
		server->rewrite->settings_at = clock_now();
	return server->rewrite;
}

/* With no connection left, PostgreSQL may restart or be replaced, and come back with another schema. */
void rewrite_server_free(struct server *server)
{
	struct database_rewrite *database = database_of(server->shard);

	if (!server->rewrite)
		return;
	end_changes(server);
	if (server->rewrite->counted && atomic_fetch_sub(&database->servers, 1) == 1)
		advance_to_now(&database->ddl_at);
	free(server->rewrite);
}

void changes_on_unlink(struct server *server)
{
	if (server->rewrite->settings_at && server->needs_reset)
		server->rewrite->settings_at = clock_now();
}

bool changes_context(const struct client *client, uint64_t *context)
{
	const struct server_rewrite *server = client->server->rewrite;

	/* Where settings are not tracked, nothing settles a doubt. The time of the change tells sessions apart. */
	return (session_parse_context(client, context) ||
	        (server->settings_at && !settings_are_tracked(client->shard))) &&
	       !server->changes_settings;
}

int64_t changes_session(const struct server *server)
{
	if (server->rewrite->settings_at)
		return server->rewrite->settings_at;
	return session_has_temp_objects(server) ? -(int64_t)server->id : 0;
}

usec_t changes_last_ddl(const struct client *client)
{
	return atomic_load(&database_of(client->shard)->ddl_at);
}

usec_t changes_last(const struct client *client)
{
	usec_t seen = changes_last_ddl(client), unseen = atomic_load(&database_of(client->shard)->unseen_at);

	return seen > unseen ? seen : unseen;
}

uint64_t changes_schema_id(const struct client *client)
{
	return (uint64_t)changes_last(client);
}

bool changes_under_way(const struct client *client)
{
	/* The parse context does not show a role that was set in this transaction, but "$user" in search_path does. */
	return atomic_load(&database_of(client->shard)->ddl_running) ||
	       (settings_are_tracked(client->shard) && session_role_in_doubt(client->server));
}
