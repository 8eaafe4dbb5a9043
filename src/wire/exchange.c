#include "wire/exchange.h"
#include "base/hot.h"

#include <stdlib.h>
#include <string.h>

/* Marks, in the queue, the place of a CopyDone or CopyFail that was sent before the server asked for data. */
#define COPY_END 'c'
/* What a request becomes once it is known that no reply will come for it. */
#define VOID_REQUEST 0

enum { RING_MIN = 8, RING_KEPT = 256 };

void exchange_free(struct exchange *x)
{
	free(x->ring);
	x->ring = NULL;
	x->head = x->count = x->cap = 0;
}

static bool grow(struct exchange *x)
{
	uint32_t cap = x->cap ? x->cap * 2 : RING_MIN;
	struct owed *ring = cap ? malloc(cap * sizeof *ring) : NULL;

	if (!ring)
		return false;
	for (uint32_t i = 0; i < x->count; i++)
		ring[i] = *exchange_at(x, i);
	free(x->ring);
	x->ring = ring;
	x->head = 0;
	x->cap = cap;
	return true;
}

static HOT struct owed *append(struct exchange *x, uint8_t request)
{
	if (!x->count && x->cap > RING_KEPT)
		exchange_free(x);
	if (x->count == x->cap && !grow(x))
		return NULL;

	struct owed *owed = exchange_at(x, x->count++);
	*owed = (struct owed){.request = request};
	return owed;
}

HOT struct owed *exchange_push(struct exchange *x, uint8_t request)
{
	if (request == 'S' && x->copy_wanted) {
		x->ignored++;
		return append(x, VOID_REQUEST);
	}

	struct owed *owed = append(x, request);
	if (request == 'S')
		x->unsynced = false;
	else if (request != 'Q' && request != 'F')
		x->unsynced = true;
	if (request_ends_batch(request))
		x->batch++;
	return owed;
}

bool exchange_end_copy(struct exchange *x)
{
	bool early = !x->copy_wanted && x->count;

	x->copy_wanted = false;
	return !early || append(x, COPY_END);
}

/* The head has begun to read COPY data, and so swallows the Syncs that were sent between it and the end of the data. */
static void begin_copy(struct exchange *x)
{
	uint32_t i = 1;

	x->ignored = 0;
	for (; i < x->count && exchange_at(x, i)->request != COPY_END; i++) {
		if (exchange_at(x, i)->request == 'S') {
			exchange_at(x, i)->request = VOID_REQUEST;
			x->ignored++;
		}
	}
	x->copy_wanted = i == x->count;
	if (!x->copy_wanted)
		exchange_at(x, i)->request = VOID_REQUEST;
	while (i < x->count && exchange_at(x, i)->request != 'S')
		i++;
	if (i == x->count && exchange_head(x)->request == 'E')
		x->unsynced = true;
}

static enum reply_match match_error(struct exchange *x, struct owed *head)
{
	head->flags |= OWED_FAILED;
	x->spare += x->ignored;
	x->ignored = 0;
	x->copy_wanted = false;
	if (request_ends_batch(head->request))
		return REPLY_PART;
	x->skipping = true;
	return REPLY_LAST;
}

static enum reply_match match_ready(struct exchange *x, struct owed *head)
{
	bool due = head && (head->request == 'S' ||
	                    ((head->request == 'Q' || head->request == 'F') && head->flags & OWED_STARTED));

	if (!due && !x->spare)
		return REPLY_UNEXPECTED;
	if (!due && x->skipping)
		x->unsynced = false;
	x->skipping = false;
	/* A Query sent inside an open batch ends that batch's implicit transaction, as a Sync would. */
	if (due && x->count == 1)
		x->unsynced = false;
	if (due)
		return REPLY_LAST;
	x->spare--;
	return REPLY_SPARE;
}

static enum reply_match match_result(uint8_t request, uint8_t type)
{
	switch (type) {
	case 'D':
	case 'd':
	case 'c':
	case 'G':
	case 'H':
	case 'W':
		return REPLY_PART;
	case 'C':
	case 'I':
		return request == 'E' ? REPLY_LAST : REPLY_PART;
	case 's':
		return request == 'E' ? REPLY_LAST : REPLY_UNEXPECTED;
	case 'T':
		return request == 'Q' ? REPLY_PART : REPLY_UNEXPECTED;
	default:
		return REPLY_UNEXPECTED;
	}
}

static enum reply_match match_reply(uint8_t request, uint8_t type)
{
	switch (request) {
	case 'Q':
	case 'E':
		return match_result(request, type);
	case 'P':
		return type == '1' ? REPLY_LAST : REPLY_UNEXPECTED;
	case 'B':
		return type == '2' ? REPLY_LAST : REPLY_UNEXPECTED;
	case 'C':
		return type == '3' ? REPLY_LAST : REPLY_UNEXPECTED;
	case 'D':
		if (type == 't')
			return REPLY_PART;
		return type == 'T' || type == 'n' ? REPLY_LAST : REPLY_UNEXPECTED;
	case 'F':
		return type == 'V' ? REPLY_PART : REPLY_UNEXPECTED;
	default:
		return REPLY_UNEXPECTED;
	}
}

enum reply_match exchange_match(struct exchange *x, uint8_t type)
{
	struct owed *head = exchange_head(x);

	if (type == 'N' || type == 'A' || type == 'S')
		return REPLY_ASYNC;
	if (type == 'Z')
		return match_ready(x, head);
	if (!head)
		return REPLY_UNEXPECTED;
	/* A Sync that a failed COPY left unread is answered before anything that was sent later. */
	if (!(head->flags & OWED_STARTED) && head->request != 'S')
		x->spare = 0;
	head->flags |= OWED_STARTED;
	if (type == 'E')
		return match_error(x, head);

	enum reply_match match = match_reply(head->request, type);
	if (match == REPLY_UNEXPECTED)
		return match;
	if (type == 'G' || type == 'W') {
		begin_copy(x);
	} else if (type == 'C') {
		x->ignored = 0;
		x->copy_wanted = false;
	}
	return match;
}

bool exchange_head_is_void(struct exchange *x)
{
	struct owed *head = exchange_head(x);

	if (!head ||
	    (head->request != VOID_REQUEST && head->request != COPY_END && (!x->skipping || head->request == 'S')))
		return false;
	head->flags |= OWED_SKIPPED;
	return true;
}

bool exchange_may_send(uint8_t type)
{
	return type && strchr("123ACDEGHINSTVWZcdnst", type);
}
