#include "relay/batch.h"

#include "catalog/watch.h"
#include "link/input.h"
#include "link/link.h"
#include "pool/growth.h"
#include "pool/workers.h"
#include "prepared/prepared.h"
#include "query/history.h"
#include "relay/request.h"
#include "rules/rules.h"
#include "session/session.h"
#include "tally/tally.h"

enum {
	REQUEST_MAX = 16 * 1024,
	GATHER_MIN = 3, /* replies that are worth the system calls for letting them gather */
	RIDER_OUTPUT_MAX = 16 * 1024 * 1024,
};
/* How long a rider that is past RIDER_OUTPUT_MAX may read nothing. */
#define STUCK_TIME USEC_PER_SEC

/* How often batches are looked at for a request that holds up those behind it. */
#define STALL_POLL (20 * USEC_PER_MSEC)

struct rider {
	struct client *client; /* NULL once it has left */
	uint32_t offset, size; /* of its request, in the batch's `requests` */
};

struct batch {
	struct list link; /* in `running`, while its server is SERVER_SHARED */
	struct server *server;
	struct buf requests; /* as the riders sent them */
	bool has_freed;      /* some riders have gone to other servers */
	uint32_t capacity, count, turn;
	size_t replied; /* bytes from the server in this turn; while its input is handled, those too */
	size_t unread;  /* while the server is paused: the rider's output, which has been this long since `stuck` */
	usec_t stuck;
	struct rider riders[];
};

static _Thread_local struct list running;
static _Thread_local struct timer stall_timer;

/* Whether the request that a queued client waits with may ride. */
static bool may_ride(const struct client *client, const struct server *server, size_t *size)
{
	const struct statement_name *unnamed = client->names.unnamed;
	struct lookahead ahead;

	if (!client->front.recognised || !shape_batchable(client->statement) || client->canceled || client->begin ||
	    client->waits || !rules_leave_alone(client) || session_is_watching(client) ||
	    (unnamed && unnamed->pending) || !session_matches(server, client) ||
	    client_look_ahead(client, &ahead) != AHEAD_ONE_STATEMENT || ahead.size > REQUEST_MAX)
		return false;
	*size = ahead.size;

	struct request first = {.message = ahead.bind, .name = ahead.statement, .shape = client->statement};
	first.reach = catalog_recall(client, client->statement);
	if (first.reach & (CATALOG_SIDE_EFFECT | CATALOG_UNSEEN | CATALOG_UNVERIFIED))
		return false;
	if (!ahead.statement)
		return true;
	if (!ahead.executes || ahead.describes_statement || ahead.flushes)
		return false;
	if (ahead.parses || !*ahead.statement)
		return ahead.parses && !*ahead.statement;
	session_describe(client, &first);
	return prepared_is_settled(client, server, &first);
}

static bool reserve_batch(struct server *server, uint32_t capacity)
{
	if (server->batch && server->batch->capacity >= capacity)
		return true;
	batch_free(server);
	server->batch = calloc(1, sizeof *server->batch + capacity * sizeof(struct rider));
	if (!server->batch)
		return false;
	server->batch->capacity = capacity;
	server->batch->server = server;
	list_init(&server->batch->link);
	return true;
}

static void stop_running(struct batch *batch)
{
	list_remove(&batch->link);
	buf_free(&batch->requests);
}

/* Sends the client's request. False if the server is no longer in a state to take another's. */
static bool board(struct server *server, struct client *client, size_t size)
{
	struct batch *batch = server->batch;
	struct exchange *x = &server->exchange;
	uint32_t before = x->batch;

	batch->riders[batch->count++] = (struct rider){client, (uint32_t)buf_len(&batch->requests), (uint32_t)size};
	buf_add(&batch->requests, buf_bytes(&client->conn.in), size);
	link_join_batch(client, server);
	while (x->batch == before && request_step(client))
		continue;
	if (server->state != SERVER_SHARED)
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

	while (alive < batch->count && !batch->riders[alive].client)
		alive++;
	link_give_turn(server, batch->riders[batch->turn].client);
	if (alive == batch->count || batch->turn == batch->count - 1)
		stop_running(batch);
	if (alive == batch->count)
		tally_forget(server);
	if (alive == batch->count && batch->has_freed) {
		link_end_batch(server, NULL);
		server_release(server);
	} else if (alive == batch->count) {
		server_close(server, NULL, "client disconnect while server was not ready");
	} else if (batch->turn == batch->count - 1) {
		struct client *last = batch->riders[alive].client;

		link_end_batch(server, last);
		if (buf_len(&last->conn.in) && !client_is_blocked(last))
			conn_schedule(&last->conn);
	}
}

