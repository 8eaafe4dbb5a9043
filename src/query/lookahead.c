#include "query/lookahead.h"

struct cursor {
	struct lookahead *ahead;
	const uint8_t *bytes;
	size_t len;
	struct request next; /* its type is 0 if it cannot be read */
	bool ran_out;        /* because it has yet to arrive */
};

static void read_next(struct cursor *cursor)
{
	struct request *next = &cursor->next;
	size_t offset = cursor->ahead->size;

	next->name = next->portal = NULL;

	enum framing framing =
		message_frame(&next->message, cursor->bytes + offset, cursor->len - offset, LOOKAHEAD_MESSAGE_MAX);
	cursor->ran_out = framing == FRAME_NO_HEADER || framing == FRAME_PARTIAL;
	if (framing != FRAME_WHOLE || !request_parse(next))
		next->message.type = 0;
}

/* Whether the next message keeps to the one statement and to the unnamed portal. */
static bool stays_in_scope(const struct cursor *cursor)
{
	const struct request *next = &cursor->next;
	const char *statement = cursor->ahead->statement;

	if (next->portal && *next->portal)
		return false;
	if (next->message.type == 'P' || request_uses_statement(next))
		return !statement || strcmp(statement, next->name) == 0;
	return !next->name || !*next->name;
}

/* Moves past the next message if it has this type. `kind` is that of a Describe, and otherwise 0. */
static bool take(struct cursor *cursor, uint8_t type, uint8_t kind)
{
	const struct request *next = &cursor->next;

	if (next->message.type != type || (kind && next->message.start[MESSAGE_HEADER] != kind) ||
	    !stays_in_scope(cursor))
		return false;
	if (next->name && !cursor->ahead->statement)
		cursor->ahead->statement = next->name;
	cursor->ahead->size += next->message.size;
	if (type != 'S' && type != 'Q')
		read_next(cursor);
	return true;
}

static bool limits_rows(const struct message *execute)
{
	return execute->type == 'E' && load_u32(execute->start + execute->size - sizeof(uint32_t));
}

enum lookahead_verdict lookahead_read(struct lookahead *ahead, const uint8_t *bytes, size_t len)
{
	struct cursor cursor = {.ahead = ahead, .bytes = bytes, .len = len};

	*ahead = (struct lookahead){0};
	if (!len)
		return AHEAD_UNFINISHED;
	read_next(&cursor);
	if (take(&cursor, 'Q', 0))
		return AHEAD_ONE_STATEMENT;
	ahead->parses = take(&cursor, 'P', 0);
	ahead->describes_statement = take(&cursor, 'D', 'S');
	ahead->bind = cursor.next.message;
	if (take(&cursor, 'B', 0)) {
		ahead->describes_portal = take(&cursor, 'D', 'P');
		ahead->executes = !limits_rows(&cursor.next.message) && take(&cursor, 'E', 0);
		if (!ahead->executes)
			return cursor.ran_out ? AHEAD_UNFINISHED : AHEAD_OTHER;
	}
	ahead->flushes = take(&cursor, 'H', 0);
	if (ahead->statement && take(&cursor, 'S', 0))
		return AHEAD_ONE_STATEMENT;
	/* A Flush asks for the replies so far, except that node-postgres sends one between its Execute and its Sync. */
	return cursor.ran_out && (!ahead->flushes || ahead->executes) ? AHEAD_UNFINISHED : AHEAD_OTHER;
}

bool lookahead_finds_terminate(const uint8_t *bytes, size_t len)
{
	struct message message;

	for (; message_frame(&message, bytes, len, INT32_MAX) == FRAME_WHOLE; len -= message.size) {
		if (message.type == 'X')
			return true;
		bytes += message.size;
	}
	return false;
}
