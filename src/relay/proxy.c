#include "relay/proxy.h"

#include <event2/event.h>
#include <unistd.h>

#include "catalog/watch.h"
#include "dial/dial.h"
#include "link/client.h"
#include "net/jobs.h"
#include "net/tls.h"
#include "pool/host.h"
#include "query/analyser.h"
#include "relay/events.h"
#include "relay/timeouts.h"
#include "rules/book.h"
#include "tally/tally.h"

enum { CLOSING_ROUNDS = 3 };

/* Keeps a configured database in use, and with a forced user its pool, which min_pool_size may have to fill. */
struct kept_entry {
	struct database *database;
	struct pool *pool;
};

struct kept_entries {
	struct kept_entry *items;
	size_t count;
	struct buf hosts; /* struct host *, held, so that what is known of them lasts */
};

static struct kept_entries kept;
static struct event *sweeper;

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
	struct worker *chosen = proxy_worker(turn++ % proxy_worker_count());

	if (!arrival) {
		log_warning("could not accept a client: out of memory");
		close(fd);
		return;
	}
	for (unsigned i = 0; i < proxy_worker_count(); i++) {
		if (proxy_worker(i)->clients < chosen->clients)
			chosen = proxy_worker(i);
	}
	chosen->clients++;
	proxy_state.clients++;
	*arrival = (struct arrival){.mail.run = on_arrival, .fd = fd};
	loop_post(&chosen->loop, &arrival->mail);
}

static void kept_drop(struct kept_entries *entries)
{
	for (size_t i = 0; i < entries->count; i++) {
		pool_drop(entries->items[i].pool);
		database_drop(entries->items[i].database);
	}
	for (size_t i = 0; i < buf_len(&entries->hosts) / sizeof(struct host *); i++)
		host_drop(((struct host **)(void *)buf_bytes(&entries->hosts))[i]);
	buf_free(&entries->hosts);
	free(entries->items);
	*entries = (struct kept_entries){0};
}

static bool keep(struct kept_entries *entries, const char *name, const char *user_name)
{
	struct kept_entry *item = &entries->items[entries->count++];
	struct user *user = user_name ? user_get(user_name) : NULL;

	item->database = database_get(name, false);
	item->pool = item->database && user ? pool_get(item->database, user) : NULL;
	user_drop(user);
	return item->database && (item->pool || !user_name);
}

static bool keep_hosts(struct kept_entries *entries, const struct config_database *entry)
{
	for (size_t i = 0; i < entry->host_count; i++) {
		struct host *host = host_get(&entry->hosts[i]);

		buf_add(&entries->hosts, &host, sizeof(struct host *));
		if (!host || entries->hosts.failed) {
			host_drop(host);
			return false;
		}
	}
	return true;
}

static bool keep_configured(struct kept_entries *entries, const struct config *config, struct error *error)
{
	*entries = (struct kept_entries){.items = calloc(HASH_COUNT(config->databases) + 1, sizeof *entries->items)};

	bool ok = entries->items && keep(entries, CONSOLE_DATABASE, CONSOLE_DATABASE);
	for (const struct config_database *entry = config->databases; entry && ok; entry = entry->hh.next) {
		struct pool_settings settings;

		config_resolve(config, entry->name, entry->user, &settings);
		ok = keep_hosts(entries, entry);
		if (ok && !config_database_is_fallback(entry))
			ok = keep(entries, entry->name, settings.min_pool_size ? entry->user : NULL);
	}
	if (!ok)
		kept_drop(entries);
	return ok || error_set(error, "out of memory");
}

static void take_snapshots(struct worker *worker, void *arg)
{
	(void)arg;
	worker_take_config(worker);
	shapes_set_capacity((size_t)worker->config->settings.max_tracked_queries);
	for (size_t i = 0; worker->index == 0 && i < kept.count; i++) {
		if (kept.items[i].pool)
			shard_get(kept.items[i].pool);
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
	const struct config_database *after = config_find_database(proxy_config(), database->name);

	catalog_outdate(database);
	if (before && !after)
		log_warning("dropping database '%s' as it does not exist anymore or inactive auto-database",
		            database->name);
	database->automatic = after && config_database_is_fallback(after);
	if (change->tls_changed || !before || !after || !config_same_destination(before, after))
		database->generation++;
}

bool proxy_configure(const struct config *config, struct error *error)
{
	struct tls_contexts *tls = tls_contexts_new(&config->settings, error);
	struct kept_entries entries, old = kept;

	if (!tls || !keep_configured(&entries, config, error)) {
		tls_contexts_drop(tls);
		return false;
	}

	struct change change = {config_hold(proxy_config()), !tls_contexts_same_for_servers(proxy_tls(), tls)};
	workers_set_config(config, tls);
	kept = entries;
	dial_configure(config);
	workers_run(take_snapshots, NULL);
	/* Only now, or a worker could open a server of the new generation to the old destination. */
	registry_each_database(note_change, &change);
	proxy_review();
	kept_drop(&old);
	config_drop(change.before);
	registry_sweep(config, false);
	return true;
}

static void on_sweep(evutil_socket_t fd, short what, void *arg)
{
	(void)fd, (void)what, (void)arg;
	rules_sweep();
	buf_trim();
	registry_sweep(proxy_config(), false);
}

static void start_features(struct worker *worker, void *arg)
{
	(void)worker;
	analyser_worker_start();
	*(bool *)arg &= shapes_start(shape_freeing) && tally_worker_start();
}

bool proxy_start(struct loop *control, const struct config *config, struct error *error)
{
	bool started = true;

	proxy_state.started = clock_read(CLOCK_REALTIME);
	link_events = &relay_link_events;
	workers_set_config(config, tls_contexts_new(&config->settings, error));
	if (!proxy_tls() || !dial_init(control, config, error) || !analyser_start(error) ||
	    !tally_init(config, error) || !workers_start(control, &relay_pool_events, error) ||
	    !keep_configured(&kept, config, error))
		return false;
	workers_run(start_features, &started);
	if (!started)
		return error_set(error, "out of memory");
	workers_run(take_snapshots, NULL);
	sweeper = event_new(control->base, -1, EV_PERSIST, on_sweep, NULL);
	return (sweeper && event_add(sweeper, &(struct timeval){.tv_usec = 2 * WORKER_TICK}) == 0) ||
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
		loop_settle(proxy_control_loop());
	}
}

static void stop_asking(struct worker *worker, void *arg)
{
	(void)worker, (void)arg;
	tally_worker_close();
	analyser_worker_close();
}

void proxy_stop(void)
{
	event_free(sweeper);
	close_everything();
	jobs_stop();
	close_everything();
	tally_close();
	workers_run(stop_asking, NULL);
	analyser_stop();
	/* The last answers have been posted by now, so this ends the waits that they leave. */
	workers_run(stop_asking, NULL);
	kept_drop(&kept);
	registry_sweep(proxy_config(), true);
	workers_stop();
	rules_stop();
	catalog_stop();
	tally_free();
	dial_shutdown();
	workers_free();
}
