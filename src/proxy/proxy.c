#include "proxy/proxy.h"

#include <event2/event.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#include "net/jobs.h"
#include "net/tls.h"
#include "proxy/client.h"
#include "proxy/worker.h"

enum { DEFAULT_WORKERS_MAX = 8, CLOSING_ROUNDS = 3 };

/* Keeps a configured database in use, and with a forced user its pool, which min_pool_size may have to fill. */
struct pin {
	struct database *database;
	struct pool *pool;
};

struct pins {
	struct pin *items;
	size_t count;
};

struct proxy_state proxy_state;

static struct {
	struct loop *control;
	const struct config *config;
	struct tls_contexts *tls;
	struct worker *workers;
	unsigned worker_count;
	struct pins pins;
	struct event *sweeper;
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

static void review(struct worker *worker, void *arg)
{
	(void)arg;
	worker_review(worker);
}

void proxy_review(void)
{
	workers_run(review, NULL);
}

struct arrival {
	struct mail mail;
	int fd;
};

static void on_arrival(struct mail *mail)
{
	struct arrival *arrival = container_of(mail, struct arrival, mail);

	client_accept(arrival->fd);
	free(arrival);
}

void proxy_accept(int fd)
{
	static unsigned turn;
	struct arrival *arrival = malloc(sizeof *arrival);
	struct worker *chosen = &proxy.workers[turn++ % proxy.worker_count];

	if (!arrival) {
		log_warning("could not accept a client: out of memory");
		close(fd);
		return;
	}
	for (struct worker *worker = proxy.workers; worker < proxy.workers + proxy.worker_count; worker++) {
		if (worker->clients < chosen->clients)
			chosen = worker;
	}
	chosen->clients++;
	proxy_state.clients++;
	*arrival = (struct arrival){.mail.run = on_arrival, .fd = fd};
	loop_post(&chosen->loop, &arrival->mail);
}

static void pins_drop(struct pins *pins)
{
	for (size_t i = 0; i < pins->count; i++) {
		pool_drop(pins->items[i].pool);
		database_drop(pins->items[i].database);
	}
	free(pins->items);
	*pins = (struct pins){0};
}

static bool pin(struct pins *pins, const char *name, const char *user_name)
{
	struct pin *item = &pins->items[pins->count++];
	struct user *user = user_name ? user_get(user_name) : NULL;

	item->database = database_get(name, false);
	item->pool = item->database && user ? pool_get(item->database, user) : NULL;
	user_drop(user);
	return item->database && (item->pool || !user_name);
}

static bool pins_take(struct pins *pins, const struct config *config, struct error *error)
{
	*pins = (struct pins){.items = calloc(HASH_COUNT(config->databases) + 1, sizeof *pins->items)};

	bool pinned = pins->items && pin(pins, CONSOLE_DATABASE, CONSOLE_DATABASE);
	for (const struct config_database *entry = config->databases; entry && pinned; entry = entry->hh.next) {
		struct pool_settings settings;

		config_resolve(config, entry->name, entry->user, &settings);
		if (!config_database_is_fallback(entry))
			pinned = pin(pins, entry->name, settings.min_pool_size ? entry->user : NULL);
	}
	if (!pinned)
		pins_drop(pins);
	return pinned || error_set(error, "out of memory");
}

static void take_snapshots(struct worker *worker, void *arg)
{
	(void)arg;
	config_drop(worker->config);
	tls_contexts_drop(worker->tls);
	worker->config = config_hold(proxy.config);
	worker->tls = tls_contexts_hold(proxy.tls);
	for (size_t i = 0; worker->index == 0 && i < proxy.pins.count; i++) {
		if (proxy.pins.items[i].pool)
			shard_get(proxy.pins.items[i].pool);
	}
	list_each(link, &worker->shards)
		shard_configure(container_of(link, struct shard, link));
}

struct change {
	const struct config *before;
	bool tls_changed;
};

static void note_change(struct database *database, void *arg)
{
	const struct change *change = arg;
	const struct config_database *before = config_find_database(change->before, database->name);
	const struct config_database *after = config_find_database(proxy.config, database->name);

	database->automatic = after && config_database_is_fallback(after);
	if (change->tls_changed || !before || !after || !config_same_destination(before, after))
		database->generation++;
}

bool proxy_configure(const struct config *config, struct error *error)
{
	struct tls_contexts *tls = tls_contexts_new(&config->settings, error);
	struct pins pins, old_pins = proxy.pins;

	if (!tls || !pins_take(&pins, config, error)) {
		tls_contexts_drop(tls);
		return false;
	}

	struct change change = {proxy.config, !tls_contexts_same_for_servers(proxy.tls, tls)};
	tls_contexts_drop(proxy.tls);
	proxy.tls = tls;
	proxy.config = config_hold(config);
	proxy.pins = pins;
	dial_configure(config);
	workers_run(take_snapshots, NULL);
	/* Only now, or a worker could open a server of the new generation to the old destination. */
	registry_each_database(note_change, &change);
	proxy_review();
	pins_drop(&old_pins);
	config_drop(change.before);
	registry_sweep(config, false);
	return true;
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

static void on_sweep(evutil_socket_t fd, short what, void *arg)
{
	(void)fd, (void)what, (void)arg;
	registry_sweep(proxy.config, false);
}

static void start_tally(struct worker *worker, void *arg)
{
	*(bool *)arg &= tally_worker_start(worker);
}

static bool start_workers(struct error *error)
{
	unsigned count = workers_wanted(&proxy.config->settings);
	bool started = true;

	proxy.workers = aligned_alloc(_Alignof(struct worker), count * sizeof *proxy.workers);
	if (!proxy.workers)
		return error_set(error, "out of memory");
	memset(proxy.workers, 0, count * sizeof *proxy.workers);
	proxy.worker_count = count;
	for (unsigned i = 0; i < count; i++) {
		if (!worker_start(&proxy.workers[i], i, proxy.config, proxy.tls, error))
			return false;
	}
	workers_run(start_tally, &started);
	return started || error_set(error, "out of memory");
}

bool proxy_start(struct loop *control, const struct config *config, struct error *error)
{
	proxy.control = control;
	proxy.config = config_hold(config);
	proxy.tls = tls_contexts_new(&config->settings, error);
	if (!proxy.tls || !dial_init(control, config, error) || !tally_init(config, error) || !start_workers(error) ||
	    !pins_take(&proxy.pins, config, error))
		return false;
	workers_run(take_snapshots, NULL);
	proxy.sweeper = event_new(control->base, -1, EV_PERSIST, on_sweep, NULL);
	return (proxy.sweeper && event_add(proxy.sweeper, &(struct timeval){.tv_usec = 2 * WORKER_TICK}) == 0) ||
	       error_set(error, "out of memory");
}

static void close_all(struct worker *worker, void *arg)
{
	(void)arg;
	worker_close_all(worker);
}

/* Servers, slots and answers may be on their way between threads, so one round does not find everything. */
static void close_everything(void)
{
	for (int round = 0; round < CLOSING_ROUNDS; round++) {
		workers_run(close_all, NULL);
		loop_settle(proxy.control);
	}
}

void proxy_stop(void)
{
	event_free(proxy.sweeper);
	close_everything();
	jobs_stop();
	close_everything();
	tally_quiesce();
	pins_drop(&proxy.pins);
	registry_sweep(proxy.config, true);
	for (unsigned i = 0; i < proxy.worker_count; i++)
		worker_stop(&proxy.workers[i]);
	for (bool had_mail = true; had_mail;) {
		had_mail = loop_settle(proxy.control);
		for (this_worker = proxy.workers; this_worker < proxy.workers + proxy.worker_count; this_worker++)
			had_mail |= loop_settle(&this_worker->loop);
		this_worker = NULL;
	}
	dial_shutdown();
	tally_shutdown();
	for (unsigned i = 0; i < proxy.worker_count; i++)
		worker_destroy(&proxy.workers[i]);
	free(proxy.workers);
	proxy.workers = NULL;
	proxy.worker_count = 0;
	tls_contexts_drop(proxy.tls);
	config_drop(proxy.config);
}
