#include "proxy/session/step.h"

#include "wire/build.h"

#include <stdlib.h>

static const char HIDDEN_NAME[] = "pgtally_session";

/* One statement of a step. */
struct move {
	struct statement *definition; /* held */
	uint32_t position;            /* how many statements complete before it */
	uint32_t sql_end;             /* where its text ends in step->sql; it starts where the last one's ends */
	uint32_t offset;              /* where it goes in the client's Query */
	uint32_t first, length;       /* once spliced: the characters that it takes, counted from 0 */
	enum placing placing;
	enum outcome outcome;
	char name[SQL_NAME_SIZE];
};

static size_t count_moves(const struct step *step)
{
	return buf_len(&step->moves) / sizeof(struct move);
}

static struct move *move_at(const struct step *step, size_t index)
{
	return index < count_moves(step) ? (struct move *)(void *)buf_bytes(&step->moves) + index : NULL;
}

/* The move that the server is running, or NULL if that is a statement of the client's that needs none. */
static struct move *running_move(const struct step *step)
{
	struct move *move = move_at(step, step->next);

	return move && move->position == step->completed ? move : NULL;
}

static bool runs_hidden(const struct step *step)
{
	const struct move *move = running_move(step);

	return move && move->placing != PLACE_OWN;
}

void step_free(struct step *step)
{
	for (size_t i = 0; i < count_moves(step); i++)
		statement_drop(move_at(step, i)->definition);
	list_remove(&step->link);
	sql_statements_clear(&step->touched);
	sql_statements_clear(&step->evicted);
	buf_free(&step->moves);
	buf_free(&step->sql);
	free(step);
}

void step_add(struct step *step, const struct sql_effect *effect, enum placing placing, enum outcome outcome,
              const char *name, struct statement *definition)
{
	bool in_query = step->request->message.type == 'Q';
	struct move move = {
		.definition = definition,
		.position = effect->statement + step->added + (placing == PLACE_AFTER),
		.sql_end = (uint32_t)buf_len(&step->sql),
		.offset = in_query ? (uint32_t)((placing == PLACE_AFTER ? effect->end : effect->start) -
	                                        step->request->text)
	                           : 0,
		.placing = placing,
		.outcome = outcome,
	};

	if (name)
		memcpy(move.name, name, strnlen(name, sizeof(move.name) - 1));
	if (!buf_reserve(&step->moves, sizeof(move))) {
		step->failed = true;
		return;
	}
	buf_add(&step->moves, &move, sizeof(move));
	statement_hold(definition);
	step->added += placing != PLACE_OWN;
}

static bool record(const struct move *move, struct server *server)
{
	struct client *client = move->placing == PLACE_OWN ? server->client : NULL;

	if (move->outcome == OUTCOME_PREPARED)
		return sql_statement_put(&server->session.statements, move->name, move->definition, NULL) &&
		       (!client || sql_statement_put(&client->session.statements, move->name, move->definition,
		                                     client->session.params));
	if (move->outcome == OUTCOME_DEALLOCATED) {
		sql_statement_remove(&server->session.statements, move->name);
		if (client) {
			sql_statement_remove(&client->session.statements, move->name);
			prepared_forget(client, move->name);
		}
	} else if (move->outcome != OUTCOME_NONE) {
		sql_statements_clear(&server->session.statements);
		if (client)
			sql_statements_clear(&client->session.statements);
	}
	return true;
}

static bool tell_login(struct client *client)
{
	const struct params *reported = NULL;

	params_assign(&reported, client->server->session.reported);

	bool ok =
		params_report(&reported, client->session.login) && client_tell_name(client, client_login_name(client));
	client_tell(client, reported);
	params_assign(&reported, NULL);
	return ok;
}

/* The server is as new, and the client is back at its login. None of its later requests has been sent. */
static void finish_discard(struct client *client)
{
	struct server *server = client->server;

	work_end(server);
	server->session.pinned = 0;
	server_forget_settings(server);
	params_assign(&client->session.params, client->session.login);
	client->session.watching = false;
	if (client->shard->settings.pool_mode != POOL_SESSION)
		client->attached = false;
	else if (!session_matches(server, &client->session))
		client_restore(client);
}

