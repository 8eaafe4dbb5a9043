/* The reports that count connections. */
#include "admin/connections.h"
#include "admin/view.h"
#include "cancel/cancel.h"
#include "net/dns.h"
#include "pool/workers.h"
#include "session/session.h"

/* Holding the pool would keep it from ever being freed under frequent scrapes, so it is known by its id. */
struct pool_count {
	uint64_t id;
	size_t names; /* where those of its database and its user start in the listing's */
	int active, waiting;
	struct cancel_counts cancels;
	int servers[SHOWN_COUNT];
	usec_t longest_wait;
};

struct pool_listing {
	struct buf counts; /* struct pool_count, by id */
	struct buf names;
};

static void list_pools(struct database *database, void *arg)
{
	struct pool_listing *listing = arg;

	list_each(node, &database->pools) {
		const struct pool *pool = container_of(node, struct pool, in_database);
		struct pool_count count = {.id = pool->id, .names = buf_len(&listing->names)};

		buf_add(&listing->counts, &count, sizeof count);
		buf_add(&listing->names, database->name, strlen(database->name) + 1);
		buf_add(&listing->names, pool->user->name, strlen(pool->user->name) + 1);
	}
}

static int by_id(const void *left, const void *right)
{
	uint64_t a = ((const struct pool_count *)left)->id;
	uint64_t b = ((const struct pool_count *)right)->id;

	return (a > b) - (a < b);
}

static void count_shard(struct pool_count *count, const struct shard *shard, usec_t now)
{
	list_each(node, &shard->clients) {
		const struct client *client = container_of(node, struct client, node);

		if (client->link != LINK_QUEUED) {
			count->active++;
			continue;
		}
		count->waiting++;
		if (now - client->waiter.since > count->longest_wait)
			count->longest_wait = now - client->waiter.since;
	}
	list_each(node, &shard->servers)
		count->servers[server_shown_state(container_of(node, struct server, pooled.node))]++;
	count->cancels.active_requests += shard->cancel.active_requests;
	count->cancels.waiting_requests += shard->cancel.waiting_requests;
	count->cancels.forwarding += shard->cancel.forwarding;
}

static void count_shards(struct worker *worker, void *counts)
{
	usec_t now = clock_now();

	list_each(node, &worker->shards) {
		const struct shard *shard = container_of(node, struct shard, link);
		struct pool_count *count = bsearch(&(struct pool_count){.id = shard->pool->id}, buf_bytes(counts),
		                                   buf_len(counts) / sizeof *count, sizeof *count, by_id);

		if (count)
			count_shard(count, shard, now);
	}
}

static void add_pool(struct showing *showing, const struct pool_count *count, const char *database)
{
	const struct config_database *entry = config_find_database(showing->config, database);
	const char *user = database + strlen(database) + 1;
	bool is_console = strcmp(database, CONSOLE_DATABASE) == 0;
	struct report *report = &showing->report;
	struct pool_settings settings;

	config_resolve(showing->config, database, user, &settings);
	report_text(report, database);
	report_text(report, user);
	REPORT_NUMBERS(report, count->active, count->waiting, count->cancels.active_requests,
	               count->cancels.waiting_requests, count->servers[SHOWN_ACTIVE], count->cancels.forwarding,
	               count->servers[SHOWN_BEING_CANCELED], count->servers[SHOWN_IDLE], count->servers[SHOWN_USED],
	               count->servers[SHOWN_TESTED], count->servers[SHOWN_LOGIN], count->longest_wait / USEC_PER_SEC,
	               count->longest_wait % USEC_PER_SEC);
	report_text(report, pool_mode_name(is_console ? POOL_STATEMENT : settings.pool_mode));
	report_text(report, entry && entry->host_count > 1 ? load_balance_name(entry->load_balance_hosts) : NULL);
}

