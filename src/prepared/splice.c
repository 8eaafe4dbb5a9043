#include "prepared/splice.h"

#include "link/input.h"
#include "link/link.h"
#include "prepared/cache.h"
#include "prepared/prepared.h"
#include "wire/build.h"

#include <stdlib.h>

/* One statement of a splice. */
struct move {
	struct statement *definition; /* held */
	uint32_t position;            /* how many statements complete before it */
	uint32_t sql_end;             /* where its text ends in splice->sql; it starts where the last one's ends */
	uint32_t offset;              /* where it goes in the client's Query */
	uint32_t first, length;       /* once spliced: the characters that it takes, counted from 0 */
	enum placing placing;
	enum outcome outcome;
	char name[SQL_NAME_SIZE];
};

static size_t count_moves(const struct splice *splice)
{
	return buf_len(&splice->moves) / sizeof(struct move);
}

static struct move *move_at(const struct splice *splice, size_t index)
{
	return index < count_moves(splice) ? (struct move *)(void *)buf_bytes(&splice->moves) + index : NULL;
}

/* The move that the server is running, or NULL if that is a statement of the client's that needs none. */
static struct move *running_move(const struct splice *splice)
{
	struct move *move = move_at(splice, splice->next);

	return move && move->position == splice->completed ? move : NULL;
}

static bool runs_hidden(const struct splice *splice)
{
	const struct move *move = running_move(splice);

	return move && move->placing != PLACE_OWN;
}

void splice_free(struct splice *splice)
{
	for (size_t i = 0; i < count_moves(splice); i++)
		statement_drop(move_at(splice, i)->definition);
	list_remove(&splice->link);
	sql_statements_clear(&splice->touched);
	sql_statements_clear(&splice->evicted);
	params_assign(&splice->settings, NULL);
	buf_free(&splice->moves);
	buf_free(&splice->sql);
	free(splice);
}

void splice_add(struct splice *splice, const struct sql_effect *effect, enum placing placing, enum outcome outcome,
                const char *name, struct statement *definition)
{
	bool in_query = splice->request->message.type == 'Q';
	struct move move = {
		.definition = definition,
		.position = effect->statement + splice->added + (placing == PLACE_AFTER),
		.sql_end = (uint32_t)buf_len(&splice->sql),
		.offset = in_query ? (uint32_t)((placing == PLACE_AFTER ? effect->end : effect->start) -
	                                        splice->request->text)
	                           : 0,
		.placing = placing,
		.outcome = outcome,
	};

	if (name)
		memcpy(move.name, name, strnlen(name, sizeof(move.name) - 1));
	if (!buf_reserve(&splice->moves, sizeof(move))) {
		splice->failed = true;
		return;
	}
	buf_add(&splice->moves, &move, sizeof(move));
	statement_hold(definition);
	splice->added += placing != PLACE_OWN;
}

static bool record(const struct splice *splice, const struct move *move, struct server *server)
{
	struct client *client = move->placing == PLACE_OWN ? server->client : NULL;

	if (move->outcome == OUTCOME_PREPARED)
		return sql_statement_put(&server->prepared->sql_statements, move->name, move->definition, NULL) &&
		       (!client ||
		        sql_statement_put(&client->sql_statements, move->name, move->definition, splice->settings));
	if (move->outcome == OUTCOME_DEALLOCATED) {
		sql_statement_remove(&server->prepared->sql_statements, move->name);
		if (client) {
			sql_statement_remove(&client->sql_statements, move->name);
			names_forget(&client->names, move->name);
		}
	} else if (move->outcome != OUTCOME_NONE) {
		sql_statements_clear(&server->prepared->sql_statements);
		if (client)
			sql_statements_clear(&client->sql_statements);
	}
	return true;
}

/* The place in the client's own text, counted from 1, or 0 if it is in one of the pooler's statements. */
static unsigned long own_position(const struct splice *splice, unsigned long position)
{
	unsigned long inserted = 0;

	for (size_t i = 0; i < count_moves(splice); i++) {
		const struct move *move = move_at(splice, i);

		if (position <= move->first)
			break;
		if (position <= move->first + move->length)
			return 0;
		inserted += move->length;
	}
	return position - inserted;
}

