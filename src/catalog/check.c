/* One check of a snapshot: asks the server for a stamp of its objects and, if that has changed, for the objects. A job
 * thread makes the new snapshot from them. */
#include "catalog/state.h"
#include "link/send.h"
#include "net/jobs.h"
#include "query/catalog_build.h"

#include <stdio.h>

/* Checks take at most this share of one backend's time. */
enum { COST_SHARE = 200 };
#define INTERVAL_MIN USEC_PER_SEC
#define INTERVAL_MAX (30 * USEC_PER_SEC)
#define UNREADABLE_REST (60 * USEC_PER_SEC)
/* How often a client looks whether another's reading of the catalog has ended. */
#define LOADING_POLL (2 * USEC_PER_MSEC)

enum { BUILTIN_VERSIONS = 8, FACT_COLUMNS = 4 };

/* Snapshots of the built-in objects, which all databases of one version of PostgreSQL share. */
static struct {
	long version;
	struct catalog *catalog;
} builtins[BUILTIN_VERSIONS];
static pthread_mutex_t builtins_lock = PTHREAD_MUTEX_INITIALIZER;

struct check {
	struct errand errand;
	struct job job;
	struct timer poll;
	struct client *client; /* held */
	struct database_catalog *shared;
	usec_t sent, cost;
	long version;
	bool loads, converts;
	char stamp[STAMP_SIZE];
	uint64_t functions;
	struct catalog *builtin, *made; /* held */
	struct buf rows[2];             /* of built-in objects and of the rest: FACT_COLUMNS strings each */
	bool has_builtin;               /* or at least all the rows for it */
};

static struct catalog *find_builtin(long version)
{
	pthread_mutex_lock(&builtins_lock);

	size_t place = (size_t)(version / 10000) % BUILTIN_VERSIONS;
	struct catalog *catalog =
		builtins[place].version == version / 10000 ? catalog_hold(builtins[place].catalog) : NULL;
	pthread_mutex_unlock(&builtins_lock);
	return catalog;
}

static void keep_builtin(long version, struct catalog *catalog)
{
	pthread_mutex_lock(&builtins_lock);

	size_t place = (size_t)(version / 10000) % BUILTIN_VERSIONS;
	catalog_drop(builtins[place].catalog);
	builtins[place].version = version / 10000;
	builtins[place].catalog = catalog_hold(catalog);
	pthread_mutex_unlock(&builtins_lock);
}

void catalog_stop(void)
{
	for (size_t i = 0; i < BUILTIN_VERSIONS; i++) {
		catalog_drop(builtins[i].catalog);
		builtins[i].catalog = NULL;
	}
}

static void end(struct check *check, bool failed)
{
	struct client *client = check->client;

	if (check->loads)
		check->shared->loading = false;
	/* The server's turn comes first, so that it is released before the client's next transaction is looked at. */
	if (client->server) {
		client->server->catalog->failed = failed;
		conn_schedule(&client->server->conn);
	}
	client_resume(client, WAIT_CATALOG);
	client_drop(client);
	catalog_drop(check->builtin);
	catalog_drop(check->made);
	buf_free(&check->rows[0]);
	buf_free(&check->rows[1]);
	free(check);
}

static void note_checked_locked(const struct check *check)
{
	struct database_catalog *shared = check->shared;
	usec_t interval = check->cost * COST_SHARE;

	if (check->sent <= shared->checked_at)
		return;
	interval = interval < INTERVAL_MIN ? INTERVAL_MIN : interval > INTERVAL_MAX ? INTERVAL_MAX : interval;
	shared->checked_at = check->sent;
	shared->due_at = check->sent + interval;
	shared->expires_at = check->sent + interval + interval / 2;
}

static struct catalog *build(struct buf *rows, struct catalog *base)
{
	struct catalog_builder builder = {0};
	const char *at = buf_string(rows);

	if (!at)
		return NULL;
	for (const char *end = at + buf_len(rows); at < end;) {
		const char *columns[FACT_COLUMNS];

		for (size_t i = 0; i < FACT_COLUMNS; at += strlen(at) + 1)
			columns[i++] = at;
		catalog_add(&builder, (struct catalog_row){*columns[0], *columns[1], columns[2], columns[3]});
	}
	return catalog_build(&builder, base);
}

/* Job thread. */
static void build_snapshot(struct job *job)
{
	struct check *check = container_of(job, struct check, job);

	if (!check->builtin && (check->builtin = build(&check->rows[0], NULL)))
		keep_builtin(check->version, check->builtin);
	if (check->builtin)
		check->made = build(&check->rows[1], check->builtin);
}

static void publish(struct job *job)
{
	struct check *check = container_of(job, struct check, job);
	struct database_catalog *shared = check->shared;
	struct catalog *made = check->made;

	if (made) {
		pthread_mutex_lock(&shared->lock);
		if (shared->snapshot && catalog_effects_digest(shared->snapshot) != catalog_effects_digest(made))
			shared->surprises++;
		check->made = shared->snapshot;
		shared->snapshot = made;
		shared->version = catalog_version(made);
		shared->reads_sequences = catalog_reach_all(made, NULL) & SQL_EFFECT_CURRVAL;
		memcpy(shared->stamp, check->stamp, STAMP_SIZE);
		shared->functions = check->functions;
		note_checked_locked(check);
		pthread_mutex_unlock(&shared->lock);
	}
	end(check, !made);
}

