#include "rewrite/examination.h"

#include "prepared/prepared.h"
#include "sql/guard.h"
#include "sql/lift.h"
#include "wire/build.h"

enum { OID_INTERVAL = 1186, OID_INTERVAL_ARRAY = 1187, OID_VOID = 2278 };
enum step { STEP_OTHER, STEP_GUARD, STEP_STATEMENT, STEP_ORIGINAL, STEP_BAD_TYPES, STEP_EARLY_CALLS };

/* A domain checks its value as the parameter is read, which is earlier and stricter than for a literal. So a type that
 * is not built in must be a base type, an enum or a range, or an array of one. The rows are the parameters whose type
 * is not, highest first. */
static const char bad_types[] = "SELECT DISTINCT n FROM pg_catalog.pg_prepared_statements s, "
				"pg_catalog.unnest(s.parameter_types) WITH ORDINALITY p(type, n) "
				"JOIN pg_catalog.pg_type t ON t.oid = p.type "
				"JOIN pg_catalog.pg_type e ON e.oid IN (t.oid, t.typelem) "
				"WHERE s.name = '" PROOF_SUBJECT "' AND e.typtype IN ('d', 'c', 'p') ORDER BY n DESC";

/* A call with constants is run by the planner, unless its function is volatile or returns a set. It might fail there.
 * There is a row if one of these functions is such. */
#define EARLY_CALLS \
	"SELECT FROM pg_catalog.unnest('{%s}'::pg_catalog.name[]) called " \
	"WHERE (SELECT pg_catalog.bool_and(proretset OR provolatile = 'v') " \
	"FROM pg_catalog.pg_proc WHERE proname = called) IS NOT TRUE LIMIT 1"

static bool is_lifted(const struct proof *proof)
{
	return variant_scope(proof->variant).lifted;
}

/* A veto starts new variants, each with its own proof. It renumbers the parameters after its own, so vetoes go from the
 * last parameter to the first. */
static void veto(struct proof *proof, unsigned long parameter)
{
	struct rewrite_shape *state = proof->variant->state;
	uint32_t hole = sql_lift_hole(state->plan, parameter);

	if (state->vetoes == proof->vetoes && hole < state->plan->holes) {
		rewrite_shape_veto(state, hole);
		proof->vetoes = state->vetoes;
		state->sightings = proof->variant->sightings;
	}
	proof->settled = true;
}

/* The types that the statement declares; 0 leaves the choice to the server. */
static struct reader declared_types(const struct proof *proof)
{
	struct reader body = {proof->variant->statement->body, proof->variant->statement->len, false};

	read_string(&body);
	return body;
}

static uint16_t count_of(struct reader types)
{
	return read_u16(&types);
}

static uint32_t type_at(struct reader types, unsigned parameter)
{
	read_bytes(&types, 2 + 4 * (size_t)(parameter - 1));
	return read_u32(&types);
}

static void veto_strings_or_all(struct proof *proof, const char *reason)
{
	struct reader types = declared_types(proof);

	for (unsigned n = count_of(types); n > 0; n--)
		if (!proof->variant->inferred || !type_at(types, n))
			veto(proof, n);
	question_refuse(proof, reason);
}

static void veto_calls(struct proof *proof)
{
	struct rewrite_shape *state = proof->variant->state;

	for (unsigned n = count_of(declared_types(proof)); n > 0 && state->vetoes == proof->vetoes; n--) {
		uint32_t hole = sql_lift_hole(state->plan, n);

		if (hole < state->plan->holes && state->plan->hole[hole].in_call)
			veto(proof, n);
	}
	proof->settled = true;
}

/* An interval literal is read under its column's fields (INTERVAL YEAR); a parameter is not. */
static void veto_unsafe_types(struct proof *proof)
{
	const struct buf *described = &proof->examination.types;

	for (unsigned n = count_of(declared_types(proof)); n > 0; n--) {
		uint32_t type = type_at((struct reader){buf_bytes(described), buf_len(described), false}, n);

		if (!type || type == SQL_OID_UNKNOWN || type == OID_VOID || type == OID_INTERVAL ||
		    type == OID_INTERVAL_ARRAY)
			veto(proof, n);
	}
}

