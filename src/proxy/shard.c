#include "proxy/shard.h"

#include "proxy/batch.h"
#include "proxy/proxy.h"
#include "proxy/server.h"
#include "proxy/share.h"
#include "proxy/slots.h"
#include "proxy/supply.h"
#include "proxy/worker.h"

/* How far down the idle stack a server with the right settings is looked for. */
enum { MATCH_DEPTH = 8 };

bool shard_paused(const struct shard *shard)
{
	return proxy_state.paused || shard->pool->database->paused || shard->removed || shard->worker->closing;
}

static struct waiter *first_in(const struct list *queue)
{
	return list_empty(queue) ? NULL : container_of(queue->next, struct waiter, link);
}

struct waiter *shard_first_waiter(const struct shard *shard)
{
	return first_in(shard->waiter_count ? &shard->waiters : &shard->replicators);
}

void shard_take_idle(struct shard *shard, struct server *server)
{
	list_remove(&server->idle_link);
	atomic_store_explicit(&shard->shown.idle, --shard->idle_count, memory_order_relaxed);
	server->state = SERVER_ACTIVE;
}

void shard_put_idle(struct shard *shard, struct server *server)
{
	server_set_state(server, SERVER_IDLE);
	if (worker_settings()->server_round_robin)
		list_append(&shard->idle, &server->idle_link);
	else
		list_prepend(&shard->idle, &server->idle_link);
	shard->idle_count++;
	/* With waiters here, the server is about to be used, and other workers need not learn of it. */
	if (shard_first_waiter(shard) || shard->evict_for) {
		shard_schedule(shard);
	} else if (!shard->shared) {
		atomic_store_explicit(&shard->shown.idle, shard->idle_count, memory_order_relaxed);
	} else {
		atomic_store(&shard->shown.idle, shard->idle_count);
		if (share_wanted(shard))
			shard_schedule(shard);
	}
}

/* NULL if the next idle server must be checked first. */
static struct server *choose_idle(const struct shard *shard, const struct client_session *prefer)
{
	struct server *next = container_of(shard->idle.next, struct server, idle_link);
	int depth = 0;

	if (server_needs_check(next))
		return NULL;
	if (!prefer || worker_settings()->server_round_robin)
		return next;
	list_each(link, &shard->idle) {
		struct server *server = container_of(link, struct server, idle_link);

		if (session_matches(server, prefer) && (server == next || !server_needs_check(server)))
			return server;
		if (++depth == MATCH_DEPTH)
			break;
	}
	return next;
}

static void check_out(struct shard *shard, struct server *server)
{
	shard_take_idle(shard, server);
	server->checked = false;
	server->used = true;
}

struct server *shard_acquire(struct shard *shard, struct waiter *waiter, const struct client_session *prefer)
{
	/* A dispatch that is due may owe the idle servers to someone who came earlier. */
	if (shard->idle_count && !shard->waiter_count && list_empty(&shard->dispatch.link) && !shard_paused(shard)) {
		struct server *server = choose_idle(shard, prefer);

		if (server) {
			check_out(shard, server);
			return server;
		}
	}
	waiter->since = worker_now();
	list_append(&shard->waiters, &waiter->link);
	shard->waiter_count++;
	shard_schedule(shard);
	return NULL;
}

void shard_acquire_dedicated(struct shard *shard, struct waiter *waiter)
{
	waiter->since = worker_now();
	list_append(&shard->replicators, &waiter->link);
	shard_schedule(shard);
}

void shard_leave(struct shard *shard, struct waiter *waiter)
{
	struct client *client = client_of_waiter(waiter);

	if (list_empty(&waiter->link))
		return;
	list_remove(&waiter->link);
	if (!client || !client->replication)
		shard->waiter_count--;
	if (!shard->dispatching)
		shard_schedule(shard);
}

static void refuse_in(struct shard *shard, struct list *queue, usec_t from, usec_t until, const char *sqlstate,
                      const char *message)
{
	/* A callback may add and remove waiters, so those to be refused are first moved aside. They stay counted until
	 * they leave. */
	struct list refused;

	list_init(&refused);
	list_each_safe(link, queue) {
		usec_t since = container_of(link, struct waiter, link)->since;

		if (since >= from && since <= until) {
			list_remove(link);
			list_append(&refused, link);
		}
	}
	for (struct waiter *waiter; (waiter = first_in(&refused));) {
		shard_leave(shard, waiter);
		waiter->ops->refused(waiter, sqlstate, message);
	}
}

void shard_refuse(struct shard *shard, usec_t from, usec_t until, const char *sqlstate, const char *message)
{
	refuse_in(shard, &shard->waiters, from, until, sqlstate, message);
	refuse_in(shard, &shard->replicators, from, until, sqlstate, message);
}