void show_pools(struct showing *showing)
{
	struct report *report = &showing->report;
	struct pool_listing listing = {0};

	report_columns(report, COLUMN_TEXT, "database user");
	report_columns(report, COLUMN_INT4,
	               "cl_active cl_waiting cl_active_cancel_req cl_waiting_cancel_req sv_active sv_active_cancel "
	               "sv_being_canceled sv_idle sv_used sv_tested sv_login maxwait maxwait_us");
	report_columns(report, COLUMN_TEXT, "pool_mode load_balance_hosts");
	registry_each_database(list_pools, &listing);
	report->cells.failed |= listing.counts.failed || listing.names.failed;

	struct pool_count *counts = (void *)buf_bytes(&listing.counts);
	size_t pools = report_failed(report) ? 0 : buf_len(&listing.counts) / sizeof *counts;
	if (pools) {
		qsort(counts, pools, sizeof *counts, by_id);
		workers_run(count_shards, &listing.counts);
	}
	for (size_t i = 0; i < pools; i++)
		add_pool(showing, &counts[i], (const char *)buf_bytes(&listing.names) + counts[i].names);
	buf_free(&listing.counts);
	buf_free(&listing.names);
	report_sort(report, 1, false);
	report_sort(report, 0, false);
}

static void add_peer_pool(void *report, const struct peer_counts *peer)
{
	REPORT_NUMBERS(report, peer->id, peer->active_requests, peer->waiting_requests, peer->forwarding,
	               peer->connecting);
}

void show_peer_pools(struct showing *showing)
{
	report_columns(&showing->report, COLUMN_INT4,
	               "peer_id cl_active_cancel_req cl_waiting_cancel_req sv_active_cancel sv_login");
	cancel_each_peer_pool(add_peer_pool, &showing->report);
}

struct inventory {
	const struct config *config;
	int64_t databases, users, pools, clients, logins, servers, buffers, buffer_bytes;
};

static void count_database(struct database *database, void *arg)
{
	struct inventory *inventory = arg;

	inventory->databases += database->is_console || config_find_database(inventory->config, database->name);
	list_each(node, &database->pools)
		inventory->pools++;
}

static void count_user(struct user *user, void *arg)
{
	(void)user;
	((struct inventory *)arg)->users++;
}

static void count_buffers(struct inventory *inventory, const struct conn *conn)
{
	uint32_t input = conn->borrowed ? 0 : conn->in.cap;

	inventory->buffers += (input > 0) + (conn->out.cap > 0);
	inventory->buffer_bytes += (int64_t)input + conn->out.cap;
}

static void count_client(struct client *client, void *arg)
{
	struct inventory *inventory = arg;

	inventory->clients++;
	inventory->logins += !client->shard;
	count_buffers(inventory, &client->conn);
}

static void count_server(struct server *server, void *arg)
{
	struct inventory *inventory = arg;

	inventory->servers += server_shown_state(server) != SHOWN_GONE;
	count_buffers(inventory, &server->conn);
}

static struct inventory take_inventory(const struct config *config)
{
	struct inventory inventory = {.config = config};

	registry_each_database(count_database, &inventory);
	registry_each_user(count_user, &inventory);
	visit_clients(count_client, &inventory);
	visit_servers(count_server, &inventory);
	return inventory;
}

static int64_t rows_of(void (*show)(struct showing *showing), const struct config *config)
{
	struct showing showing = {.config = config};

	show(&showing);

	size_t rows = report_rows(&showing.report);
	report_free(&showing.report);
	return (int64_t)rows;
}