/* A name may have a schema, which is ignored, and matches both as it is written and in lower case. */
static void add_session_functions(struct buf *rows, const char *list)
{
	size_t len;

	for (const char *name; (name = name_list_next(&list, &len));) {
		const char *dot = memrchr(name, '.', len), *end = name + len;

		for (int folded = 0; folded < 2; folded++) {
			buf_printf(rows, "%c%c%c%c", CATALOG_FUNCTION, 0, CATALOG_FACT_TRAITS, 0);
			for (const char *at = dot ? dot + 1 : name; at < end; at++)
				buf_add(rows, &(char){folded ? sql_fold(*at) : *at}, *at != '"');
			buf_add(rows, "\0o", sizeof "\0o");
		}
	}
}

static void note_error(struct check *check, struct server *server, struct reader error)
{
	const char *sqlstate = error_field(error, 'C'), *text = error_field(error, 'M');

	/* Timeouts, cancels and conflicts pass. */
	if (strncmp(sqlstate, "57", 2) == 0 || strncmp(sqlstate, "55", 2) == 0 || strncmp(sqlstate, "40", 2) == 0)
		return;
	check->shared->unreadable_until = worker_now() + UNREADABLE_REST;
	server_log(server, LEVEL_WARNING,
	           "could not read the catalog, so any statement is taken to change its session, which is slow: %s",
	           text ? text : "");
}

static void on_fact(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	struct check *check = container_of(errand, struct check, errand);
	struct reader row = message_body(message);
	struct buf *rows = &check->rows[check->has_builtin];

	(void)owed;
	if (message->type == 'E')
		note_error(check, server, row);
	if (message->type == 'C' && buf_len(rows))
		check->has_builtin = true;
	if (message->type != 'D' || read_u16(&row) != FACT_COLUMNS)
		return;
	for (size_t i = 0; i < FACT_COLUMNS; i++) {
		struct reader column = read_column(&row);

		buf_add(rows, column.pos, column.pos ? strnlen((const char *)column.pos, column.left) : 0);
		buf_add(rows, "", 1);
	}
}

static void on_facts_read(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct check *check = container_of(errand, struct check, errand);

	(void)server;
	check->job = (struct job){.work = build_snapshot, .done = publish};
	if (owed->flags & (OWED_FAILED | OWED_SKIPPED) || !job_submit(JOB_SCAN, &check->job))
		end(check, true);
}

static void ask(struct check *check, struct server *server, struct buf *sql)
{
	if (buf_string(sql))
		send_query(server, buf_string(sql), &check->errand);
	else
		end(check, true);
	buf_free(sql);
}

static void load(struct check *check, struct server *server)
{
	struct buf sql = {0};

	check->errand = (struct errand){on_fact, on_facts_read, ERRAND_RESTORE};
	check->builtin = find_builtin(check->version);
	check->has_builtin = check->builtin;
	add_session_functions(&check->rows[1], worker_settings()->session_functions);
	buf_printf(&sql, "%sSET LOCAL client_encoding=%s;%s", CHECK_PREFACE_SQL, check->converts ? "UTF8" : "SQL_ASCII",
	           check->builtin ? "" : BUILTIN_FACTS_SQL);
	put_facts_sql(&sql);
	ask(check, server, &sql);
}

static void await_loading(struct task *task)
{
	struct check *check = container_of(task, struct check, poll.task);

	if (check->shared->loading && check->client->state != CLIENT_CLOSED)
		loop_defer_until(this_loop, &check->poll, clock_now() + LOADING_POLL);
	else
		end(check, false);
}

static void read_column_text(struct reader *row, char text[STAMP_SIZE])
{
	struct reader column = read_column(row);

	(void)snprintf(text, STAMP_SIZE, "%.*s", (int)column.left, column.pos ? (const char *)column.pos : "");
}

static void on_stamp(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	struct check *check = container_of(errand, struct check, errand);
	struct reader row = message_body(message);
	char text[STAMP_SIZE];

	(void)owed;
	if (message->type == 'E')
		note_error(check, server, row);
	if (message->type != 'D')
		return;
	read_u16(&row);
	read_column_text(&row, check->stamp);
	read_column_text(&row, text);
	check->version = labs(strtol(text, NULL, 10));
	read_column_text(&row, text);
	check->converts = strcmp(text, "SQL_ASCII") != 0;
	read_column_text(&row, text);
	check->cost = (int32_t)strtol(text, NULL, 10);
}

static bool confirms(const struct check *check)
{
	struct database_catalog *shared = check->shared;

	pthread_mutex_lock(&shared->lock);

	bool same =
		shared->snapshot && strcmp(shared->stamp, check->stamp) == 0 && shared->functions == check->functions;
	if (same)
		note_checked_locked(check);
	pthread_mutex_unlock(&shared->lock);
	return same;
}

static void on_stamp_read(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct check *check = container_of(errand, struct check, errand);
	const char *functions = worker_settings()->session_functions;

	check->functions = XXH3_64bits(functions, strlen(functions));
	if (owed->flags & (OWED_FAILED | OWED_SKIPPED) || !*check->stamp)
		end(check, true);
	else if (confirms(check) || server->client != check->client)
		end(check, false);
	else if ((check->loads = !atomic_exchange(&check->shared->loading, true)))
		load(check, server);
	else
		await_loading(&check->poll.task);
}

void check_start(struct client *client)
{
	struct check *check = calloc(1, sizeof *check);
	struct buf sql = {0};

	if (!check) {
		client_fatal(client, NULL, "out of memory");
		return;
	}
	check->errand = (struct errand){on_stamp, on_stamp_read, ERRAND_RESTORE};
	check->poll.task.run = await_loading;
	list_init(&check->poll.task.link);
	check->client = client;
	check->shared = client->database->catalog;
	check->sent = clock_now();
	client_hold(client);
	client_wait(client, WAIT_CATALOG);
	buf_printf(&sql, "%s%s", CHECK_PREFACE_SQL, STAMP_SQL);
	ask(check, client->server, &sql);
}
