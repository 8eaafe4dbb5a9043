/* What an old process sends from its offer on. Each record is a type, a length of two bytes and a body, and comes with
 * two sockets. Whatever they hold, every connection must be freed, and every limit given back, once it has all gone. */
#include "admin/admin.h"
#include "base/log.h"
#include "handover/predecessors.h"
#include "handover/state.h"
#include "relay/proxy.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RECORDS_MAX = 12, SETTLE_TRIES = 100000 };

static struct loop control;

static const void *read_file(const char *path, size_t *size)
{
	static const char ini[] = "[pgbouncer]\nworkers=1\nauth_type=any\npool_mode=transaction\nserver_login_retry=0\n"
				  "[databases]\ndb = host=@nowhere user=app\n[rules]\nr = user=app max_active=1\n";

	(void)path;
	*size = sizeof ini - 1;
	return ini;
}

static bool refuse_settings(const struct config_change *changes, size_t count, struct error *error)
{
	return error_set(error, "%s=%s", changes[count - 1].name, changes[count - 1].value);
}

static void start(void)
{
	static const struct admin_hooks hooks = {.set = refuse_settings};
	struct error error = {0};

	log_configure(&(struct log_options){.quiet = true}, &error);
	this_loop = &control;

	const struct config *config =
		config_load(&(struct config_source){.path = "ini", .read_file = read_file}, NULL, &error);
	if (!config || !loop_init(&control, &error) || !proxy_start(&control, config, &error) ||
	    !admin_start(control.base, &hooks, &error)) {
		fprintf(stderr, "could not start: %s\n", error.text);
		abort();
	}
	config_drop(config);
	/* A console client's input would run commands, which are not what is tried here. */
	proxy_state.handover = HANDOVER_FROZEN;
}

/* Returns one end of a connection, and keeps the other in `far_ends`. */
static int connection(struct buf *far_ends)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair))
		abort();
	buf_add(far_ends, &pair[1], sizeof(int));
	return pair[0];
}

static void refuse_waiters(struct worker *worker, void *arg)
{
	(void)arg;
	list_each(link, &worker->shards)
		shard_refuse(container_of(link, struct shard, link), 0, INT64_MAX, SQLSTATE_POOLER, "no server");
}

static void expect_no_use(struct database *database, void *arg)
{
	(void)arg;
	if (database->clients || database->quota.used)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader in = {data, size, false};
	struct buf far_ends = {0};
	struct list records;

	if (!this_loop)
		start();
	list_init(&records);
	for (int i = 0; i < RECORDS_MAX && in.left; i++) {
		struct record *record = record_new(read_u8(&in));
		size_t claimed = read_u16(&in), len = in.failed ? 0 : claimed < in.left ? claimed : in.left;

		buf_add(&record->body, read_bytes(&in, len), len);
		record->fds[0] = connection(&far_ends);
		record->fds[1] = connection(&far_ends);
		if (record->type == RECORD_SETTINGS)
			state_take_settings(record, &(struct error){0});
		list_append(&records, &record->link);
	}
	predecessor_take(predecessor_new(connection(&far_ends), 1), &records);
	predecessors_close(false);
	for (size_t i = 0; i < buf_len(&far_ends) / sizeof(int); i++)
		close(((int *)(void *)buf_bytes(&far_ends))[i]);
	buf_free(&far_ends);
	for (int tries = 0; !tries || proxy_state.clients || proxy_state.servers; tries++) {
		if (tries == SETTLE_TRIES)
			abort();
		workers_run(refuse_waiters, NULL);
		loop_settle(&control);
	}
	registry_each_database(expect_no_use, NULL);
	registry_sweep(proxy_config(), false);
	return 0;
}