void show_lists(struct showing *showing)
{
	struct inventory inventory = take_inventory(showing->config);
	struct dns_counts dns = dns_count();
	const struct {
		const char *name;
		int64_t items;
	} lists[] = {
		{"databases", inventory.databases},
		{"users", rows_of(show_users, showing->config)},
		{"peers", HASH_COUNT(showing->config->peers)},
		{"pools", inventory.pools},
		{"peer_pools", rows_of(show_peer_pools, showing->config)},
		{"free_clients", 0}, /* there are no free lists */
		{"used_clients", inventory.clients},
		{"login_clients", inventory.logins},
		{"free_servers", 0},
		{"used_servers", inventory.servers},
		{"dns_names", dns.names},
		{"dns_zones", dns.zones},
		{"dns_queries", dns.queries},
		{"dns_pending", dns.pending},
	};

	report_columns(&showing->report, COLUMN_TEXT, "list");
	report_columns(&showing->report, COLUMN_INT4, "items");
	for (size_t i = 0; i < lengthof(lists); i++) {
		report_text(&showing->report, lists[i].name);
		report_number(&showing->report, lists[i].items);
	}
}

static void add_memory(struct report *report, const char *name, size_t size, int64_t used)
{
	report_text(report, name);
	REPORT_NUMBERS(report, size, used, 0, (int64_t)size * used);
}

void show_mem(struct showing *showing)
{
	struct report *report = &showing->report;
	struct inventory inventory = take_inventory(showing->config);

	report_columns(report, COLUMN_TEXT, "name");
	report_columns(report, COLUMN_INT4, "size used free memtotal");
	add_memory(report, "user_cache", sizeof(struct user), inventory.users);
	add_memory(report, "db_cache", sizeof(struct database), inventory.databases);
	add_memory(report, "pool_cache", sizeof(struct pool) + proxy_worker_count() * sizeof(struct shard),
	           inventory.pools);
	add_memory(report, "server_cache", sizeof(struct server), inventory.servers);
	add_memory(report, "client_cache", sizeof(struct client), inventory.clients);
	add_memory(report, "iobuf_cache", inventory.buffers ? (size_t)(inventory.buffer_bytes / inventory.buffers) : 0,
	           inventory.buffers);
}

static void add_worker(struct worker *worker, void *report)
{
	int servers = 0;

	list_each(node, &worker->shards)
		servers += container_of(node, struct shard, link)->server_count;
	REPORT_NUMBERS(report, worker->index, worker->clients, servers, counter_get(&worker->queries),
	               clock_read(CLOCK_THREAD_CPUTIME_ID), counter_get(&worker->checkouts),
	               counter_get(&worker->moves), counter_get(&worker->batches),
	               counter_get(&worker->batched_queries));
}

void show_workers(struct showing *showing)
{
	report_columns(&showing->report, COLUMN_INT4, "worker clients servers");
	report_columns(&showing->report, COLUMN_INT8, "queries cpu_time checkouts moves batches batched_queries");
	workers_run(add_worker, &showing->report);
}

void show_session_totals(struct showing *showing)
{
#define AS_COLUMN(name, help) #name " "
	report_columns(&showing->report, COLUMN_INT8, SESSION_COUNTERS(AS_COLUMN));
#define ADD_CELL(name, help) REPORT_NUMBERS(&showing->report, counter_get(&session_counters.name));
	SESSION_COUNTERS(ADD_CELL)
}

void show_batches(struct showing *showing)
{
	uint64_t queries = 0;
	uint64_t batches = 0;
	uint64_t batched = 0;

	for (unsigned i = 0; i < proxy_worker_count(); i++) {
		queries += counter_get(&proxy_worker(i)->queries);
		batches += counter_get(&proxy_worker(i)->batches);
		batched += counter_get(&proxy_worker(i)->batched_queries);
	}
	report_columns(&showing->report, COLUMN_INT8, "queries batches batched_queries");
	report_columns(&showing->report, COLUMN_NUMERIC, "batched_percent mean_batch_size");
	REPORT_NUMBERS(&showing->report, queries, batches, batched);
	report_printf(&showing->report, "%.1f", queries ? 100.0 * (double)batched / (double)queries : 0);
	report_printf(&showing->report, "%.1f", batches ? (double)batched / (double)batches : 0);
}
