/* peers.c: sends cancels on to the peer that issued their key. Threads: PEERING_WORKER only. */
#include "cancel/courier.h"
#include "cancel/request.h"
#include "pool/worker.h"
#include "pool/workers.h"

#include "base/log.h"

struct peer_pool {
	struct peer_counts counts;
	struct list waiting; /* struct cancel_request, oldest first */
	UT_hash_handle hh;
};

/* One request that a courier has. */
struct trip {
	struct peer_pool *pool;
	struct cancel_request *request;
	bool sent;
};

static struct peer_pool *pools;

static void dispatch(struct peer_pool *pool);

static void on_sending(void *arg)
{
	struct trip *trip = arg;
	struct peer_counts *counts = &trip->pool->counts;

	trip->sent = true;
	counts->waiting_requests--;
	counts->connecting--;
	counts->active_requests++;
	counts->forwarding++;
}

static void on_done(void *arg, enum delivery delivery, const char *why)
{
	struct trip *trip = arg;
	struct peer_pool *pool = trip->pool;

	if (!trip->sent)
		on_sending(trip);
	pool->counts.active_requests--;
	pool->counts.forwarding--;
	if (delivery != DELIVERED)
		log_warning("failed to forward cancel request to peer %d: %s", pool->counts.id, why);
	request_finish(trip->request,
	               delivery == DELIVERED ? "successfully sent cancel request" : "failed to send cancel request");
	free(trip);
	dispatch(pool);
}

/* Returns why it could not be sent, or NULL. */
static const char *send_request(struct peer_pool *pool, const struct config_peer *peer, struct cancel_request *request)
{
	if (!peer)
		return "could not find peer to forward request to";
	if (request->deadline && request->deadline <= worker_now())
		return "cancel_wait_timeout";

	struct trip *trip = malloc(sizeof *trip);
	const struct parcel parcel = {.host = peer->host,
	                              .port = peer->port,
	                              .key = request->key.bytes,
	                              .key_len = request->key.len,
	                              .deadline = request->deadline,
	                              .sending = on_sending,
	                              .done = on_done,
	                              .arg = trip};
	if (!trip || !courier_send(&parcel)) {
		free(trip);
		return "failed to send cancel request";
	}
	*trip = (struct trip){.pool = pool, .request = request};
	pool->counts.connecting++;
	return NULL;
}

static void dispatch(struct peer_pool *pool)
{
	const struct config_peer *peer = config_find_peer(this_worker->config, pool->counts.id);
	int size = peer && peer->pool_size != CONFIG_UNSET ? peer->pool_size : worker_settings()->default_pool_size;

	while (!list_empty(&pool->waiting) && (!size || pool->counts.connecting + pool->counts.forwarding < size)) {
		struct cancel_request *request = container_of(list_pop(&pool->waiting), struct cancel_request, link);
		const char *failure = send_request(pool, peer, request);

		if (failure) {
			pool->counts.waiting_requests--;
			request_finish(request, failure);
		}
	}
}

static struct peer_pool *pool_for(int id)
{
	struct peer_pool *pool;

	HASH_FIND_INT(pools, &id, pool);
	if (pool)
		return pool;
	pool = calloc(1, sizeof *pool);
	if (!pool)
		return NULL;
	pool->counts.id = id;
	list_init(&pool->waiting);
	HASH_ADD_INT(pools, counts.id, pool);
	if (pool->hh.tbl)
		return pool;
	free(pool);
	return NULL;
}

void forward_to_peer(struct cancel_request *request)
{
	struct peer_pool *pool = pool_for(key_peer(&request->key));

	if (!pool || pool->counts.waiting_requests >= CANCEL_QUEUE_MAX) {
		request_finish(request, pool ? "too many cancel requests" : "out of memory");
		return;
	}
	list_append(&pool->waiting, &request->link);
	pool->counts.waiting_requests++;
	dispatch(pool);
}

/* The queues are empty by now: each courier that was stopped has failed what waited behind it. */
void peers_stop(void)
{
	if (this_worker->index != PEERING_WORKER)
		return;

	struct peer_pool *pool = pools;
	HASH_CLEAR(hh, pools);
	for (struct peer_pool *next; pool; pool = next) {
		next = pool->hh.next;
		free(pool);
	}
}

struct listing {
	void (*row)(void *arg, const struct peer_counts *counts);
	void *arg;
};

static void list_pools(struct worker *worker, void *arg)
{
	const struct listing *listing = arg;

	if (worker->index != PEERING_WORKER)
		return;
	for (const struct peer_pool *pool = pools; pool; pool = pool->hh.next)
		if (config_find_peer(worker->config, pool->counts.id))
			listing->row(listing->arg, &pool->counts);
}

void cancel_each_peer_pool(void (*row)(void *arg, const struct peer_counts *counts), void *arg)
{
	workers_run(list_pools, &(struct listing){row, arg});
}