static void leave_place(struct server *server, uint32_t place)
{
	struct client *rider = server->batch->riders[place].client;

	server->batch->riders[place].client = NULL;
	client_unlink(rider);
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

/* The request of a rider that has left still runs, and is counted where it ends for that rider. */
static void disown_request(const struct batch *batch, uint32_t place)
{
	const struct exchange *x = &batch->server->exchange;

	for (uint32_t i = 0, turn = batch->turn; i < x->count && turn <= place; i++) {
		struct owed *owed = exchange_at(x, i);

		if (turn == place)
			shape_assign(&owed->shape, NULL);
		turn += (owed->flags & OWED_ENDS_TURN) != 0;
	}
}

/* A rider's request has no side effect, so it may run a second time elsewhere. */
static void free_followers(struct batch *batch)
{
	struct server *server = batch->server;

	shape_stalled(running_shape(&server->exchange));
	if (server->shard->pool->working < 2 || batch->requests.failed)
		return;
	for (uint32_t place = batch->turn + 1; place < batch->count; place++) {
		struct rider rider = batch->riders[place];

		if (!rider.client)
			continue;
		prepared_abandon_unnamed(rider.client);
		disown_request(batch, place);
		leave_place(server, place);
		client_unconsume(rider.client, buf_bytes(&batch->requests) + rider.offset, rider.size);
	}
	batch->has_freed = true;
	stop_running(batch);
}

static void look_for_stalls(struct task *task)
{
	(void)task;
	list_each_safe(link, &running) {
		struct batch *batch = container_of(link, struct batch, link);
		const struct server *server = batch->server;

		if (worker_now() - server->shared_at > SHAPE_STALL &&
		    worker_now() - tally_last_end(server) > SHAPE_STALL)
			free_followers(batch);
	}
	if (!list_empty(&running))
		loop_defer_until(this_loop, &stall_timer, worker_now() + STALL_POLL);
}

static void watch_for_stall(struct batch *batch)
{
	if (!running.next) {
		list_init(&running);
		list_init(&stall_timer.task.link);
		stall_timer.task.run = look_for_stalls;
	}
	list_append(&running, &batch->link);
	if (list_empty(&stall_timer.task.link))
		loop_defer_until(this_loop, &stall_timer, worker_now() + STALL_POLL);
}

bool batch_start(struct pooled *pooled)
{
	struct server *server = server_of_pooled(pooled);
	struct shard *shard = server->shard;
	/* The waiters are spread over the servers that are idle, and a pool that can still grow does so first. */
	int wanted = (shard->waiter_count + shard->idle_count) / (shard->idle_count + 1);
	uint32_t depth = (uint32_t)(wanted < shard->settings.pipeline_depth ? wanted : shard->settings.pipeline_depth);

	if (depth < 2 || shard->settings.pool_mode == POOL_SESSION || !growth_exhausted(shard) ||
	    proxy_state.suspended || !reserve_batch(server, depth))
		return false;

	struct batch *batch = server->batch;
	batch->count = batch->turn = 0;
	batch->replied = 0;
	batch->has_freed = false;
	while (batch->count < depth && shard->waiter_count) {
		struct waiter *waiter = shard_next_waiter(shard);
		struct client *client = waiter ? client_of_waiter(waiter) : NULL;
		size_t size;

		if (!client || !may_ride(client, server, &size))
			break;
		if (!batch->count)
			server_take(pooled);
		if (!board(server, client, size))
			return true;
	}
	if (!batch->count)
		return false;
	if (batch->count > 1) {
		counter_add(&shard->worker->batches, 1);
		counter_add(&shard->worker->batched_queries, batch->count);
		watch_for_stall(batch);
	}
	begin_turn(server);
	return true;
}

void batch_next(struct server *server)
{
	struct batch *batch = server->batch;

	if (server->exchange.status != 'I') {
		server_close(server, NULL, "a batched query left a transaction open");
		return;
	}

	struct client *rider = batch->riders[batch->turn].client;
	if (rider) {
		shape_replied(rider->statement, batch->replied - buf_len(&server->conn.in));
		client_note_rest(rider, 'I');
		leave_place(server, batch->turn);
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
		expected += batch->riders[place].client ? shape_least_reply(batch->riders[place].client->statement) : 0;
	conn_gather(&server->conn, expected > arrived ? expected - arrived + 1 : 0);
}

void batch_leave(struct client *rider)
{
	struct server *server = rider->server;
	struct batch *batch = server->batch;

	prepared_abandon_unnamed(rider);
	for (uint32_t place = batch->turn; place < batch->count; place++) {
		if (batch->riders[place].client != rider)
			continue;
		if (rider->state != CLIENT_CLOSED)
			disown_request(batch, place);
		leave_place(server, place);
	}
	if (server->state == SERVER_SHARED)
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

void batch_fail(struct server *server, const char *error)
{
	struct batch *batch = server->batch;
	struct client *first = server->client;

	stop_running(batch);
	for (uint32_t place = batch->turn, next = 0; place < batch->count; place++) {
		link_give_turn(server, batch->riders[place].client);
		next = tally_abandon_turn(server, next);
	}
	link_give_turn(server, first);
	for (uint32_t place = batch->turn; place < batch->count; place++) {
		struct client *rider = batch->riders[place].client;

		if (rider && rider == server->client && server->said_fatal)
			client_close(rider, "%s", error);
		else if (rider)
			client_fatal(rider, NULL, "%s", error);
	}
}

void batch_review(struct server *server, void (*review)(struct client *rider))
{
	struct batch *batch = server->batch;

	if (server->conn.paused && server->client)
		review_slow_reader(batch, server->client);
	for (uint32_t place = batch->turn; server->state == SERVER_SHARED && place < batch->count; place++) {
		if (batch->riders[place].client)
			review(batch->riders[place].client);
	}
}

void batch_free(struct server *server)
{
	if (server->batch)
		stop_running(server->batch);
	free(server->batch);
	server->batch = NULL;
}