static bool passes_parameter_to_call(const struct proof *proof)
{
	const struct sql_plan *plan = proof->variant->state->plan;

	if (!is_lifted(proof))
		return plan->parameters && *plan->calls;
	for (uint32_t hole = 0; hole < plan->holes; hole++)
		if (plan->hole[hole].in_call && !plan->hole[hole].vetoed)
			return true;
	return false;
}

/* That query takes the server ten times as long to plan as to run, so it is kept prepared. */
static void ask_for_guard(struct proof *proof, struct server *server)
{
	const struct variant *variant = proof->variant;
	const struct rewrite_shape *state = variant->state;
	struct sql_guarded guarded = {(const char *)variant->statement->body, state->shape->dialect,
	                              rewrite_shape_writes(state), variant->inferred, state->plan->by_position};
	struct buf body = {0}, arguments = {0};

	sql_guard_query(&body);
	put_u8(&body, 0);
	put_u16(&body, 0);

	struct statement *query = body.failed ? NULL : statement_intern(0, buf_bytes(&body), buf_len(&body));
	if (!sql_guard_arguments(&guarded, &arguments)) {
		question_refuse(proof, "a name in it has Unicode escapes");
	} else if (query) {
		prepared_ensure(server, query, 0, &proof->errand);
		question_run(proof, server, STEP_GUARD, query->name, &arguments);
	} else {
		question_postpone(proof);
	}
	statement_drop(query);
	buf_free(&arguments);
	buf_free(&body);
}

static void describe(struct proof *proof, struct server *server, enum step step, const char *name, const void *body,
                     size_t len)
{
	question_parse(proof, server, step, name, body, len);
	send_describe(server, 'S', name, &proof->errand)->marks = step;
}

/* The guard is written first. If the schema changes before the statement is described, the guard then fails. */
void examination_send(struct proof *proof, struct server *server)
{
	const struct variant *variant = proof->variant;
	struct buf sql = {0};

	ask_for_guard(proof, server);
	if (is_lifted(proof))
		describe(proof, server, STEP_ORIGINAL, PROOF_SUBJECT, buf_bytes(&proof->original),
		         buf_len(&proof->original));
	describe(proof, server, STEP_STATEMENT, PROOF_SUBJECT, variant->statement->body, variant->statement->len);
	if (is_lifted(proof) && variant->inferred)
		question_ask(proof, server, STEP_BAD_TYPES, bad_types);
	if (!passes_parameter_to_call(proof))
		return;
	buf_printf(&sql, EARLY_CALLS, variant->state->plan->calls);
	if (buf_string(&sql))
		question_ask(proof, server, STEP_EARLY_CALLS, buf_string(&sql));
	else
		question_postpone(proof);
	buf_free(&sql);
}

static void on_error(struct proof *proof, enum step step, const struct message *error)
{
	const char *code = error_field(message_body(error), 'C'), *text = error_field(message_body(error), 'M');
	const char *dollar = text ? strrchr(text, '$') : NULL;

	if (step != STEP_STATEMENT || !is_lifted(proof) || (strncmp(code, "42", 2) != 0 && strncmp(code, "0A", 2) != 0))
		question_postpone(proof);
	else if (dollar && (strcmp(code, "42P18") == 0 || strcmp(code, "42P08") == 0))
		veto(proof, strtoul(dollar + 1, NULL, 10));
	else
		veto_strings_or_all(proof, "the server rejects it with parameters");
}

static const char *refusal_for(uint8_t finding)
{
	switch (finding) {
	case SQL_GUARD_ROW_SECURITY:
		return "row security applies to it";
	case SQL_GUARD_FOLDED_FUNCTION:
		return "a plan would keep the result or the body of a function";
	case SQL_GUARD_LOOKED_UP:
		return "a plan would keep an object's identity or a result of text search";
	case SQL_GUARD_RULE_SELECTS:
		return "a rule adds a SELECT to it";
	case SQL_GUARD_COMMITS:
		return "its procedure may end the transaction";
	case SQL_GUARD_PARTITIONS:
		return "it searches a table with partitions or children";
	case SQL_GUARD_PARTIAL_INDEX:
		return "its values may decide whether a partial index serves";
	case SQL_GUARD_CALLS_ONLY:
		return worker_settings()->auto_prepare_threshold ? "it only calls a function, so a plan saves nothing"
		                                                 : NULL;
	default:
		return NULL;
	}
}

