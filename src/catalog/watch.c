/* Decides when a snapshot is checked, and keeps the requests that ran under one that was in doubt. */
#include "base/hot.h"
#include "catalog/state.h"

enum { DOUBTS_SIZE_MAX = 256 * 1024 };

struct doubt {
	struct shape *shape; /* held */
	size_t len;
};

bool catalog_database_init(struct database *database)
{
	database->catalog = calloc(1, sizeof *database->catalog);
	if (!database->catalog)
		return false;
	database->catalog->version = catalog_version(NULL);
	pthread_mutex_init(&database->catalog->lock, NULL);
	return true;
}

void catalog_database_free(struct database *database)
{
	if (!database->catalog)
		return;
	catalog_drop(database->catalog->snapshot);
	pthread_mutex_destroy(&database->catalog->lock);
	free(database->catalog);
}

bool catalog_server_init(struct server *server)
{
	server->catalog = calloc(1, sizeof *server->catalog);
	return server->catalog;
}

uint32_t catalog_surprises(const struct database *database)
{
	return atomic_load_explicit(&database->catalog->surprises, memory_order_relaxed);
}

bool catalog_reads_sequences(const struct database *database)
{
	return atomic_load_explicit(&database->catalog->reads_sequences, memory_order_relaxed);
}

void catalog_outdate(struct database *database)
{
	database->catalog->outdated_at = clock_now();
}

/* Reads the doubt at *offset into a request, and moves on. False after the last. */
static bool next_doubt(const struct buf *doubts, size_t *offset, struct request *request)
{
	struct doubt doubt;

	if (*offset == buf_len(doubts))
		return false;
	memcpy(&doubt, buf_bytes(doubts) + *offset, sizeof doubt);
	*request = (struct request){.message.type = 'Q',
	                            .shape = doubt.shape,
	                            .text = (const char *)buf_bytes(doubts) + *offset + sizeof doubt,
	                            .text_len = doubt.len};
	*offset += sizeof doubt + doubt.len;
	return true;
}

static bool is_kept(const struct buf *doubts, const struct request *request)
{
	struct request kept;

	for (size_t offset = 0; next_doubt(doubts, &offset, &kept);)
		if (kept.text_len == request->text_len && memcmp(kept.text, request->text, kept.text_len) == 0)
			return true;
	return false;
}

static void keep_text(struct server_catalog *state, const struct request *request)
{
	size_t size = sizeof(struct doubt) + request->text_len;

	if (state->overflowed || is_kept(&state->doubts, request))
		return;
	state->overflowed = buf_len(&state->doubts) + size > DOUBTS_SIZE_MAX || !buf_reserve(&state->doubts, size);
	if (state->overflowed)
		return;
	buf_add(&state->doubts, &(struct doubt){shape_hold(request->shape), request->text_len}, sizeof(struct doubt));
	buf_add(&state->doubts, request->text, request->text_len);
}

static void add_doubt(struct client *client, const struct request *request)
{
	struct server_catalog *state = client->server->catalog;

	if (!state->check_since)
		state->version = client->database->catalog->version;
	state->check_since = client->query_start ? client->query_start : worker_now();
	keep_text(state, request);
}

static void forget_doubts(struct server_catalog *state)
{
	struct request kept;

	for (size_t offset = 0; next_doubt(&state->doubts, &offset, &kept);)
		shape_drop(kept.shape);
	buf_free(&state->doubts);
	*state = (struct server_catalog){0};
}

static bool lacks_a_name(const struct request *request, uint32_t reach)
{
	return reach & CATALOG_MISSING && !request->shape->misread;
}

/* Whether the snapshot is known to be no good for the request. DDL itself can reach only event triggers, so a run of
 * it does not have the catalog read after each statement. */
static bool is_unfit(const struct database_catalog *shared, const struct request *request, uint32_t reach)
{
	return !shared->checked_at || lacks_a_name(request, reach) ||
	       (reach & CATALOG_CONSULTED && shared->checked_at <= shared->outdated_at);
}

static uint32_t with_verdict(const struct client *client, const struct request *request, uint32_t reach)
{
	const struct database_catalog *shared = client->database->catalog;
	bool doubtful = reach & (CATALOG_CONSULTED | CATALOG_DDL) &&
	                (is_unfit(shared, request, reach) || worker_now() >= shared->expires_at);

	return reach | (doubtful ? CATALOG_UNVERIFIED : 0);
}

uint32_t catalog_peek(const struct client *client, const struct request *request)
{
	return with_verdict(client, request, reach_of(client, request));
}

uint32_t catalog_recall(const struct client *client, struct shape *shape)
{
	if (shape->reach.version != client->database->catalog->version ||
	    (shape->reach.flags & CATALOG_CONSULTED && worker_now() >= client->database->catalog->due_at))
		return CATALOG_UNVERIFIED;
	return with_verdict(client, &(struct request){.shape = shape}, shape->reach.flags);
}

static bool may_check(const struct client *client)
{
	return !client->server->catalog->failed && worker_now() >= client->database->catalog->unreadable_until;
}

/* Whether the caller is the one to have a snapshot checked that is due for it. */
static bool claims_check(struct database_catalog *shared)
{
	usec_t due_at = shared->due_at;

	return worker_now() >= due_at && atomic_compare_exchange_strong(&shared->due_at, &due_at, shared->expires_at);
}

static bool may_check_first(const struct client *client)
{
	return client->link == LINK_TAKEN && !client->server->exchange.count && may_check(client);
}

/* A statement can be refused only before it runs, so under `reject` even the periodic check comes first. */
static bool checks_first(const struct client *client, const struct request *request)
{
	const struct database_catalog *shared = client->database->catalog;

	if (!may_check_first(client))
		return false;
	return is_unfit(shared, request, request->reach) ||
	       (client->shard->settings.session_state == SESSION_STATE_REJECT && worker_now() >= shared->due_at);
}

