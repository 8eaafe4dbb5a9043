#include "sequences/sequences.h"

#include "catalog/watch.h"
#include "link/link.h"
#include "link/send.h"
#include "session/session.h"
#include "sql/sequence_reads.h"
#include "wire/build.h"

#include <inttypes.h>

#define SQLSTATE_NO_VALUE "55000"

/* What a pool's clients have been seen to read, in pool->sequences. */
enum reads { READS_NOTHING, READS_IN_TRANSACTION, READS_LATER };

/* A client keeps the values of so many sequences, and a transaction the names of as many. */
enum { SEQUENCES_MAX = 256 };

struct value {
	uint32_t sequence; /* its OID, or 0 for lastval */
	int64_t value;
	char name[SQL_NAME_SIZE];
};

struct client_sequences {
	uint64_t advances; /* how many of its requests may have advanced a sequence */
	struct buf values; /* struct value, oldest first */
};

struct server_sequences {
	uint64_t client, advances; /* the id of the last client to advance one here, or 0, and its count at that time */
	bool mixed;                /* it also has values of other clients, or old ones */
	bool unsaved;              /* that client has not been given its values */
	bool advanced;             /* by the open transaction */
	bool rescued;              /* what that had drawn was saved and then forgotten here */
	bool advanced_any;         /* `names` is not all */
	struct buf names; /* SQL_NAME_SIZE bytes for each sequence that the open transaction may have advanced */
};

static _Thread_local struct buf substitute;

static const char DISCARD_SQL[] = "DISCARD SEQUENCES;";
/* For on_value: the values that the open transaction has drawn. It keeps a lock on each of their sequences. */
static const char DRAWN_VALUES_SQL[] =
	"DO $$DECLARE s record;BEGIN FOR s IN SELECT oid,relname FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class "
	"ON oid=relation WHERE relkind='S' AND mode='RowExclusiveLock' AND pid=pg_catalog.pg_backend_pid() LOOP BEGIN "
	"RAISE INFO '% % %',s.oid,pg_catalog.currval(s.oid),"
	"pg_catalog.encode(pg_catalog.convert_to(s.relname,'UTF8'),'hex');"
	"IF pg_catalog.currval(s.oid)=pg_catalog.lastval() THEN RAISE INFO '0 %',pg_catalog.lastval();END IF;"
	"EXCEPTION WHEN OTHERS THEN NULL;END;END LOOP;END$$";

static bool is_followed(const struct client *client)
{
	return client->shard->settings.pool_mode != POOL_SESSION &&
	       client->shard->settings.session_state != SESSION_STATE_IGNORE && !client->replication;
}

static bool make_state(struct client *client)
{
	struct server *server = client->server;

	if (!client->sequences)
		client->sequences = calloc(1, sizeof *client->sequences);
	if (!server->sequences)
		server->sequences = calloc(1, sizeof *server->sequences);
	if (client->sequences && server->sequences)
		return true;
	server_output(server)->failed = true;
	return false;
}

static bool is_current(const struct client *client)
{
	const struct server_sequences *state = client->server->sequences;

	return state->client == client->id && state->advances == client->sequences->advances;
}

static void on_discarded(struct errand *errand, struct server *server, const struct owed *owed)
{
	(void)errand;
	if (owed_succeeded(owed) || !server->sequences)
		return;
	server->sequences->client = server->sequences->client ? server->sequences->client : UINT64_MAX;
	server->sequences->mixed = true;
}

/* Whether a request that is still to be answered could fail the transaction, or have the messages behind it skipped. */
static bool may_yet_fail(const struct exchange *x)
{
	for (uint32_t i = 0; i < x->count; i++) {
		const struct owed *owed = exchange_at(x, i);

		if (!owed_is(owed, ERRAND_RESTORE) && !owed_is(owed, ERRAND_PROBE) && !owed_is(owed, ERRAND_PROOF))
			return true;
	}
	return false;
}

/* Rule 1. The statement would fail in a failed transaction, and leave the values to a query that ends that. */
static enum verdict discard_foreign(struct client *client, const struct request *request, bool reads)
{
	static struct errand discarding = {.finished = on_discarded, .kind = ERRAND_RESTORE};
	struct server *server = client->server;
	struct server_sequences *state = server->sequences;