/* The place in the client's own text, counted from 1, or 0 if it is in one of the pooler's statements. */
static unsigned long own_position(const struct step *step, unsigned long position)
{
	unsigned long inserted = 0;

	for (size_t i = 0; i < count_moves(step); i++) {
		const struct move *move = move_at(step, i);

		if (position <= move->first)
			break;
		if (position <= move->first + move->length)
			return 0;
		inserted += move->length;
	}
	return position - inserted;
}

static void relay_with_position(const struct step *step, struct server *server, struct owed *owed,
                                const struct message *message)
{
	struct reader body = message_body(message);
	struct buf out = {0};
	size_t mark = message_begin(&out, message->type);

	for (uint8_t code; (code = read_u8(&body));) {
		const char *value = read_string(&body);

		if (code != 'P') {
			put_u8(&out, code);
			put_string(&out, value);
			continue;
		}

		unsigned long position = strtoul(value, NULL, 10);
		if (owed->request == 'Q')
			position = own_position(step, position);
		else if (runs_hidden(step))
			position = 0;
		if (position)
			buf_printf(&out, "P%lu%c", position, 0);
	}
	put_u8(&out, 0);
	message_end(&out, mark);

	struct message moved = {buf_bytes(&out), buf_len(&out), buf_len(&out), message->type};
	errand_relay(server, owed, out.failed ? message : &moved);
	buf_free(&out);
}

/* A function has prepared or deallocated the name unseen. The next request that needs it will find the table right. */
static void learn_from_error(const struct move *move, struct server *server, const struct message *error)
{
	const char *sqlstate = error_field(message_body(error), 'C');

	if (move->outcome == OUTCOME_DEALLOCATED && same_text(sqlstate, "26000"))
		sql_statement_remove(&server->session.statements, move->name);
	if (move->outcome == OUTCOME_PREPARED && same_text(sqlstate, "42P05") &&
	    !sql_statement_find(server->session.statements, move->name))
		(void)sql_statement_put(&server->session.statements, move->name, NULL, NULL);
}

static void set_passing(const struct step *step, struct owed *owed)
{
	if (runs_hidden(step))
		owed->flags &= ~OWED_ROWS_PASS;
	else
		owed->flags |= OWED_ROWS_PASS;
}

static void step_reply(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	struct step *step = container_of(errand, struct step, errand);
	const struct move *move = running_move(step);
	uint8_t type = message->type;
	bool own = owed->marks && (type == 'Z' || !runs_hidden(step));
	bool ok = true;

	work_see_reply(server->session.work, message);
	if (type == 'E' && move)
		learn_from_error(move, server, message);
	if (type == 'C' || (type == '3' && owed->marks)) {
		ok = !move || record(move, server);
		step->next += move != NULL;
		step->completed++;
		if (owed->request == 'Q')
			set_passing(step, owed);
	}
	if (type == 'Z' && server->client && owed_discards(owed))
		ok = tell_login(server->client);
	if (!ok)
		session_out_of_memory(server);
	else if (type == 'E')
		relay_with_position(step, server, owed, message);
	else if (own)
		errand_relay(server, owed, message);
}

static void drop_owed(struct step *step)
{
	if (!--step->owed)
		step_free(step);
}

static void step_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	bool discarded = owed_discards(owed);

	drop_owed(container_of(errand, struct step, errand));
	if (owed->flags & OWED_SKIPPED)
		return;
	if (!server->client)
		server_retire(server); /* nobody is left to settle what the request has done */
	else if (discarded)
		finish_discard(server->client);
}

bool owed_discards(const struct owed *owed)
{
	return owed->errand && owed->errand->reply == step_reply && !(owed->flags & OWED_FAILED) &&
	       container_of(owed->errand, const struct step, errand)->discards;
}

struct step *step_new(const struct request *request)
{
	struct step *step = calloc(1, sizeof(*step));

	if (step) {
		step->errand = (struct errand){.reply = step_reply, .finished = step_finished};
		step->request = request;
		list_init(&step->link);
	}
	return step;
}

