#include "proxy/batch.h"

#include "proxy/proxy.h"
#include "proxy/server.h"
#include "proxy/supply.h"
#include "proxy/worker.h"

enum {
	REQUEST_MAX = 16 * 1024,
	GATHER_MIN = 3, /* replies that are worth the system calls for letting them gather */
	RIDER_OUTPUT_MAX = 16 * 1024 * 1024,
};
/* How long a rider that is past RIDER_OUTPUT_MAX may read nothing. */
#define STUCK_TIME USEC_PER_SEC

/* Reads the whole message at `offset` of the client's input, and moves `offset` past it. */
static bool peek(const struct client *client, size_t *offset, struct request *request)
{
	*request = request_peek(client, *offset, REQUEST_MAX);
	*offset += request->message.size;
	return request->message.type;
}

/* After the Bind: perhaps a Describe, then an Execute of all rows, then the Sync; all on the unnamed portal. */
static bool runs_once_and_syncs(const struct client *client, size_t *offset)
{
	struct request next;

	if (!peek(client, offset, &next))
		return false;
	if (next.message.type == 'D' &&
	    (next.message.start[MESSAGE_HEADER] != 'P' || *next.name || !peek(client, offset, &next)))
		return false;
	return request_fetches_all(&next) && !*next.portal && peek(client, offset, &next) && next.message.type == 'S';
}

/* Fills in the client's first message, inspected, if its whole request may ride. */
static bool may_ride(struct client *client, const struct server *server, struct request *first)
{
	const struct statement_name *unnamed = client->names.unnamed;
	struct request bind;
	size_t offset = 0;

	if (!client->greeted || client->canceled || client->session.watching || client->blocks ||
	    (unnamed && unnamed->pending) || !session_matches(server, &client->session) ||
	    !peek(client, &offset, first))
		return false;
	switch (first->message.type) {
	case 'Q':
		return tally_inspect(client, first) && shape_batchable(first->shape);
	case 'P':
		return !*first->name && peek(client, &offset, &bind) && bind.message.type == 'B' && !*bind.name &&
		       !*bind.portal && runs_once_and_syncs(client, &offset) && tally_inspect(client, first) &&
		       shape_batchable(first->shape);
	case 'B':
		request_identify(client, first);
		return *first->name && !*first->portal && shape_batchable(first->shape) &&
		       prepared_is_settled(client, server, first->name) && runs_once_and_syncs(client, &offset);
	default:
		return false;
	}
}

static bool reserve_batch(struct server *server, uint32_t capacity)
{
	if (server->batch && server->batch->capacity >= capacity)
		return true;

	struct batch *batch = realloc(server->batch, sizeof *batch + capacity * sizeof(struct client *));
	if (!batch)
		return false;
	batch->capacity = capacity;
	server->batch = batch;
	return true;
}

/* Sends the client's request. False if the server is no longer in a state to take another's. */
static bool board(struct server *server, struct client *client, struct request *first)
{
	struct batch *batch = server->batch;
	struct exchange *x = &server->exchange;
	uint32_t before = x->batch;

	batch->riders[batch->count++] = client;
	client->riding = true;
	client_granted(client, server);
	client->attached = true;
	server->client = batch->riders[0];
	for (bool more = request_forward(client, first); more && x->batch == before;)
		more = request_step(client);
	if (!server->batched)
		return false;
	if (x->batch == before || x->unsynced) {
		server_close(server, NULL, "a batched request was left unfinished");
		return false;
	}
	exchange_at(x, x->count - 1)->flags |= OWED_ENDS_TURN;
	if (!buf_len(&client->conn.in) && !client->conn.borrowed)
		buf_free(&client->conn.in);
	return true;
}

/* Called when the turn has come to a new rider. */
static void begin_turn(struct server *server)
{
	struct batch *batch = server->batch;
	uint32_t alive = batch->turn;

	while (alive < batch->count && !batch->riders[alive])
		alive++;
	server->client = batch->riders[batch->turn];
	if (alive == batch->count) {
		server->batched = false;
		tally_abandon_batch(server);
		server_close(server, NULL, "client disconnect while server was not ready");
	} else if (batch->turn == batch->count - 1) {
		struct client *last = batch->riders[alive];

		server->batched = false;
		last->riding = false;
		if (buf_len(&last->conn.in) && !last->blocks)
			conn_schedule(&last->conn);
	}
}

