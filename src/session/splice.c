#include "session/splice.h"

#include "link/input.h"
#include "link/link.h"
#include "prepared/prepared.h"
#include "session/work.h"
#include "wire/build.h"

#include <stdlib.h>

/* One of the pooler's statements. */
struct move {
	uint32_t position;      /* how many statements complete before it */
	uint32_t sql_end;       /* where its text ends in splice->sql; it starts where the last one's ends */
	uint32_t offset;        /* where it goes in the client's Query */
	uint32_t first, length; /* once spliced: the characters that it takes, counted from 0 */
};

static size_t count_moves(const struct splice *splice)
{
	return buf_len(&splice->moves) / sizeof(struct move);
}

static struct move *move_at(const struct splice *splice, size_t index)
{
	return index < count_moves(splice) ? (struct move *)(void *)buf_bytes(&splice->moves) + index : NULL;
}

/* Whether the server is running one of the pooler's statements. */
static bool runs_hidden(const struct splice *splice)
{
	const struct move *move = move_at(splice, splice->next);

	return move && move->position == splice->completed;
}

void splice_free(struct splice *splice)
{
	buf_free(&splice->moves);
	buf_free(&splice->sql);
	free(splice);
}

void splice_add(struct splice *splice, const struct sql_effect *effect)
{
	struct move move = {.position = effect->statement + ++splice->added,
	                    .sql_end = (uint32_t)buf_len(&splice->sql),
	                    .offset = (uint32_t)(effect->end - splice->request->text)};

	buf_add(&splice->moves, &move, sizeof(move));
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
	uint8_t type = message->type;
	bool own = owed->marks && (type == 'Z' || !runs_hidden(splice));
	bool ok = true;

	if (type == 'C') {
		splice->next += runs_hidden(splice);
		splice->completed++;
		if (owed->request == 'Q')
			set_passing(splice, owed);
	}
	if (type == 'Z' && server->client && owed_discards(owed))
		ok = splice->discards->before_ready(server->client);
	if (!ok)
		session_out_of_memory(server);
	else if (type == 'E')
		relay_with_position(splice, server, owed, message);
	else if (own)
		errand_relay(server, owed, message);
}

static void drop_owed(struct splice *splice, struct server *server)
{
	if (--splice->owed)
		return;
	server->session->splices--;
	server->session->discarding &= !splice->discards;
	splice_free(splice);
}

static void splice_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct splice *splice = container_of(errand, struct splice, errand);
	const struct discard_hooks *discarded = owed_discards(owed) ? splice->discards : NULL;

	drop_owed(splice, server);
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

struct splice *splice_new(const struct request *request, const struct params *settings)
{
	struct splice *splice = calloc(1, sizeof(*splice));

	if (splice) {
		splice->errand =
			(struct errand){.reply = splice_reply, .finished = splice_finished, .kind = ERRAND_SPLICE};
		splice->dialect = params_dialect(settings);
		splice->request = request;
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
static uint32_t put_statements(struct buf *out, const char *text, size_t len, struct sql_dialect dialect)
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
	struct sql_dialect dialect = splice->dialect;
	const char *sql = buf_string(&splice->sql);
	uint32_t copied = 0;
	uint32_t sql_start = 0;
	uint32_t characters = 0;

	expect_own(splice, client);

	struct buf *out = server_output(client->server);
	size_t mark = message_begin(out, 'Q');
	for (size_t i = 0; i < count_moves(splice); i++) {
		struct move *move = move_at(splice, i);

		characters += put_statements(out, request->text + copied, move->offset - copied, dialect);
		copied = move->offset;
		move->first = characters;
		move->length = put_statements(out, ";", 1, dialect);
		move->length += put_statements(out, sql + sql_start, move->sql_end - sql_start, dialect);
		characters += move->length;
		sql_start = move->sql_end;
	}
	put_string(out, request->text + copied);
	message_end(out, mark);
}

static void send_spliced_execute(struct splice *splice, struct client *client)
{
	const struct message *execute = &splice->request->message;
	uint32_t start = 0;

	expect_own(splice, client);
	buf_add(server_output(client->server), execute->start, execute->size);
	for (size_t i = 0; i < count_moves(splice); i++) {
		uint32_t end = move_at(splice, i)->sql_end;

		splice->owed += HIDDEN_REQUESTS;
		send_hidden(client->server, (const char *)buf_bytes(&splice->sql) + start, end - start,
		            &splice->errand);
		start = end;
	}
}

enum verdict splice_send(struct splice *splice, struct client *client)
{
	struct server *server = client->server;
	const struct message *message = &splice->request->message;

	if (!splice->added && !splice->discards) {
		splice_free(splice);
		return REQUEST_FORWARD;
	}
	if (splice->moves.failed || !buf_string(&splice->sql)) {
		splice_free(splice);
		session_out_of_memory(server);
		return REQUEST_TAKEN;
	}
	server->session->splices++;
	server->session->discarding |= splice->discards != NULL;
	splice->owed = 1;
	if (message->type == 'Q')
		send_spliced_query(splice, client);
	else
		send_spliced_execute(splice, client);
	splice->request = NULL;
	drop_owed(splice, server);
	client_consume(client, message->size);
	return REQUEST_TAKEN;
}