	if (!state->client || (is_current(client) && !state->mixed))
		return REQUEST_FORWARD;
	if (may_yet_fail(&server->exchange) && client_await_replies(client))
		return REQUEST_WAIT;
	if (server->exchange.status == 'E' && reads && request->shape->class.statements > 1) {
		request_refuse(client, request, SQLSTATE_NO_VALUE,
		               "currval and lastval cannot be used in the query that ends a failed transaction");
		return REQUEST_TAKEN;
	}
	if (server->exchange.status != 'E') {
		state->client = 0;
		state->mixed = state->unsaved = false;
	}
	/* Whichever way it goes, the request must not run if it fails. */
	if (server->exchange.unsynced) {
		send_hidden(server, DISCARD_SQL, sizeof DISCARD_SQL - 1, NULL);
	} else if (server->exchange.status == 'I' && session_allows_preface(client, request)) {
		send_preface(server, DISCARD_SQL, NULL);
	} else {
		send_query(server, DISCARD_SQL, &discarding);
		if (server->exchange.status == 'I' && client_await_replies(client))
			return REQUEST_WAIT;
	}
	return REQUEST_FORWARD;
}

static bool may_have_advanced(const struct server_sequences *state, const char *name)
{
	for (size_t at = 0; at < buf_len(&state->names); at += SQL_NAME_SIZE)
		if (strcmp((const char *)buf_bytes(&state->names) + at, name) == 0)
			return true;
	return state->advanced_any;
}

static void note_name(void *context, const struct sql_effect *effect)
{
	struct server_sequences *state = context;
	char name[SQL_NAME_SIZE] = "";

	if (effect->action != SQL_NEXTVAL || (effect->name && may_have_advanced(state, effect->name)))
		return;
	if (effect->name && buf_len(&state->names) < (size_t)SEQUENCES_MAX * SQL_NAME_SIZE) {
		memcpy(name, effect->name, strnlen(effect->name, sizeof name - 1));
		buf_add(&state->names, name, sizeof name);
	}
	state->advanced_any |= !*name || state->names.failed;
}

static void note_advance(struct client *client, const struct request *request)
{
	struct server_sequences *state = client->server->sequences;

	state->mixed |= state->client && !is_current(client);
	state->client = client->id;
	state->advances = ++client->sequences->advances;
	state->advanced = state->unsaved = true;
	if ((client->shard->pool->sequences < READS_LATER && !buf_len(&client->sequences->values)) ||
	    request->reach & CATALOG_UNSEEN)
		state->advanced_any = true;
	else
		catalog_visit(client, request, &(struct sql_visitor){.visit = note_name, .context = state});
}

static struct value *value_at(const struct client_sequences *own, size_t index)
{
	return index < buf_len(&own->values) / sizeof(struct value)
	               ? (struct value *)(void *)buf_bytes(&own->values) + index
	               : NULL;
}

/* A subquery gives its column the name that the call would have. */
static bool put_value(void *context, struct buf *out, const char *argument, size_t len)
{
	const struct client *client = context;
	const struct server_sequences *state = client->server->sequences;
	const struct value *value;
	bool found = false;

	for (size_t i = 0; (value = value_at(client->sequences, i)); i++) {
		if (!argument && !value->sequence && !state->advanced) {
			buf_printf(out, "(SELECT '%" PRId64 "'::pg_catalog.int8 AS lastval)", value->value);
			return true;
		}
		if (!argument || !value->sequence || may_have_advanced(state, value->name))
			continue;
		if (!found)
			buf_printf(out, "(SELECT CASE (%.*s\n)::pg_catalog.regclass::pg_catalog.oid", (int)len,
			           argument);
		buf_printf(out, " WHEN '%" PRIu32 "' THEN '%" PRId64 "'", value->sequence, value->value);
		found = true;
	}
	if (found)
		buf_printf(out, " ELSE pg_catalog.currval(%.*s\n) END AS currval)", (int)len, argument);
	return found;
}

static void read_values(struct client *client, struct request *request)
{
	buf_free(&substitute);
	if (buf_len(&client->sequences->values) &&
	    sql_replace_sequence_reads(&substitute, request->text, request->text_len, request->shape->dialect,
	                               put_value, client))
		request->substitute = buf_string(&substitute);
}

static void keep_value(struct client_sequences *own, const struct value *value)
{
	struct value *kept;

	for (size_t i = 0; (kept = value_at(own, i)); i++) {
		if (kept->sequence == value->sequence) {
			*kept = *value;
			return;
		}
	}
	if (value_at(own, SEQUENCES_MAX))
		buf_consume(&own->values, sizeof *value);
	buf_add(&own->values, value, sizeof *value);
}