bool batch_start(struct server *server)
{
	struct shard *shard = server->shard;
	/* The waiters are spread over the servers that are idle, and a pool that can still grow does so first. */
	int wanted = (shard->waiter_count + shard->idle_count) / (shard->idle_count + 1);
	uint32_t depth = (uint32_t)(wanted < shard->settings.pipeline_depth ? wanted : shard->settings.pipeline_depth);

	if (depth < 2 || shard->settings.pool_mode == POOL_SESSION || !supply_exhausted(shard) ||
	    proxy_state.suspended || !reserve_batch(server, depth))
		return false;

	struct batch *batch = server->batch;
	batch->count = batch->turn = 0;
	batch->replied = 0;
	batch->sent = worker_now();
	while (batch->count < depth && shard->waiter_count) {
		struct client *client = client_of_waiter(shard_first_waiter(shard));
		struct request first;

		if (!client || !may_ride(client, server, &first))
			break;
		shard_leave(shard, &client->waiter);
		server->batched = true;
		if (!board(server, client, &first))
			return true;
	}
	if (!batch->count)
		return false;
	if (batch->count > 1) {
		counter_add(&shard->worker->batches, 1);
		counter_add(&shard->worker->batched_queries, batch->count);
	}
	begin_turn(server);
	return true;
}

static void alight(struct server *server, uint32_t place)
{
	struct client *rider = server->batch->riders[place];

	server->batch->riders[place] = NULL;
	client_unlink(rider);
}

void batch_next(struct server *server)
{
	struct batch *batch = server->batch;

	if (server->exchange.status != 'I') {
		server_close(server, NULL, "a batched query left a transaction open");
		return;
	}

	struct client *rider = batch->riders[batch->turn];
	if (rider) {
		shape_replied(rider->tally.current, batch->replied - buf_len(&server->conn.in));
		rider->query_start = rider->blocks || buf_len(&rider->conn.in) ? rider->query_start : 0;
		alight(server, batch->turn);
	}
	batch->replied = buf_len(&server->conn.in);
	batch->turn++;
	begin_turn(server);
	if (rider)
		client_check_shutdown(rider);
}

void batch_input_begins(struct server *server)
{
	server->batch->replied += buf_len(&server->conn.in);
}

/* The server sends each reply by itself. Waking for each would cost more than the rest of the query does, so they
 * gather until the last has probably begun. The server is busy until then in any case. */
void batch_input_ends(struct server *server)
{
	struct batch *batch = server->batch;
	size_t expected = 0, arrived = batch->replied;

	batch->replied -= buf_len(&server->conn.in);
	if (batch->count - batch->turn < GATHER_MIN || address_is_unix(&server->address)) {
		conn_gather(&server->conn, 0);
		return;
	}
	for (uint32_t place = batch->turn; place < batch->count - 1; place++)
		expected += batch->riders[place] ? shape_least_reply(batch->riders[place]->tally.current) : 0;
	conn_gather(&server->conn, expected > arrived ? expected - arrived + 1 : 0);
}

void batch_leave(struct client *rider)
{
	struct server *server = rider->server;
	struct batch *batch = server->batch;

	prepared_abandon_unnamed(rider);
	for (uint32_t place = batch->turn; place < batch->count; place++) {
		if (batch->riders[place] == rider)
			alight(server, place);
	}
	if (server->batched)
		begin_turn(server);
}

void batch_limit_output(struct client *rider)
{
	struct server *server = rider->server;

	if (buf_len(&rider->conn.out) <= RIDER_OUTPUT_MAX)
		return;
	conn_pause(&server->conn);
	server->batch->unread = buf_len(&rider->conn.out);
	server->batch->stuck = worker_now();
}

static void review_slow_reader(struct batch *batch, struct client *rider)
{
	if (buf_len(&rider->conn.out) != batch->unread) {
		batch->unread = buf_len(&rider->conn.out);
		batch->stuck = worker_now();
	} else if (worker_now() - batch->stuck > STUCK_TIME) {
		client_fatal(rider, NULL, "client is not reading the result of a batched query");
	}
}

/* The pooler's own requests, which have no shape, may come before a rider's. */
static struct shape *running_shape(const struct exchange *x)
{
	for (uint32_t i = 0; i < x->count; i++) {
		const struct owed *owed = exchange_at(x, i);

		if (owed->shape || owed->flags & OWED_ENDS_TURN)
			return owed->shape;
	}
	return NULL;
}

void batch_fail(struct server *server, const char *error)
{
	struct batch *batch = server->batch;

	server->batched = false;
	tally_abandon_batch(server);
	for (uint32_t place = batch->turn; place < batch->count; place++) {
		struct client *rider = batch->riders[place];

		if (rider && rider == server->client && server->said_fatal)
			client_close(rider, "%s", error);
		else if (rider)
			client_fatal(rider, NULL, "%s", error);
	}
}

void batch_review(struct server *server, void (*review)(struct client *rider))
{
	struct batch *batch = server->batch;

	if (worker_now() - batch->sent > SHAPE_STALL && worker_now() - server->tally.freed > SHAPE_STALL)
		shape_stalled(running_shape(&server->exchange));
	if (server->conn.paused && server->client)
		review_slow_reader(batch, server->client);
	for (uint32_t place = batch->turn; server->batched && place < batch->count; place++) {
		if (batch->riders[place])
			review(batch->riders[place]);
	}
}
