#include "tally/activity.h"

#include "base/hot.h"
#include "session/session.h"
#include "tally/state.h"

enum { CHARACTER_MAX = 4 };

struct client_tally {
	struct buf raw_text; /* the start of its latest text, as much as track_activity_query_size says */
};

void tally_client_free(struct client *client)
{
	if (!client->tally)
		return;
	buf_free(&client->tally->raw_text);
	free(client->tally);
	client->tally = NULL;
}

HOT void tally_note_text(struct client *client, const struct request *request)
{
	size_t limit = (size_t)worker_settings()->track_activity_query_size;

	if (!limit || !request->text) {
		tally_client_free(client);
		return;
	}
	if (!client->tally && !(client->tally = calloc(1, sizeof *client->tally)))
		return;
	/* The bytes past the limit show a reader whether the last character is whole. */
	limit += CHARACTER_MAX - 1;
	buf_clear(&client->tally->raw_text);
	buf_add(&client->tally->raw_text, request->text, request->text_len < limit ? request->text_len : limit);
}

/* The bytes of another multibyte encoding could pass for UTF-8, or for ASCII such as a backslash, so they are masked.
 */
static void show_raw(struct client_activity *activity, char *text, size_t len, struct sql_dialect dialect)
{
	size_t limit = (size_t)worker_settings()->track_activity_query_size;
	size_t shown = 0;

	while (shown < len) {
		size_t next = shown + sql_char_length(dialect, text + shown, len - shown);

		if (next > limit)
			break;
		if (dialect.encoding > SQL_ENCODING_SINGLE_BYTE && (text[shown] & 0x80))
			memset(text + shown, '?', next - shown);
		shown = next;
	}
	activity->raw = shown ? text : NULL;
	activity->raw_len = shown;
}

/* The oldest statement that the client's server still owes an answer to. */
static struct shape *running(const struct client *client)
{
	const struct server *server = client->server;

	for (uint32_t i = 0; server && server->client == client && i < server->exchange.count; i++) {
		const struct owed *owed = exchange_at(&server->exchange, i);

		if (owed->shape && (owed->request == 'Q' || owed->request == 'E'))
			return owed->shape;
	}
	return NULL;
}

static struct shape *shown_shape(const struct client *client)
{
	struct shape *shape = running(client);

	return shape ? shape : client->statement;
}

void tally_activity(struct client *client, struct client_activity *activity)
{
	const struct shape *shape = shown_shape(client);
	const struct buf *raw = client->tally ? &client->tally->raw_text : NULL;
	struct sql_dialect dialect = params_dialect(session_settings(client));

	*activity = (struct client_activity){0};
	if (shape && shape->identity && client->shard->settings.track_queries) {
		activity->fingerprint = shape->identity->label.fingerprint;
		activity->query = shape->identity->label.query;
	}
	if (raw)
		show_raw(activity, (char *)buf_bytes(raw), buf_len(raw), dialect);
	if (client->server && client->server->client == client) {
		activity->subxacts = client->server->tally->subxacts.count;
		activity->subxact_overflow = client->server->tally->subxacts.overflowed;
	}
}

void activity_prepare(void)
{
	list_each(shard_node, &this_worker->shards) {
		struct shard *shard = container_of(shard_node, struct shard, link);

		if (!shard->settings.track_queries)
			continue;
		list_each(node, &shard->clients) {
			struct client *client = container_of(node, struct client, node);
			struct shape *shown = shown_shape(client);

			if (client->server && client->server->tally->idle_since)
				count_idle_time(client->server);
			if (shown && !shown->identity)
				analyser_queue(shown);
		}
	}
}
