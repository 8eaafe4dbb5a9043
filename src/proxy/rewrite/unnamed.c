#include "proxy/rewrite/unnamed.h"

#include "proxy/client.h"
#include "proxy/tally/shape.h"
#include "proxy/worker.h"
#include "sql/lift.h"

enum { BATCH_MAX = 64 * 1024, GATHERINGS_MAX = 3 };

/* Takes `next` into the batch if it is of this type, and names nothing. `kind` is that of a Describe, else 0. */
static bool take(struct unnamed_batch *batch, const struct client *client, struct request *next, uint8_t type,
                 uint8_t kind)
{
	if (next->message.type != type || (next->name && *next->name) || (next->portal && *next->portal) ||
	    (kind && next->message.start[MESSAGE_HEADER] != kind))
		return false;
	batch->size += next->message.size;
	*next = request_peek(client, batch->size, BATCH_MAX);
	return true;
}

static bool take_run(struct unnamed_batch *batch, const struct client *client, struct request *next)
{
	batch->describes_portal = take(batch, client, next, 'D', 'P');
	read_bytes(&batch->arguments, 2);
	batch->values = batch->arguments;

	uint16_t formats = read_u16(&batch->values);
	read_bytes(&batch->values, sizeof(uint16_t) * formats);
	batch->has_formats = formats > 1;
	batch->count = read_u16(&batch->values);
	return request_fetches_all(next) && take(batch, client, next, 'E', 0);
}

bool unnamed_batch_read(struct unnamed_batch *batch, const struct client *client, const struct request *request)
{
	const struct buf *in = &client->conn.in;
	struct request next = *request;

	if (!request->text || buf_len(in) > BATCH_MAX)
		return false;
	*batch = (struct unnamed_batch){.text = request->text, .text_len = request->text_len};
	batch->types.pos = (const uint8_t *)request->text + request->text_len + 1;
	batch->types.left =
		sizeof(uint16_t) + sizeof(uint32_t) * (size_t)(batch->types.pos[0] << 8 | batch->types.pos[1]);
	batch->parses = take(batch, client, &next, 'P', 0);
	batch->describes_statement = take(batch, client, &next, 'D', 'S');
	if (next.message.type == 'B')
		batch->arguments = message_body(&next.message);
	batch->executes = take(batch, client, &next, 'B', 0);
	if (!(batch->executes ? take_run(batch, client, &next) : batch->describes_statement))
		return false;
	take(batch, client, &next, 'H', 0); /* the Sync flushes anyway */
	return take(batch, client, &next, 'S', 0) && batch->size == buf_len(in);
}

static bool is_unfinished(const struct client *client)
{
	bool ran = false; /* node-postgres sends a Flush between its Execute and its Sync */

	for (size_t offset = 0;;) {
		struct request next = request_peek(client, offset, BATCH_MAX);

		if (!next.message.type)
			return true;
		if (!strchr(ran ? "H" : "PBDE", next.message.type))
			return false;
		ran = request_fetches_all(&next);
		offset += next.message.size;
	}
}

bool rewrite_gathers(struct client *client)
{
	struct conn *conn = &client->conn;
	uint8_t *gatherings = &client->rewrite.gatherings;

	if (!conn->ended && buf_len(&conn->in) <= BATCH_MAX && is_unfinished(client) &&
	    (!list_empty(&conn->again.link) || ++*gatherings <= GATHERINGS_MAX)) {
		loop_defer_later(this_loop, &conn->again);
		return true;
	}
	if (*gatherings)
		list_remove(&conn->again.link);
	*gatherings = 0;
	return false;
}

void unnamed_statement(const struct unnamed_batch *batch, struct client *client, const struct request *request,
                       struct buf *body)
{
	struct request inspected = *request;
	struct sql_span comment = {0};

	/* A Bind comes without a scan. Its text is short, so it is inspected here and now. */
	if (request->shape->commented && (inspected.scan || tally_inspect(client, &inspected)) && inspected.scan &&
	    inspected.shape == request->shape)
		comment = inspected.scan->trailing_comment;
	if (!sql_comment_is_idle(sql_span_token(batch->text, comment)))
		comment.len = 0;
	buf_add(body, batch->text, comment.start);
	buf_add(body, batch->text + comment.start + comment.len, batch->text_len + 1 - comment.start - comment.len);
	buf_add(body, batch->types.pos, batch->types.left);
}

bool unnamed_infers(const struct unnamed_batch *batch, uint32_t parameters)
{
	struct reader types = batch->types;
	bool infers = read_u16(&types) < parameters;

	while (types.left) {
		uint32_t type = read_u32(&types);

		infers |= !type || type == SQL_OID_UNKNOWN;
	}
	return infers;
}