struct position_edit {
	const struct splice *splice;
	uint8_t request;
};

static bool edit_position(struct buf *out, uint8_t code, const char *value, const void *context)
{
	const struct position_edit *edit = context;

	if (code != 'P')
		return false;

	unsigned long position = strtoul(value, NULL, 10);
	if (edit->request == 'Q')
		position = own_position(edit->splice, position);
	else if (runs_hidden(edit->splice))
		position = 0;
	if (position)
		buf_printf(out, "P%lu%c", position, 0);
	return true;
}

static void relay_with_position(const struct splice *splice, struct server *server, struct owed *owed,
                                const struct message *message)
{
	struct buf out = {0};

	build_edited_error(&out, message, edit_position, &(struct position_edit){splice, owed->request});

	struct message moved = {buf_bytes(&out), buf_len(&out), buf_len(&out), message->type};
	errand_relay(server, owed, out.failed ? message : &moved);
	buf_free(&out);
}

static void out_of_memory(struct server *server)
{
	server_close(server, "out of memory", "out of memory for prepared statements");
}

/* A function has prepared or deallocated the name unseen. The next request that needs it will find the table right. */
static void learn_from_error(const struct move *move, struct server *server, const struct message *error)
{
	const char *sqlstate = error_field(message_body(error), 'C');

	if (move->outcome == OUTCOME_DEALLOCATED && same_text(sqlstate, "26000"))
		sql_statement_remove(&server->prepared->sql_statements, move->name);
	if (move->outcome == OUTCOME_PREPARED && same_text(sqlstate, "42P05") &&
	    !sql_statement_find(server->prepared->sql_statements, move->name))
		(void)sql_statement_put(&server->prepared->sql_statements, move->name, NULL, NULL);
}

static void set_passing(const struct splice *splice, struct owed *owed)
{
	if (runs_hidden(splice))
		owed->flags &= ~OWED_ROWS_PASS;
	else
		owed->flags |= OWED_ROWS_PASS;
}

static void splice_reply(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	struct splice *splice = container_of(errand, struct splice, errand);
	const struct move *move = running_move(splice);
	uint8_t type = message->type;
	bool own = owed->marks && (type == 'Z' || !runs_hidden(splice));
	bool ok = true;

	if (type == 'E' && move)
		learn_from_error(move, server, message);
	if (type == 'C' || (type == '3' && owed->marks)) {
		ok = !move || record(splice, move, server);
		splice->next += move != NULL;
		splice->completed++;
		if (owed->request == 'Q')
			set_passing(splice, owed);
	}
	if (type == 'Z' && server->client && owed_discards(owed))
		ok = splice->discards->before_ready(server->client);
	if (!ok)
		out_of_memory(server);
	else if (type == 'E')
		relay_with_position(splice, server, owed, message);
	else if (own)
		errand_relay(server, owed, message);
}

static void drop_owed(struct splice *splice)
{
	if (!--splice->owed)
		splice_free(splice);
}

static void splice_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct splice *splice = container_of(errand, struct splice, errand);
	const struct discard_hooks *discarded = owed_discards(owed) ? splice->discards : NULL;

	drop_owed(splice);
	if (owed->flags & OWED_SKIPPED)
		return;
	if (!server->client)
		server_retire(server); /* nobody is left to settle what the request has done */
	else if (discarded)
		discarded->finished(server->client);
}

bool owed_discards(const struct owed *owed)
{
	return owed_is(owed, ERRAND_SPLICE) && !(owed->flags & OWED_FAILED) &&
	       container_of(owed->errand, const struct splice, errand)->discards;
}

bool splice_is_running(const struct server *server)
{
	return !list_empty(&server->prepared->splices);
}

bool splice_is_discarding(const struct server *server)
{
	return splice_is_running(server) && container_of(server->prepared->splices.prev, struct splice, link)->discards;
}

struct splice *splice_new(const struct request *request, const struct params *settings)
{
	struct splice *splice = calloc(1, sizeof(*splice));