static void serve_waiters(struct shard *shard)
{
	for (int checks = 0; shard->idle_count && shard->waiter_count > checks;) {
		struct waiter *waiter = first_in(&shard->waiters);
		struct client *client = client_of_waiter(waiter);
		struct server *server = choose_idle(shard, client ? &client->session : NULL);

		if (!server) {
			server_check(container_of(shard->idle.next, struct server, idle_link));
			checks++;
			continue;
		}
		check_out(shard, server);
		if (shard->settings.pipeline_depth > 1 && batch_start(server))
			continue;
		shard_leave(shard, waiter);
		waiter->ops->granted(waiter, server);
	}
}

static void dispatch(struct task *task)
{
	struct shard *shard = container_of(task, struct shard, dispatch);

	shard->dispatching = true;
	supply_evict(shard);
	if (!shard_paused(shard)) {
		if (shard->shared && shard->idle_count && shard->waiter_count)
			share_with_older(shard);
		serve_waiters(shard);
	}
	shard->dispatching = false;
	if (atomic_load_explicit(&shard->shown.idle, memory_order_relaxed) != shard->idle_count)
		atomic_store(&shard->shown.idle, shard->idle_count);
	if (shard->shared) {
		share_surplus(shard);
		share_publish(shard);
	}
	supply_waiters(shard);
}

static void remind(struct task *task)
{
	shard_schedule(container_of(task, struct shard, reminder));
}

static void on_wake(struct mail *mail)
{
	struct shard *shard = container_of(mail, struct shard, wake);
	struct pool *pool = shard->pool;

	shard->shown.woken = false;
	shard_get(pool);
	list_remove(&shard->dispatch.link);
	dispatch(&shard->dispatch);
	pool_drop(pool);
}

void shard_wake(struct shard *shard)
{
	if (atomic_exchange(&shard->shown.woken, true))
		return;
	pool_hold(shard->pool);
	loop_post(&shard->worker->loop, &shard->wake);
}

void shard_init(struct shard *shard, struct pool *pool, struct worker *worker)
{
	struct list *lists[] = {&shard->link,    &shard->clients,       &shard->servers,
	                        &shard->idle,    &shard->waiters,       &shard->replicators,
	                        &shard->starved, &shard->dispatch.link, &shard->reminder.link};

	for (size_t i = 0; i < lengthof(lists); i++)
		list_init(lists[i]);
	shard->pool = pool;
	shard->worker = worker;
	shard->shared = proxy_worker_count() > 1;
	shard->dispatch.run = dispatch;
	shard->reminder.run = remind;
	shard->wake.run = on_wake;
}

void shard_configure(struct shard *shard)
{
	const struct config *config = shard->worker->config;
	const struct pool *pool = shard->pool;

	if (shard->config == config->generation + 1)
		return;
	shard->config = config->generation + 1;

	const struct config_database *entry = config_find_database(config, pool->database->name);
	config_resolve(config, pool->database->name, pool->user->name, &shard->settings);
	if (pool->database->is_console) {
		shard->settings.pool_mode = POOL_STATEMENT;
		shard->settings.min_pool_size = 0;
	}
	shard->removed = !entry && !pool->database->is_console;
	shard->kept_warm = shard->worker->index == 0 && entry && !config_database_is_fallback(entry) && entry->user &&
	                   strcmp(entry->user, pool->user->name) == 0;
	shard->idle_timeouts = config->settings.client_idle_timeout > 0;
	for (const struct config_user *user = config->users; user && !shard->idle_timeouts; user = user->hh.next)
		shard->idle_timeouts = user->own.client_idle_timeout > 0;
}

struct shard *shard_get(struct pool *pool)
{
	struct shard *shard = &pool->shards[this_worker->index];

	if (list_empty(&shard->link)) {
		list_append(&this_worker->shards, &shard->link);
		shard_configure(shard);
	}
	return shard;
}

void shard_retire(struct shard *shard)
{
	slots_stop_waiting(shard);
	list_remove(&shard->dispatch.link);
	list_remove(&shard->reminder.link);
	list_remove(&shard->link);
	tally_shard_free(shard);
}

void shard_kill(struct shard *shard, const char *reason)
{
	while (!list_empty(&shard->clients))
		client_fatal(container_of(shard->clients.next, struct client, link), NULL, "%s", reason);
	shard_refuse(shard, 0, INT64_MAX, SQLSTATE_POOLER, reason);
	/* Closing one server can, through its errands, close others. */
	for (struct list *link = shard->servers.next; link != &shard->servers;) {
		struct server *server = container_of(link, struct server, link);

		if (server->state == SERVER_CLOSING) {
			link = link->next;
			continue;
		}
		server_close(server, reason, "%s", reason);
		link = shard->servers.next;
	}
}
