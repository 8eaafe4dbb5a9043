#include "proxy/tally/activity.h"

#include "proxy/tally/state.h"

enum { CHARACTER_MAX = 4 };

void activity_keep_text(struct client *client, const struct request *request)
{
	size_t limit = (size_t)worker_settings()->track_activity_query_size;
	struct client_extra *extra = client_extra(client);

	if (!extra)
		return;
	if (!limit || !request->text) {
		buf_free(&extra->raw_text);
		return;
	}
	/* The bytes past the limit show a reader whether the last character is whole. */
	limit += CHARACTER_MAX - 1;
	buf_clear(&extra->raw_text);
	buf_add(&extra->raw_text, request->text, request->text_len < limit ? request->text_len : limit);
}

static void show_raw(struct client_activity *activity, const char *text, size_t len, struct sql_dialect dialect)
{
	size_t limit = (size_t)worker_settings()->track_activity_query_size;
	size_t shown = 0;

	while (shown < len) {
		size_t next = shown + sql_char_length(dialect, text + shown, len - shown);

		if (next > limit)
			break;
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

/* A queued Bind has not been looked at yet, since that needs a server. */
static const struct definition *queued_bind(const struct client *client)
{
	struct message message;

	if (client->state != CLIENT_WAITING ||
	    message_frame(&message, buf_bytes(&client->conn.in), buf_len(&client->conn.in), INT32_MAX) <
	            FRAME_PARTIAL ||
	    message.type != 'B')
		return NULL;

	struct reader body = message_body(&message);
	read_string(&body);

	const char *name = read_string(&body);
	return body.failed ? NULL : prepared_lookup(client, name);
}

static struct shape *shown_shape(const struct client *client, const struct definition *queued)
{
	struct shape *shape = running(client);

	if (queued)
		return queued->shape;
	return shape ? shape : client->tally.current;
}

void tally_activity(const struct client *client, struct client_activity *activity)
{
	const struct definition *queued = queued_bind(client);
	const struct shape *shape = shown_shape(client, queued);
	const struct client_extra *extra = client->tally.extra;
	struct sql_dialect dialect = params_dialect(client->session.params);

	*activity = (struct client_activity){0};
	if (shape && shape->identity && client->shard->settings.track_queries) {
		activity->fingerprint = shape->identity->label.fingerprint;
		activity->query = shape->identity->label.query;
	}
	if (queued && queued->statement)
		show_raw(activity, (const char *)queued->statement->body, strlen((const char *)queued->statement->body),
		         dialect);
	else if (extra && !queued)
		show_raw(activity, (const char *)buf_bytes(&extra->raw_text), buf_len(&extra->raw_text), dialect);
	if (client->server) {
		activity->subxacts = client->server->tally.subxacts.count;
		activity->subxact_overflow = client->server->tally.subxacts.overflowed;
	}
}

void activity_prepare(void)
{
	list_each(shard_node, &this_worker->shards) {
		struct shard *shard = container_of(shard_node, struct shard, link);

		if (!shard->settings.track_queries)
			continue;
		list_each(node, &shard->clients) {
			const struct client *client = container_of(node, struct client, link);
			struct shape *shown = shown_shape(client, queued_bind(client));

			if (shown && !shown->identity)
				analyser_queue(shown);
		}
	}
}
