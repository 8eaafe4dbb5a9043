#include "proxy/worker.h"

#include <stdio.h>

#include "net/tls.h"
#include "proxy/server.h"

/* How long a closed client is given to read its last bytes. */
#define LINGER_TIMEOUT (30 * USEC_PER_SEC)

_Thread_local struct worker *this_worker;

static struct client *first_client(struct list *list)
{
	return list_empty(list) ? NULL : container_of(list->next, struct client, link);
}

void worker_review(struct worker *worker)
{
	usec_t now = loop_tick(&worker->loop);
	usec_t timeout = worker->config->settings.client_login_timeout;
	struct client *client;

	while (timeout > 0 && (client = first_client(&worker->logins)) && now - client->connect_time > timeout)
		client_fatal(client, NULL, "client_login_timeout");
	while ((client = first_client(&worker->lingering)) && now - client->request_time > LINGER_TIMEOUT)
		client_stop_lingering(client);
	list_each(link, &worker->shards)
		shard_review(container_of(link, struct shard, link));
}

void worker_close_all(struct worker *worker)
{
	struct client *client;

	worker->closing = true;
	while ((client = first_client(&worker->logins)))
		client_close(client, "pooler is shutting down");
	list_each(link, &worker->shards) {
		struct shard *shard = container_of(link, struct shard, link);

		while ((client = first_client(&shard->clients)))
			client_close(client, "pooler is shutting down");
		shard_kill(shard, "pooler is shutting down");
		while (!list_empty(&shard->servers))
			server_finish_closing(container_of(shard->servers.next, struct server, link));
	}
	cancel_worker_stop();
	while ((client = first_client(&worker->lingering)))
		client_stop_lingering(client);
}

static void on_tick(struct task *task)
{
	struct worker *worker = container_of(task, struct worker, tick);

	worker_review(worker);
	tally_worker_tick(worker);
}

static void *run(void *arg)
{
	struct worker *worker = arg;
	char name[16];

	snprintf(name, sizeof name, "worker %u", worker->index);
	pthread_setname_np(pthread_self(), name);
	this_worker = worker;
	loop_run(&worker->loop);
	tally_worker_stop(worker);
	buf_cache_drain();
	return NULL;
}

bool worker_start(struct worker *worker, unsigned index, const struct config *config, struct tls_contexts *tls,
                  struct error *error)
{
	if (!loop_init(&worker->loop, error))
		return false;
	worker->index = index;
	worker->config = config_hold(config);
	worker->tls = tls_contexts_hold(tls);
	list_init(&worker->shards);
	list_init(&worker->logins);
	list_init(&worker->lingering);
	worker->tick.run = on_tick;
	if (loop_repeat(&worker->loop, WORKER_TICK, &worker->tick) &&
	    pthread_create(&worker->thread, NULL, run, worker) == 0)
		return true;
	worker_destroy(worker);
	return error_set(error, "could not start worker %u: out of memory or threads", index);
}

static void on_stop(struct mail *mail)
{
	(void)mail;
	loop_stop(this_loop);
}

void worker_stop(struct worker *worker)
{
	struct mail stop = {.run = on_stop};

	loop_post(&worker->loop, &stop);
	pthread_join(worker->thread, NULL);
}

void worker_destroy(struct worker *worker)
{
	this_worker = worker;
	loop_destroy(&worker->loop);
	this_worker = NULL;
	config_drop(worker->config);
	tls_contexts_drop(worker->tls);
}
