#include "link/aim.h"

#include "link/send.h"

static bool is_clients(const struct owed *owed)
{
	if (owed->errand)
		return owed_is(owed, ERRAND_SPLICE) || owed_is(owed, ERRAND_REWRITTEN);
	return !(owed->flags & OWED_QUIET);
}

/* A cancel that struck one of these would be spent, and the client would not hear of it. */
static bool fails_unheard(const struct owed *owed)
{
	if (owed->errand && (!owed->errand->reply || owed->flags & OWED_EXPENDABLE))
		return true;
	return owed_is(owed, ERRAND_RESTORE) || owed_is(owed, ERRAND_PROBE) || owed_is(owed, ERRAND_PROOF);
}

static bool has_unsent_request(const struct client *client)
{
	const struct buf *in = &client->conn.in;

	return buf_len(in) && !client->passing && *buf_bytes(in) && strchr("QPBDEF", *buf_bytes(in));
}

/* A cancel that sets out as its request begins may reach the backend first, which then ignores it. */
static void mark_canceled(const struct exchange *x)
{
	for (uint32_t i = 0; i < x->count; i++) {
		struct owed *owed = exchange_at(x, i);

		if (owed->request == 'S' || fails_unheard(owed))
			break;
		owed->flags |= OWED_CANCELED;
		if (request_ends_batch(owed->request))
			break;
	}
}

/* The server holds its replies back until a batch ends, so it may be at work on any request of the first batch. */
struct server *client_aim_cancel(struct client *client)
{
	const struct exchange *x = &client->server->exchange;
	uint32_t place = 0;
	bool in_later_batch = false;

	for (; place < x->count && !is_clients(exchange_at(x, place)); place++)
		in_later_batch |= request_ends_batch(exchange_at(x, place)->request);

	bool sent = place < x->count;
	bool runs = sent && !in_later_batch && !fails_unheard(exchange_head(x)) && !client->server->conn.corked;
	if (runs && client->canceled)
		mark_canceled(x);
	client->canceled = !runs && (sent || has_unsent_request(client));
	return runs ? client->server : NULL;
}

bool client_cancel_is_pending(const struct client *client, const struct owed *head)
{
	return head->flags & OWED_CANCELED ||
	       (client->canceled && (head->flags & OWED_EXPENDABLE || !fails_unheard(head)));
}
