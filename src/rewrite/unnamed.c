#include "rewrite/unnamed.h"

#include "link/input.h"
#include "rewrite/rewrite.h"
#include "rewrite/state.h"
#include "sql/lift.h"

enum { BATCH_MAX = 64 * 1024, GATHERINGS_MAX = 3 };

static void read_arguments(struct unnamed_batch *batch, const struct message *bind)
{
	batch->arguments = message_body(bind);
	read_bytes(&batch->arguments, 2);
	batch->values = batch->arguments;

	uint16_t formats = read_u16(&batch->values);
	read_bytes(&batch->values, sizeof(uint16_t) * formats);
	batch->has_formats = formats > 1;
	batch->count = read_u16(&batch->values);
}

bool unnamed_batch_read(struct unnamed_batch *batch, const struct client *client, const struct request *request)
{
	size_t len = buf_len(&client->conn.in);
	struct lookahead ahead;

	if (!request->text || len > BATCH_MAX || client_look_ahead(client, &ahead) != AHEAD_ONE_STATEMENT ||
	    ahead.size != len || !(ahead.executes || ahead.describes_statement))
		return false;
	*batch = (struct unnamed_batch){.text = request->text,
	                                .text_len = request->text_len,
	                                .size = ahead.size,
	                                .parses = ahead.parses,
	                                .describes_statement = ahead.describes_statement,
	                                .executes = ahead.executes,
	                                .describes_portal = ahead.describes_portal};
	batch->types.pos = (const uint8_t *)request->text + request->text_len + 1;
	batch->types.left =
		sizeof(uint16_t) + sizeof(uint32_t) * (size_t)(batch->types.pos[0] << 8 | batch->types.pos[1]);
	if (ahead.executes)
		read_arguments(batch, &ahead.bind);
	return true;
}

bool rewrite_client_init(struct client *client)
{
	if (!client->rewrite)
		client->rewrite = calloc(1, sizeof *client->rewrite);
	return client->rewrite;
}

bool rewrite_gathers(struct client *client)
{
	if (!rewrite_client_init(client))
		return false;

	struct conn *conn = &client->conn;
	struct lookahead ahead;
	uint8_t *gatherings = &client->rewrite->gatherings;

	if (!conn->ended && buf_len(&conn->in) <= BATCH_MAX && client_look_ahead(client, &ahead) == AHEAD_UNFINISHED &&
	    (!list_empty(&conn->again.link) || ++*gatherings <= GATHERINGS_MAX)) {
		loop_defer_later(this_loop, &conn->again);
		return true;
	}
	if (*gatherings)
		list_remove(&conn->again.link);
	*gatherings = 0;
	return false;
}

void unnamed_statement(const struct unnamed_batch *batch, struct request *request, struct buf *body)
{
	struct sql_span comment = {0};

	if (request->shape->commented)
		comment = request_scan(request, request->shape->dialect)->trailing_comment;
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
