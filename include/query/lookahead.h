/* lookahead.h: what a client has sent up to its next Sync. It reads only what has arrived, consumes nothing and does no
 * I/O. Threads: any. Ownership: the result points into the bytes. */
#pragma once

#include "query/request.h"

enum { LOOKAHEAD_MESSAGE_MAX = 64 * 1024 };

enum lookahead_verdict {
	/* A Query, or [Parse] [Describe] [Bind [Describe] Execute] [Flush] Sync, all for one statement, on the unnamed
	 * portal and with no limit on the rows. */
	AHEAD_ONE_STATEMENT,
	AHEAD_UNFINISHED, /* the start of that, from a client that awaits no reply before it sends the rest */
	AHEAD_OTHER,      /* anything else, or a message that is malformed or above LOOKAHEAD_MESSAGE_MAX */
};

struct lookahead {
	size_t size;           /* of the messages that were read */
	const char *statement; /* its name; NULL for a Query */
	struct message bind;   /* valid if `executes` */
	bool parses, describes_statement, describes_portal, executes, flushes;
};

enum lookahead_verdict lookahead_read(struct lookahead *ahead, const uint8_t *bytes, size_t len);
/* Whether a Terminate is among the whole messages. */
bool lookahead_finds_terminate(const uint8_t *bytes, size_t len);