	if (splice) {
		splice->errand =
			(struct errand){.reply = splice_reply, .finished = splice_finished, .kind = ERRAND_SPLICE};
		params_assign(&splice->settings, settings);
		splice->request = request;
		list_init(&splice->link);
	}
	return splice;
}

/* Records the client's own request, whose replies are then relayed from here. */
static void expect_own(struct splice *splice, struct client *client)
{
	struct owed *owed = request_expect(client, splice->request);

	splice->owed++;
	owed->errand = &splice->errand;
	owed->marks = 1;
	owed->flags |= OWED_ROWS_PASS;
	if (owed->request == 'Q') {
		set_passing(splice, owed);
		prepared_on_query(client, owed);
	}
}

/* Appends text to a Query and returns how many characters it has. */
static uint32_t put_counted(struct buf *out, const char *text, size_t len, struct sql_dialect dialect)
{
	uint32_t count = 0;

	buf_add(out, text, len);
	for (size_t i = 0; i < len; i += sql_char_length(dialect, text + i, len - i))
		count++;
	return count;
}

static void send_spliced_query(struct splice *splice, struct client *client)
{
	const struct request *request = splice->request;
	struct sql_dialect dialect = params_dialect(splice->settings);
	const char *sql = buf_string(&splice->sql);
	uint32_t copied = 0;
	uint32_t sql_start = 0;
	uint32_t characters = 0;

	expect_own(splice, client);

	struct buf *out = server_output(client->server);
	size_t mark = message_begin(out, 'Q');
	for (size_t i = 0; i < count_moves(splice); i++) {
		struct move *move = move_at(splice, i);

		characters += put_counted(out, request->text + copied, move->offset - copied, dialect);
		copied = move->offset;
		move->first = characters;
		move->length = put_counted(out, ";", move->placing == PLACE_AFTER, dialect);
		move->length += put_counted(out, sql + sql_start, move->sql_end - sql_start, dialect);
		characters += move->length;
		sql_start = move->sql_end;
	}
	put_string(out, request->text + copied);
	message_end(out, mark);
}

static void send_placed(struct splice *splice, struct server *server, enum placing placing)
{
	uint32_t start = 0;

	for (size_t i = 0; i < count_moves(splice); i++) {
		const struct move *move = move_at(splice, i);

		if (move->placing == placing) {
			splice->owed += HIDDEN_REQUESTS;
			send_hidden(server, (const char *)buf_bytes(&splice->sql) + start, move->sql_end - start,
			            &splice->errand);
		}
		start = move->sql_end;
	}
}

static bool drops_names(const struct splice *splice)
{
	for (size_t i = 0; i < count_moves(splice); i++) {
		const struct move *move = move_at(splice, i);

		if (move->placing == PLACE_OWN && move->outcome != OUTCOME_PREPARED)
			return true;
	}
	return false;
}

enum verdict splice_send(struct splice *splice, struct client *client)
{
	struct server *server = client->server;
	const struct message *message = &splice->request->message;
	bool takes = message->type == 'Q' || message->type == 'E' || message->type == 'C';

	if (splice->failed || (count_moves(splice) && !buf_string(&splice->sql))) {
		splice_free(splice);
		out_of_memory(server);
		return REQUEST_TAKEN;
	}
	if (!count_moves(splice)) {
		splice_free(splice);
		return REQUEST_FORWARD;
	}
	list_append(&server->prepared->splices, &splice->link);
	splice->owed = 1;
	if (message->type == 'Q')
		send_spliced_query(splice, client);
	else
		send_placed(splice, server, PLACE_BEFORE);
	if (takes && message->type != 'Q') {
		expect_own(splice, client);
		buf_add(server_output(server), message->start, message->size);
		send_placed(splice, server, PLACE_AFTER);
	}

	/* What follows must find the names, and after DISCARD ALL the settings, as this request leaves them. */
	bool waits = drops_names(splice);
	splice->request = NULL;
	drop_owed(splice);
	if (takes)
		client_consume(client, message->size);
	if (waits)
		client_await_replies(client);
	return takes ? REQUEST_TAKEN : REQUEST_FORWARD;
}
