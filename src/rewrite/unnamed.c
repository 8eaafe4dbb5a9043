#include "rewrite/unnamed.h"

#include "link/input.h"
#include "rewrite/state.h"
#include "sql/lift.h"

enum { USE_SIZE_MAX = 64 * 1024, SYNC_WAITS_MAX = 3 };

static void read_arguments(struct unnamed_use *use, const struct message *bind)
{
	use->arguments = message_body(bind);
	read_bytes(&use->arguments, 2);
	use->values = use->arguments;

	uint16_t formats = read_u16(&use->values);
	read_bytes(&use->values, sizeof(uint16_t) * formats);
	use->has_formats = formats > 1;
	use->count = read_u16(&use->values);
}

bool unnamed_read(struct unnamed_use *use, const struct client *client, const struct request *request)
{
	size_t len = buf_len(&client->conn.in);
	struct lookahead ahead;

	if (!request->text || len > USE_SIZE_MAX || client_look_ahead(client, &ahead) != AHEAD_ONE_STATEMENT ||
	    ahead.size != len || !(ahead.executes || ahead.describes_statement))
		return false;
	*use = (struct unnamed_use){.text = request->text,
	                            .text_len = request->text_len,
	                            .size = ahead.size,
	                            .parses = ahead.parses,
	                            .describes_statement = ahead.describes_statement,
	                            .executes = ahead.executes,
	                            .describes_portal = ahead.describes_portal};
	use->types.pos = (const uint8_t *)request->text + request->text_len + 1;
	use->types.left = sizeof(uint16_t) + sizeof(uint32_t) * (size_t)(use->types.pos[0] << 8 | use->types.pos[1]);
	if (ahead.executes)
		read_arguments(use, &ahead.bind);
	return true;
}

bool unnamed_awaits_sync(struct client *client)
{
	struct conn *conn = &client->conn;
	struct lookahead ahead;
	uint8_t *sync_waits = &client->rewrite->sync_waits;

	if (!conn->ended && buf_len(&conn->in) <= USE_SIZE_MAX &&
	    client_look_ahead(client, &ahead) == AHEAD_UNFINISHED &&
	    (!list_empty(&conn->again.link) || ++*sync_waits <= SYNC_WAITS_MAX)) {
		loop_defer_later(this_loop, &conn->again);
		return true;
	}
	if (*sync_waits)
		list_remove(&conn->again.link);
	*sync_waits = 0;
	return false;
}

void unnamed_statement(const struct unnamed_use *use, struct request *request, struct buf *body)
{
	struct sql_span comment = {0};

	if (request->shape->commented)
		comment = request_scan(request, request->shape->dialect)->trailing_comment;
	if (!sql_comment_is_idle(sql_span_token(use->text, comment)))
		comment.len = 0;
	buf_add(body, use->text, comment.start);
	buf_add(body, use->text + comment.start + comment.len, use->text_len + 1 - comment.start - comment.len);
	buf_add(body, use->types.pos, use->types.left);
}

bool unnamed_infers(const struct unnamed_use *use, uint32_t parameters)
{
	struct reader types = use->types;
	bool infers = read_u16(&types) < parameters;

	while (types.left) {
		uint32_t type = read_u32(&types);

		infers |= !type || type == SQL_OID_UNKNOWN;
	}
	return infers;
}