/* Records the client's own request, whose replies are then relayed from here. */
static void expect_own(struct step *step, struct client *client)
{
	struct owed *owed = request_expect(client, step->request);

	step->owed++;
	owed->errand = &step->errand;
	owed->marks = 1;
	owed->flags |= OWED_ROWS_PASS;
	if (owed->request == 'Q') {
		set_passing(step, owed);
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

static void send_query(struct step *step, struct client *client)
{
	const struct request *request = step->request;
	struct sql_dialect dialect = params_dialect(client->session.params);
	const char *sql = buf_string(&step->sql);
	uint32_t copied = 0;
	uint32_t sql_start = 0;
	uint32_t characters = 0;

	expect_own(step, client);

	struct buf *out = server_output(client->server);
	size_t mark = message_begin(out, 'Q');
	for (size_t i = 0; i < count_moves(step); i++) {
		struct move *move = move_at(step, i);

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

/* It uses a name of its own, since the client's unnamed statement and portal must stay as they are. */
static void send_hidden(struct step *step, struct server *server, const char *sql, size_t len)
{
	struct buf *out = server_output(server);
	size_t mark;

	build_target(out, 'C', 'S', HIDDEN_NAME);
	mark = message_begin(out, 'P');
	put_string(out, HIDDEN_NAME);
	buf_add(out, sql, len);
	buf_add(out, "\0\0", 3);
	message_end(out, mark);
	mark = message_begin(out, 'B');
	put_string(out, HIDDEN_NAME);
	put_string(out, HIDDEN_NAME);
	buf_add(out, "\0\0\0\0\0", 6);
	message_end(out, mark);
	mark = message_begin(out, 'E');
	put_string(out, HIDDEN_NAME);
	put_u32(out, 0);
	message_end(out, mark);
	build_target(out, 'C', 'P', HIDDEN_NAME);
	build_target(out, 'C', 'S', HIDDEN_NAME);
	for (const char *type = "CPBECC"; *type; type++) {
		step->owed++;
		server_expect(server, (uint8_t)*type, &step->errand);
	}
}

static void send_placed(struct step *step, struct server *server, enum placing placing)
{
	uint32_t start = 0;

	for (size_t i = 0; i < count_moves(step); i++) {
		const struct move *move = move_at(step, i);

		if (move->placing == placing)
			send_hidden(step, server, (const char *)buf_bytes(&step->sql) + start, move->sql_end - start);
		start = move->sql_end;
	}
}

static bool drops_names(const struct step *step)
{
	for (size_t i = 0; i < count_moves(step); i++) {
		const struct move *move = move_at(step, i);

		if (move->placing == PLACE_OWN && move->outcome != OUTCOME_PREPARED)
			return true;
	}
	return false;
}

enum verdict step_send(struct step *step, struct client *client)
{
	struct server *server = client->server;
	const struct message *message = &step->request->message;
	bool takes = message->type == 'Q' || message->type == 'E' || message->type == 'C';

	if (step->failed || (count_moves(step) && !buf_string(&step->sql))) {
		step_free(step);
		session_out_of_memory(server);
		return REQUEST_TAKEN;
	}
	if (!count_moves(step)) {
		step_free(step);
		return REQUEST_FORWARD;
	}
	list_append(&server->session.work->steps, &step->link);
	step->owed = 1;
	if (message->type == 'Q')
		send_query(step, client);
	else
		send_placed(step, server, PLACE_BEFORE);
	if (takes && message->type != 'Q') {
		expect_own(step, client);
		buf_add(server_output(server), message->start, message->size);
		send_placed(step, server, PLACE_AFTER);
	}

	/* What follows must find the names, and after DISCARD ALL the settings, as this request leaves them. */
	bool waits = drops_names(step);
	step->request = NULL;
	drop_owed(step);
	if (takes)
		client_consume(client, message->size);
	if (waits && client->state == CLIENT_ACTIVE)
		client_await_replies(client);
	return takes ? REQUEST_TAKEN : REQUEST_FORWARD;
}
