#include "pool/worker.h"

#include <stdio.h>

#include "base/buf.h"
#include "net/tls.h"
#include "pool/events.h"

_Thread_local struct worker *this_worker;
const struct pool_events *pool_events;

static void on_tick(struct task *task)
{
	pool_events->worker_tick(container_of(task, struct worker, tick));
}

static void *run(void *arg)
{
	struct worker *worker = arg;
	char name[16];

	snprintf(name, sizeof name, "worker %u", worker->index);
	pthread_setname_np(pthread_self(), name);
	this_worker = worker;
	loop_run(&worker->loop);
	pool_events->worker_ending(worker);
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