/* Each value comes as a notice: the OID, the value, and the name in hexadecimal. */
static void on_value(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	char *text = message->type == 'N' ? (char *)error_field(message_body(message), 'M') : NULL;
	struct value value = {0};

	(void)errand, (void)owed;
	if (!text || !server->client || !same_text(error_field(message_body(message), 'V'), "INFO"))
		return;
	value.sequence = (uint32_t)strtoul(text, &text, 10);
	value.value = strtoll(text, &text, 10);
	text += *text == ' ';
	for (size_t i = 0; i < sizeof value.name - 1 && text[0] && text[1]; text += 2)
		value.name[i++] = (char)strtoul((char[]){text[0], text[1], 0}, NULL, 16);
	keep_value(server->client->sequences, &value);
}

/* Values that could not be brought up to date must not be given out. */
static void on_asked(struct errand *errand, struct server *server, const struct owed *owed)
{
	(void)errand;
	if (server->client && (owed->flags & OWED_FAILED || server->client->sequences->values.failed))
		buf_free(&server->client->sequences->values);
}

/* Among a client's own messages an error has those skipped, so the client must be told. */
static void on_value_in_pipeline(struct errand *errand, struct server *server, struct owed *owed,
                                 const struct message *message)
{
	if (message->type == 'E')
		errand_relay(server, owed, message);
	else
		on_value(errand, server, owed, message);
}

/* The first read in a pool can find the values of its transaction beside those of others, and the server can only
 * forget all. So the former are saved first, and from then on count as those of an earlier transaction. */
static bool saves_drawn_values(struct client *client)
{
	static struct errand alone = {on_value, on_asked, ERRAND_RESTORE};
	static struct errand in_pipeline = {on_value_in_pipeline, on_asked, ERRAND_RESTORE};
	struct server *server = client->server;

	if (!server->sequences->advanced || !server->sequences->mixed || server->exchange.copy_wanted)
		return false;
	if (server->exchange.unsynced)
		send_hidden(server, DRAWN_VALUES_SQL, sizeof DRAWN_VALUES_SQL - 1, &in_pipeline);
	else
		send_query(server, DRAWN_VALUES_SQL, &alone);
	sequences_end_transaction(server);
	server->sequences->rescued = true;
	return client_await_replies(client);
}

static bool discards_sequences(const struct request *request)
{
	struct sql_lexer lexer = sql_lexer_start(request->text, request->text_len, request->shape->dialect);

	return sql_take(&lexer, "discard") && sql_take(&lexer, "all sequences");
}

static bool advances(const struct request *request)
{
	return request->reach & (CATALOG_NEXTVAL | CATALOG_UNSEEN);
}

static void note_reads(struct pool *pool, enum reads reads)
{
	if (pool->sequences < reads)
		pool->sequences = reads;
}

enum verdict sequences_request(struct client *client, struct request *request)
{
	uint8_t type = request->message.type;

	/* An unnamed Parse may be rewritten together with its Bind, which is then not shown here. */
	if ((type != 'Q' && type != 'B' && (type != 'P' || *request->name)) || !request->shape ||
	    !is_followed(client) || !make_state(client))
		return REQUEST_FORWARD;

	struct server_sequences *state = client->server->sequences;
	bool spelt = request->shape->effects & SQL_EFFECT_CURRVAL, reads = spelt || request->reach & SQL_EFFECT_CURRVAL;
	bool alone =
		!state->advanced && !state->rescued && !(advances(request) && request->shape->class.statements > 1);

	if (request->shape->class.kind == SQL_KIND_DISCARD && discards_sequences(request)) {
		buf_free(&client->sequences->values);
		client->sequences->advances++;
	}
	if (reads || catalog_reads_sequences(client->database))
		note_reads(client->shard->pool, spelt && alone ? READS_LATER : READS_IN_TRANSACTION);
	if (reads && saves_drawn_values(client))
		return REQUEST_WAIT;

	bool may_read = request->reach & CATALOG_DYNAMIC || (advances(request) && client->shard->pool->sequences);
	enum verdict verdict =
		reads || (may_read && !state->advanced) ? discard_foreign(client, request, reads) : REQUEST_FORWARD;
	if (verdict != REQUEST_FORWARD)
		return verdict;
	if (advances(request))
		note_advance(client, request);
	if (spelt && type != 'P')
		read_values(client, request);
	return REQUEST_FORWARD;
}

void sequences_review(struct client *client, const struct request *request)
{
	if (advances(request) && is_followed(client) && make_state(client))
		note_advance(client, request);
}

