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

/* A queued request has not been looked at yet, since that waits for a server. A large text still does. */
static void note_queued(struct client *client)
{
	const struct buf *in = &client->conn.in;
	struct request request = {0};
	enum framing framing = message_frame(&request.message, buf_bytes(in), buf_len(in), INT32_MAX);
	uint8_t type = request.message.type;

	if (framing != FRAME_WHOLE && (framing != FRAME_PARTIAL || type != 'B'))
		return;
	if ((type != 'Q' && type != 'P' && type != 'B') || !request_parse(&request))
		return;
	request_identify(client, &request);
	if (type == 'B' || request.text_len >= LARGE_TEXT)
		activity_note(client, &request);
	else
		tally_inspect(client, &request);
}

static struct shape *shown_shape(struct client *client)
{
	struct shape *shape = running(client);

	if (client->state == CLIENT_WAITING && client->greeted)
		note_queued(client);
	return shape ? shape : client->tally.current;
}

void tally_activity(struct client *client, struct client_activity *activity)
{
	const struct shape *shape = shown_shape(client);
	const struct client_extra *extra = client->tally.extra;
	struct sql_dialect dialect = params_dialect(client->session.params);

	*activity = (struct client_activity){0};
	if (shape && shape->identity && client->shard->settings.track_queries) {
		activity->fingerprint = shape->identity->label.fingerprint;
		activity->query = shape->identity->label.query;
	}
	if (extra)
		show_raw(activity, (char *)buf_bytes(&extra->raw_text), buf_len(&extra->raw_text), dialect);
	if (client->server && client->server->client == client) {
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
			struct shape *shown = shown_shape(container_of(node, struct client, link));

			if (shown && !shown->identity)
				analyser_queue(shown);
		}
	}
}