static void on_guard(struct proof *proof, struct reader *row)
{
	struct examination *found = &proof->examination;
	struct reader finding = read_column(row), guard = read_column(row);

	found->finding = read_u8(&finding);
	if (refusal_for(found->finding))
		question_refuse(proof, refusal_for(found->finding));
	if (!guard.pos)
		return;
	buf_add(&found->guard, guard.pos, guard.left);
	put_u8(&found->guard, 0);
	put_u16(&found->guard, 0);
}

static void on_row(struct proof *proof, enum step step, const struct message *message)
{
	struct reader row = message_body(message);

	read_u16(&row);
	if (step == STEP_GUARD)
		on_guard(proof, &row);
	else if (step == STEP_BAD_TYPES)
		veto(proof, (unsigned long)question_read_number(&row));
	else if (step == STEP_EARLY_CALLS && is_lifted(proof))
		veto_calls(proof);
	else if (step == STEP_EARLY_CALLS)
		question_refuse(proof, SQL_PLAN_COMPUTES_PARAMETER);
}

/* The original's come first, if it has any. */
static void on_columns(struct examination *found, const struct message *columns)
{
	if (!buf_len(&found->columns))
		buf_add(&found->columns, columns->start, columns->size);
	else
		found->columns_differ = buf_len(&found->columns) != columns->size ||
		                        memcmp(buf_bytes(&found->columns), columns->start, columns->size) != 0;
}

void examination_reply(struct proof *proof, const struct owed *owed, const struct message *message)
{
	enum step step = owed->marks;

	if (proof->variant->refusal)
		return;
	if (message->type == 'E')
		on_error(proof, step, message);
	else if (message->type == 'N' && (step == STEP_ORIGINAL || step == STEP_STATEMENT))
		question_refuse(proof, "parsing it raises a notice");
	else if (message->type == 'T' || message->type == 'n')
		on_columns(&proof->examination, message);
	else if (message->type == 't' && step == STEP_STATEMENT)
		buf_add(&proof->examination.types, message->start + MESSAGE_HEADER, message->size - MESSAGE_HEADER);
	else if (message->type == 'D')
		on_row(proof, step, message);
}

static uint64_t hash_more(uint64_t hash, const struct buf *more)
{
	return XXH3_64bits_withSeed(buf_bytes(more), buf_len(more), hash);
}

/* All that was found goes into the statement's identity. So a server's copy is never one that was parsed under another
 * guard, or for a client that prepared the same text itself. */
static void adopt_findings(struct proof *proof)
{
	const struct examination *found = &proof->examination;
	struct variant *variant = proof->variant;
	struct variant_scope scope = variant_scope(variant);
	uint64_t context = scope.context ^ (uint64_t)scope.session;
	uint64_t identity = hash_more(hash_more(hash_more(context, &found->guard), &found->types), &found->columns);

	if (identity == variant->statement->context) {
		variant->state->has_failed |= variant->suspected;
		variant->stage = variant->stage == VARIANT_PROVED ? VARIANT_PROVED : VARIANT_EXAMINED;
		return;
	}

	struct statement *statement = statement_intern(identity, variant->statement->body, variant->statement->len);
	struct statement *guard = buf_len(&found->guard)
	                                  ? statement_intern(context, buf_bytes(&found->guard), buf_len(&found->guard))
	                                  : NULL;
	if (statement && (guard || !buf_len(&found->guard))) {
		variant_set_statements(variant, statement, guard);
		variant->stage = VARIANT_EXAMINED;
		variant->suspected = false;
		return;
	}
	statement_drop(statement);
	statement_drop(guard);
	question_postpone(proof);
}

void examination_conclude(struct proof *proof)
{
	const struct examination *found = &proof->examination;

	if (proof->variant->refusal || found->columns.failed || found->types.failed || found->guard.failed)
		question_postpone(proof);
	else if (found->columns_differ)
		veto_strings_or_all(proof, "its columns differ when prepared");
	else if (is_lifted(proof))
		veto_unsafe_types(proof);
	if (proof->settled)
		return;
	proof->variant->tables_only = found->finding == SQL_GUARD_TABLES_ONLY;
	adopt_findings(proof);
}

void examination_free(struct examination *examination)
{
	buf_free(&examination->columns);
	buf_free(&examination->types);
	buf_free(&examination->guard);
}