/* Both functions fail where there is no value, which only PL/pgSQL can take without an error in the server's log. */
static void ask_for_values(struct server *server)
{
	static struct errand errand = {on_value, on_asked, ERRAND_RESTORE};
	const struct server_sequences *state = server->sequences;
	struct buf sql = {0};

	buf_add_text(&sql, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;SET LOCAL search_path=pg_catalog,pg_temp;"
	                   "DO $$DECLARE s record;BEGIN FOR s IN SELECT 0::oid AS id,''::name AS name UNION ALL "
	                   "SELECT oid,relname FROM pg_class WHERE relkind='S'");
	if (!state->advanced_any && buf_len(&state->names)) {
		for (size_t at = 0; at < buf_len(&state->names); at += SQL_NAME_SIZE) {
			buf_add_text(&sql, at ? ",convert_from(decode('" : " AND relname IN (convert_from(decode('");
			for (const uint8_t *name = buf_bytes(&state->names) + at; *name; name++)
				buf_printf(&sql, "%02x", *name);
			buf_add_text(&sql, "','hex'),'UTF8')::name");
		}
		buf_add_text(&sql, ")");
	}
	buf_add_text(&sql, " LOOP BEGIN RAISE INFO '% % %',s.id,CASE s.id WHEN 0 THEN lastval() ELSE currval(s.id) END,"
	                   "encode(convert_to(s.name,'UTF8'),'hex');"
	                   "EXCEPTION WHEN OTHERS THEN NULL;END;END LOOP;END$$");
	if (buf_string(&sql))
		send_query(server, buf_string(&sql), &errand);
	else
		server_output(server)->failed = true;
	buf_free(&sql);
}

bool sequences_settle(struct client *client)
{
	struct server_sequences *state = client->server->sequences;
	bool asks = state->unsaved && client->shard->pool->sequences == READS_LATER && client->sequences &&
	            is_current(client) && !state->mixed;

	if (asks) {
		ask_for_values(client->server);
		client_await_replies(client);
		state->unsaved = false;
	} else if (state->advanced && client->sequences) {
		buf_free(&client->sequences->values);
	}
	sequences_end_transaction(client->server);
	return asks;
}

void sequences_end_transaction(struct server *server)
{
	server->sequences->advanced = server->sequences->advanced_any = server->sequences->rescued = false;
	if (server->sequences->names.data)
		buf_free(&server->sequences->names);
}

void sequences_put_client(struct buf *out, const struct client *client)
{
	const struct client_sequences *own = client->sequences;
	const struct value *value;

	put_u8(out, own != NULL);
	if (!own)
		return;
	put_u64(out, own->advances);
	put_u16(out, (uint16_t)(buf_len(&own->values) / sizeof *value));
	for (size_t i = 0; (value = value_at(own, i)); i++) {
		put_u32(out, value->sequence);
		put_u64(out, (uint64_t)value->value);
		put_counted(out, value->name, strlen(value->name));
	}
}

void sequences_read_client(struct reader *in, struct client *client)
{
	if (!read_u8(in) || (in->failed = !(client->sequences = calloc(1, sizeof *client->sequences))))
		return;
	client->sequences->advances = read_u64(in);
	for (unsigned left = read_u16(in); left && !in->failed; left--) {
		struct value value = {.sequence = read_u32(in)};

		value.value = (int64_t)read_u64(in);
		read_counted(in, value.name, sizeof value.name - 1);
		keep_value(client->sequences, &value);
	}
	in->failed |= client->sequences->values.failed;
}

void sequences_put_server(struct buf *out, const struct server *server)
{
	const struct server_sequences *state = server->sequences;

	put_u8(out, state != NULL);
	if (!state)
		return;
	put_u64(out, state->client);
	put_u64(out, state->advances);
	put_u8(out, state->mixed);
	put_u8(out, state->unsaved);
}

void sequences_read_server(struct reader *in, struct server *server)
{
	if (!read_u8(in) || (in->failed = !(server->sequences = calloc(1, sizeof *server->sequences))))
		return;
	server->sequences->client = read_u64(in);
	server->sequences->advances = read_u64(in);
	server->sequences->mixed = read_u8(in);
	server->sequences->unsaved = read_u8(in);
}

void sequences_client_free(struct client *client)
{
	if (client->sequences)
		buf_free(&client->sequences->values);
	free(client->sequences);
}

void sequences_server_free(struct server *server)
{
	if (server->sequences)
		buf_free(&server->sequences->names);
	free(server->sequences);
}

void sequences_worker_stop(void)
{
	buf_free(&substitute);
}