static __attribute__((noinline)) bool consult_with_care(struct client *client, struct request *request)
{
	struct database_catalog *shared = client->database->catalog;
	struct server_catalog *state = client->server->catalog;
	bool fresh = client->query_start && shared->checked_at >= client->query_start;

	if (!fresh && checks_first(client, request)) {
		check_start(client);
		return false;
	}
	if ((state->defines && request->reach & CATALOG_CONSULTED) ||
	    (!fresh && (is_unfit(shared, request, request->reach) || worker_now() >= shared->expires_at)))
		request->reach |= CATALOG_UNVERIFIED;
	if (client->link == LINK_BATCHED)
		return true;

	bool uses_own = request->reach & CATALOG_CONSULTED && (state->defines || request->reach & CATALOG_DEFINES);
	if (uses_own || request->reach & CATALOG_UNVERIFIED || lacks_a_name(request, request->reach) ||
	    claims_check(shared))
		add_doubt(client, request);
	state->uses_own |= uses_own;
	if (request->reach & CATALOG_DEFINES) {
		state->defines = true;
		keep_text(state, request);
	}
	return true;
}

bool catalog_is_awaited(const struct client *client)
{
	const struct database_catalog *shared = client->database->catalog;

	return !shared->checked_at && (client->sequences || client->names.table) && catalog_is_needed(client) &&
	       worker_now() >= shared->unreadable_until;
}

bool catalog_admits_begin(struct client *client)
{
	if (!catalog_is_awaited(client) || !may_check_first(client))
		return true;
	check_start(client);
	return false;
}

/* The statements inside a transaction cannot wait for a check, so its first one does. */
static bool opens_unread(const struct client *client, const struct request *request)
{
	return (client->begin || request->shape->class.kind == SQL_KIND_BEGIN) && client->link == LINK_TAKEN &&
	       (client->shard->settings.session_state == SESSION_STATE_REJECT || catalog_is_awaited(client));
}

HOT bool catalog_consult(struct client *client, struct request *request)
{
	const struct database_catalog *shared = client->database->catalog;

	if (!catalog_is_needed(client)) {
		client->server->catalog->defines |= request->shape && request->shape->class.may_be_ddl;
		return true;
	}

	uint32_t reach = request->reach = reach_of(client, request);
	if (request->message.type == 'E' || !request->shape)
		return true;
	if (!(reach & (CATALOG_CONSULTED | CATALOG_DDL | CATALOG_DEFINES)))
		return !opens_unread(client, request) || consult_with_care(client, request);
	if (worker_now() < shared->due_at && !(reach & (CATALOG_MISSING | CATALOG_DEFINES)) &&
	    shared->checked_at > shared->outdated_at && !client->server->catalog->defines)
		return true;
	return consult_with_care(client, request);
}

static void review_doubts(struct client *client, void (*review)(struct client *client, struct request *request))
{
	const struct server_catalog *state = client->server->catalog;
	bool changed = state->version != client->database->catalog->version;
	struct request request;

	for (size_t offset = 0; next_doubt(&state->doubts, &offset, &request);) {
		request.reach = reach_of(client, &request);
		/* Such a name is a keyword, a temporary table or the like, if the statement runs all the same. */
		if (request.reach & CATALOG_MISSING && !state->erred && !state->defines)
			request.shape->misread = true;
		if (changed)
			review(client, &request);
	}
}

/* What a transaction has defined and used may be in no snapshot: it may have been dropped, replaced or rolled back. */
static void review_definitions(struct client *client, void (*review)(struct client *client, struct request *request))
{
	struct request request;

	for (size_t offset = 0; next_doubt(&client->server->catalog->doubts, &offset, &request);) {
		request.reach = reach_of(client, &request) | REACH_SHORT_LIVED | SQL_EFFECT_SETTING;
		if (request.reach & CATALOG_DEFINES)
			review(client, &request);
	}
}

static __attribute__((noinline)) bool settle(struct client *client,
                                             void (*review)(struct client *client, struct request *request))
{
	struct database_catalog *shared = client->database->catalog;
	struct server_catalog *state = client->server->catalog;

	if (state->defines && !state->committed) {
		catalog_outdate(client->database);
		state->committed = true;
		state->check_since = state->check_since ? shared->outdated_at : 0;
	}

	bool checked = shared->checked_at >= state->check_since;
	if (!checked && may_check(client)) {
		check_start(client);
		return true;
	}
	if (state->check_since &&
	    (!checked || (state->overflowed && (state->uses_own || state->version != shared->version))))
		review(client, &(struct request){.message.type = 'Q', .reach = REACH_ANYTHING});
	if (state->check_since && checked)
		review_doubts(client, review);
	if (state->uses_own)
		review_definitions(client, review);
	if (client->server)
		forget_doubts(state);
	return !client->server;
}

bool catalog_settle(struct client *client, void (*review)(struct client *client, struct request *request))
{
	const struct server_catalog *state = client->server->catalog;

	return (state->check_since || state->defines || state->failed) && settle(client, review);
}

bool catalog_has_doubts(const struct server *server)
{
	return server->catalog->check_since;
}

void catalog_note_error(struct server *server)
{
	server->catalog->erred = catalog_has_doubts(server);
}

void catalog_abandon(struct server *server)
{
	if (server->catalog->defines)
		catalog_outdate(server->shard->pool->database);
	forget_doubts(server->catalog);
}

void catalog_server_free(struct server *server)
{
	if (server->catalog)
		catalog_abandon(server);
	free(server->catalog);
}
