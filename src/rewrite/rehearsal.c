#include "rewrite/rehearsal.h"

#include "wire/build.h"

/* The least of several timings is taken, since any one may have waited for a core. */
enum { TIMINGS = 3 };
/* A step that reads the server's clock says what it has timed since the reading before. */
enum step { STEP_OTHER, STEP_PLAN, STEP_CLOCK, STEP_CLOCK_WRITTEN, STEP_CLOCK_PREPARED };

#define CLOCK STATEMENT_PREFIX "CLOCK"

/* The proof's transaction forces a plan for all values, so the values do not matter. */
static void put_nulls(struct buf *arguments, const struct variant *variant)
{
	struct reader body = {variant->statement->body, variant->statement->len, false};

	read_string(&body);

	uint32_t declared = read_u16(&body), used = variant->state->plan->parameters;
	uint16_t count = (uint16_t)(declared > used ? declared : used);
	put_u16(arguments, 0);
	put_u16(arguments, count);
	while (count--)
		put_u32(arguments, UINT32_MAX);
	put_u16(arguments, 0);
}

static void plan(struct proof *proof, struct server *server, const struct buf *arguments)
{
	const struct statement *statement = proof->variant->statement;

	question_parse(proof, server, STEP_OTHER, PROOF_SUBJECT, statement->body, statement->len);
	question_bind(proof, server, STEP_PLAN, PROOF_SUBJECT, arguments);
}

/* Both ways execute alike. Before that, one parses and plans, and the other binds a kept plan and runs the guard. */
static void time_both_ways(struct proof *proof, struct server *server, const struct buf *arguments)
{
	static const char clock[] = "SELECT (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp() - "
				    "pg_catalog.now()) * 1000000)::pg_catalog.int8\0\0";

	question_parse(proof, server, STEP_OTHER, CLOCK, clock, sizeof clock);
	question_run(proof, server, STEP_CLOCK, CLOCK, NULL);
	for (int i = 0; i < TIMINGS; i++) {
		plan(proof, server, arguments);
		question_run(proof, server, STEP_CLOCK_WRITTEN, CLOCK, NULL);
		question_bind(proof, server, STEP_PLAN, PROOF_SUBJECT, arguments);
		if (proof->variant->guard)
			question_run(proof, server, STEP_OTHER, PROOF_QUESTION, NULL);
		question_run(proof, server, STEP_CLOCK_PREPARED, CLOCK, NULL);
	}
	send_close(server, 'S', CLOCK, &proof->errand);
}

void rehearsal_send(struct proof *proof, struct server *server)
{
	const struct variant *variant = proof->variant;
	struct buf arguments = {0};

	proof->rehearsal.statement = statement_hold(variant->statement);
	if (variant->guard) {
		question_parse(proof, server, STEP_OTHER, PROOF_QUESTION, variant->guard->body, variant->guard->len);
		question_run(proof, server, STEP_OTHER, PROOF_QUESTION, NULL);
	}
	put_nulls(&arguments, variant);
	plan(proof, server, &arguments);
	if (server->shard->settings.auto_prepare == AUTO_PREPARE_OBSERVE)
		time_both_ways(proof, server, &arguments);
	buf_free(&arguments);
}

static void on_clock(struct rehearsal *rehearsal, enum step step, const struct message *message)
{
	struct reader row = message_body(message);
	usec_t *least = &rehearsal->least[step == STEP_CLOCK_PREPARED ? WAY_PREPARED : WAY_WRITTEN];

	read_u16(&row);

	usec_t clock = question_read_number(&row), elapsed = clock - rehearsal->clock;
	if (step != STEP_CLOCK && (!*least || elapsed < *least))
		*least = elapsed;
	rehearsal->clock = clock;
}

/* As opposed to a missing privilege, a lock that is not free or a lack of resources. */
static bool is_planning_error(const char *sqlstate)
{
	return sql_token_in((struct sql_token){sqlstate, strnlen(sqlstate, 2), SQL_WORD}, "0a 22 23 42 xx") &&
	       strcmp(sqlstate, "42501") != 0;
}

void rehearsal_reply(struct proof *proof, const struct owed *owed, const struct message *message)
{
	const char *code = message->type == 'E' ? error_field(message_body(message), 'C') : NULL;

	if (message->type == 'D' && owed->marks >= STEP_CLOCK)
		on_clock(&proof->rehearsal, owed->marks, message);
	else if (code && owed->marks == STEP_PLAN && is_planning_error(code))
		question_refuse(proof, "the server cannot plan it without its values");
	else if (code)
		question_postpone(proof);
}

void rehearsal_conclude(struct proof *proof)
{
	const usec_t *least = proof->rehearsal.least;
	struct variant *variant = proof->variant;

	if (variant->stage == VARIANT_UNPROVED || variant->statement != proof->rehearsal.statement)
		return;
	variant->stage = VARIANT_PROVED;
	variant->confirmed = proof->sent;
	variant->proof_failed = false;
	variant->served = 1;
	if (least[WAY_WRITTEN])
		variant->state->saving =
			least[WAY_WRITTEN] > least[WAY_PREPARED] ? least[WAY_WRITTEN] - least[WAY_PREPARED] : 1;
}
