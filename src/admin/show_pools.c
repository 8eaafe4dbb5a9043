/* The reports that count connections. */
#include "admin/census.h"
#include "admin/view.h"
#include "cancel/cancel.h"
#include "net/dns.h"
#include "pool/worker.h"
#include "relay/proxy.h"
#include "session/session.h"

/* The pool needs no hold, since only the control thread frees one. */
struct pool_count {
	struct pool *pool;
	int active, waiting;
	struct cancel_counts cancels;
	int servers[STANDING_COUNT];
	usec_t longest_wait;
};

static void list_pools(struct database *database, void *counts)
{
	list_each(node, &database->pools) {
		struct pool_count count = {.pool = container_of(node, struct pool, in_database)};

		buf_add(counts, &count, sizeof count);
	}
}

#define each_count(count, counts) \
	for (struct pool_count * (count) = (void *)buf_bytes(counts); \
	     (count) && (uint8_t *)(count) < buf_bytes(counts) + buf_len(counts); (count)++)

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
		count->servers[server_standing(container_of(node, struct server, pooled.node))]++;
	count->cancels.active_requests += shard->cancel.active_requests;
	count->cancels.waiting_requests += shard->cancel.waiting_requests;
	count->cancels.forwarding += shard->cancel.forwarding;
}

static void count_shards(struct worker *worker, void *counts)
{
	usec_t now = clock_now();

	each_count(count, counts)
		count_shard(count, &count->pool->shards[worker->index], now);
}

static void add_pool(struct report *report, const struct pool_count *count)
{
	const struct database *database = count->pool->database;
	const struct config_database *entry = config_find_database(proxy_config(), database->name);
	struct pool_settings settings;

	config_resolve(proxy_config(), database->name, count->pool->user->name, &settings);
	report_text(report, database->name);
	report_text(report, count->pool->user->name);
	REPORT_NUMBERS(report, count->active, count->waiting, count->cancels.active_requests,
	               count->cancels.waiting_requests, count->servers[STANDING_ACTIVE], count->cancels.forwarding,
	               count->servers[STANDING_BEING_CANCELED], count->servers[STANDING_IDLE],
	               count->servers[STANDING_USED], count->servers[STANDING_TESTED], count->servers[STANDING_LOGIN],
	               count->longest_wait / USEC_PER_SEC, count->longest_wait % USEC_PER_SEC);
	report_text(report, pool_mode_name(database->is_console ? POOL_STATEMENT : settings.pool_mode));
	report_text(report, entry && entry->host_count > 1 ? load_balance_name(entry->load_balance_hosts) : NULL);
}

void show_pools(struct showing *showing)
{
	struct report *report = &showing->report;
	struct buf counts = {0};

	report_columns(report, COLUMN_TEXT, "database user");
	report_columns(report, COLUMN_INT4,
	               "cl_active cl_waiting cl_active_cancel_req cl_waiting_cancel_req sv_active sv_active_cancel "
	               "sv_being_canceled sv_idle sv_used sv_tested sv_login maxwait maxwait_us");
	report_columns(report, COLUMN_TEXT, "pool_mode load_balance_hosts");
	registry_each_database(list_pools, &counts);
	workers_run(count_shards, &counts);
	each_count(count, &counts)
		add_pool(report, count);
	report->cells.failed |= counts.failed;
	buf_free(&counts);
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
	int64_t databases, users, pools, clients, logins, servers, buffers, buffer_bytes;
};

static void count_database(struct database *database, void *arg)
{
	struct inventory *inventory = arg;

	inventory->databases += database->is_console || config_find_database(proxy_config(), database->name);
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

	inventory->servers += server_standing(server) != STANDING_GONE;
	count_buffers(inventory, &server->conn);
}

static struct inventory take_inventory(void)
{
	struct inventory inventory = {0};

	registry_each_database(count_database, &inventory);
	registry_each_user(count_user, &inventory);
	census_clients(count_client, &inventory);
	census_servers(count_server, &inventory);
	return inventory;
}

static int64_t rows_of(void (*show)(struct showing *showing))
{
	struct showing showing = {0};

	show(&showing);

	size_t rows = report_rows(&showing.report);
	report_free(&showing.report);
	return (int64_t)rows;
}

void show_lists(struct showing *showing)
{
	struct inventory inventory = take_inventory();
	struct dns_counts dns = dns_count();
	const struct {
		const char *name;
		int64_t items;
	} lists[] = {
		{"databases", inventory.databases},
		{"users", rows_of(show_users)},
		{"peers", HASH_COUNT(proxy_config()->peers)},
		{"pools", inventory.pools},
		{"peer_pools", rows_of(show_peer_pools)},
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
	struct inventory inventory = take_inventory();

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
