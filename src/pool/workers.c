#include "pool/workers.h"

#include "net/tls.h"

#include <sched.h>
#include <semaphore.h>
#include <stdio.h>

enum { DEFAULT_WORKERS_MAX = 8 };

struct proxy_state proxy_state;

static struct {
	struct loop *control;
	const struct config *config;
	struct tls_contexts *tls;
	struct worker *workers;
	unsigned worker_count;
} proxy;

const struct config *proxy_config(void)
{
	return proxy.config;
}

struct tls_contexts *proxy_tls(void)
{
	return proxy.tls;
}

struct loop *proxy_control_loop(void)
{
	return proxy.control;
}

unsigned proxy_worker_count(void)
{
	return proxy.worker_count;
}

struct worker *proxy_worker(unsigned index)
{
	return &proxy.workers[index];
}

void workers_set_config(const struct config *config, struct tls_contexts *tls)
{
	config_drop(proxy.config);
	tls_contexts_drop(proxy.tls);
	proxy.config = config ? config_hold(config) : NULL;
	proxy.tls = tls;
}

static bool turns_on_rewriting(const struct pool_overrides *own)
{
	return own->auto_prepare > AUTO_PREPARE_OFF;
}

static bool any_pool_rewrites(const struct config *config)
{
	bool any = config->settings.auto_prepare != AUTO_PREPARE_OFF;

	for (const struct config_database *entry = config->databases; entry && !any; entry = entry->hh.next)
		any = turns_on_rewriting(&entry->own);
	for (const struct config_user *entry = config->users; entry && !any; entry = entry->hh.next)
		any = turns_on_rewriting(&entry->own);
	return any;
}

static bool any_idle_timeout(const struct config *config)
{
	bool any = config->settings.client_idle_timeout > 0;

	for (const struct config_user *entry = config->users; entry && !any; entry = entry->hh.next)
		any = entry->own.client_idle_timeout > 0;
	return any;
}

void worker_take_config(struct worker *worker)
{
	config_drop(worker->config);
	tls_contexts_drop(worker->tls);
	worker->config = config_hold(proxy.config);
	worker->tls = tls_contexts_hold(proxy.tls);
	worker->idle_timeouts = any_idle_timeout(worker->config);
	worker->rewrites = worker->rewrites || any_pool_rewrites(worker->config);
}

struct visit {
	struct mail mail;
	struct task task;
	void (*visit)(struct worker *worker, void *arg);
	void *arg;
	sem_t done;
};

static void end_visit(struct task *task)
{
	sem_post(&container_of(task, struct visit, task)->done);
}

static void on_visit(struct mail *mail)
{
	struct visit *visit = container_of(mail, struct visit, mail);

	visit->visit(this_worker, visit->arg);
	/* What the visitor has set going in this pass is over by the time the caller goes on. */
	loop_defer_last(this_loop, &visit->task);
}

void workers_run(void (*visit)(struct worker *worker, void *arg), void *arg)
{
	struct visit call = {.mail.run = on_visit, .task.run = end_visit, .visit = visit, .arg = arg};

	list_init(&call.task.link);
	sem_init(&call.done, 0, 0);
	for (unsigned i = 0; i < proxy.worker_count; i++) {
		loop_post(&proxy.workers[i].loop, &call.mail);
		while (sem_wait(&call.done) < 0)
			;
	}
	sem_destroy(&call.done);
}

static unsigned usable_cpus(void)
{
	cpu_set_t allowed;
	unsigned cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed) : 1;
	FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
	char line[64], *end;

	if (!file)
		return cpus;
	if (fgets(line, sizeof line, file)) {
		unsigned long quota = strtoul(line, &end, 10), period = strtoul(end, NULL, 10);

		if (quota && period && quota / period < cpus)
			cpus = (unsigned)(quota / period);
	}
	fclose(file);
	return cpus;
}

static unsigned workers_wanted(const struct settings *settings)
{
	if (settings->workers > 0)
		return settings->workers < WORKERS_MAX ? (unsigned)settings->workers : WORKERS_MAX;

	unsigned half = settings->so_reuseport ? 1 : usable_cpus() / 2;
	return half < 1 ? 1 : half > DEFAULT_WORKERS_MAX ? DEFAULT_WORKERS_MAX : half;
}

bool workers_start(struct loop *control, const struct pool_events *events, struct error *error)
{
	unsigned count = workers_wanted(&proxy.config->settings);

	pool_events = events;
	proxy.control = control;
	proxy.workers = aligned_alloc(_Alignof(struct worker), count * sizeof *proxy.workers);
	if (!proxy.workers)
		return error_set(error, "out of memory");
	memset(proxy.workers, 0, count * sizeof *proxy.workers);
	proxy.worker_count = count;
	for (unsigned i = 0; i < count; i++) {
		if (!worker_start(&proxy.workers[i], i, proxy.config, proxy.tls, error))
			return false;
	}
	return true;
}

void workers_stop(void)
{
	for (unsigned i = 0; i < proxy.worker_count; i++)
		worker_stop(&proxy.workers[i]);
	for (bool had_mail = true; had_mail;) {
		had_mail = loop_settle(proxy.control);
		for (this_worker = proxy.workers; this_worker < proxy.workers + proxy.worker_count; this_worker++)
			had_mail |= loop_settle(&this_worker->loop);
		this_worker = NULL;
	}
}

void workers_free(void)
{
	for (unsigned i = 0; i < proxy.worker_count; i++)
		worker_destroy(&proxy.workers[i]);
	free(proxy.workers);
	proxy.workers = NULL;
	proxy.worker_count = 0;
	workers_set_config(NULL, NULL);
}
