#include "rewrite/proof.h"

#include "link/send.h"
#include "rewrite/expiry.h"
#include "sql/lift.h"
#include "wire/build.h"

#define NAME STATEMENT_PREFIX "PROOF"
#define QUESTION STATEMENT_PREFIX "QUESTION"

/* A proof may be stuck behind its client's long query or transaction. After this long, another client may send one. */
#define QUEUED_PATIENCE (100 * USEC_PER_MSEC)

enum { QUEUED_MAX = 32 };
enum { OID_INTERVAL = 1186, OID_INTERVAL_ARRAY = 1187, OID_VOID = 2278 };
enum step { STEP_QUESTION, STEP_ORIGINAL, STEP_REWRITTEN };

struct proof {
	struct errand errand;
	struct proof *next;
	struct variant *variant; /* pinned */
	struct buf original;     /* a Parse body, until it is sent */
	struct buf columns;      /* the original's RowDescription or NoData */
	struct buf types;        /* the body of the statement's ParameterDescription */
	usec_t sent;
	uint32_t vetoes;
	bool thorough; /* it asks the catalog; otherwise it only confirms that the types are as they were */
	bool settled;  /* it has failed, and the consequence is drawn */
	bool columns_equal;
};

static void proof_free(struct proof *proof)
{
	proof->variant->queued = 0;
	variant_unpin(proof->variant);
	buf_free(&proof->original);
	buf_free(&proof->columns);
	buf_free(&proof->types);
	free(proof);
}

static void refuse(struct proof *proof, const char *reason)
{
	if (!proof->settled)
		variant_refuse(proof->variant, reason);
	proof->settled = true;
}

/* A veto starts new variants, each with its own proof. */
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

static uint32_t described_type(const struct proof *proof, unsigned parameter)
{
	return type_at((struct reader){buf_bytes(&proof->types), buf_len(&proof->types), false}, parameter);
}

/* Vetoes go from the last parameter to the first, since each renumbers those after it. */
static void veto_strings_or_all(struct proof *proof, const char *reason)
{
	struct reader types = declared_types(proof);
	bool any_string = false;

	for (unsigned n = 1; n <= count_of(types); n++)
		any_string |= !type_at(types, n);
	for (unsigned n = count_of(types); n > 0; n--)
		if (!any_string || !type_at(types, n))
			veto(proof, n);
	refuse(proof, reason);
}

/* A bad value or a lost race says nothing about the statement. It is tried again after more sightings. */
static void postpone(struct proof *proof)
{
	struct variant *variant = proof->variant;

	variant->proved = 0;
	variant->sightings = 0;
	if (++variant->failures >= VARIANT_FAILURES_MAX)
		refuse(proof, "the server rejects it as written");
	proof->settled = true;
}

static void on_error(struct proof *proof, enum step step, const struct message *error)
{
	const char *code = error_field(message_body(error), 'C'), *text = error_field(message_body(error), 'M');
	const char *dollar = text ? strrchr(text, '$') : NULL;

	if (step != STEP_REWRITTEN || (strncmp(code, "42", 2) != 0 && strncmp(code, "0A", 2) != 0))
		postpone(proof);
	else if (dollar && (strcmp(code, "42P18") == 0 || strcmp(code, "42P08") == 0))
		veto(proof, strtoul(dollar + 1, NULL, 10));
	else
		veto_strings_or_all(proof, "the server rejects it with parameters");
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

static bool lifts_in_call(const struct sql_plan *plan)
{
	for (uint32_t hole = 0; hole < plan->holes; hole++)
		if (plan->hole[hole].in_call && !plan->hole[hole].vetoed)
			return true;
	return false;
}

/* The one row of the catalog query has an r for talking_rules, the numbers of the parameters with bad_types, highest
 * first, and a ! for EARLY_CALLS. */
static void on_catalog_row(struct proof *proof, const struct message *row)
{
	struct reader body = message_body(row);
	unsigned long parameter = 0;

	for (read_bytes(&body, 6); body.left;) {
		char c = (char)read_u8(&body);

		if (c == ',')
			veto(proof, parameter);
		if (c == 'r')
			refuse(proof, "a rule in its database adds a SELECT to a write");
		if (c == '!')
			veto_calls(proof);
		parameter = sql_is_digit(c) ? parameter * 10 + (unsigned long)(c - '0') : 0;
	}
}

static void on_columns(struct proof *proof, enum step step, const struct message *columns)
{
	if (step == STEP_ORIGINAL)
		buf_add(&proof->columns, columns->start, columns->size);
	else if (step == STEP_REWRITTEN)
		proof->columns_equal = buf_len(&proof->columns) == columns->size &&
		                       memcmp(buf_bytes(&proof->columns), columns->start, columns->size) == 0;
}

static void on_reply(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	struct proof *proof = container_of(errand, struct proof, errand);

	(void)server;
	if (message->type == 'E')
		on_error(proof, owed->marks, message);
	else if (message->type == 'N' && owed->request == 'P' && owed->marks != STEP_QUESTION)
		refuse(proof, "parsing it raises a notice");
	else if (message->type == 'T' || message->type == 'n')
		on_columns(proof, owed->marks, message);
	else if (message->type == 't' && owed->marks == STEP_REWRITTEN)
		buf_add(&proof->types, message->start + MESSAGE_HEADER, message->size - MESSAGE_HEADER);
	else if (message->type == 'D')
		on_catalog_row(proof, message);
}

static const char *name_for(enum step step)
{
	return step == STEP_QUESTION ? QUESTION : NAME;
}

static void describe(struct proof *proof, struct server *server, enum step step, const void *body, size_t len)
{
	send_close(server, 'S', name_for(step), &proof->errand)->marks = step;
	send_parse(server, name_for(step), body, len, &proof->errand)->marks = step;
	send_describe(server, 'S', name_for(step), &proof->errand)->marks = step;
}

/* The unnamed portal is free, since the server is outside a transaction. */
static void ask(struct proof *proof, struct server *server, const void *body, size_t len)
{
	describe(proof, server, STEP_QUESTION, body, len);
	send_bind(server, "", QUESTION, (struct bind_arguments){0}, &proof->errand);
	send_execute(server, "", &proof->errand);
}

/* A domain checks its value as the parameter is read, which is earlier and stricter than for a literal. So a type that
 * is not built in must be a base type, an enum or a range, or an array of one. */
static const char bad_types[] =
	", (SELECT pg_catalog.string_agg(pg_catalog.concat(n, ','), '' ORDER BY n DESC) "
	"FROM pg_catalog.pg_prepared_statements s, pg_catalog.unnest(s.parameter_types) WITH ORDINALITY p(type, n) "
	"JOIN pg_catalog.pg_type t ON t.oid OPERATOR(pg_catalog.=) p.type "
	"JOIN pg_catalog.pg_type e ON e.oid OPERATOR(pg_catalog.=) ANY (ARRAY[t.oid, t.typelem]) "
	"WHERE s.name OPERATOR(pg_catalog.=) '" NAME "' AND e.typtype OPERATOR(pg_catalog.=) ANY ('{d,c,p}'))";

/* A call with constants is run by the planner, unless its function is volatile or returns a set. It might fail there.
 */
#define EARLY_CALLS \
	", (SELECT '!' FROM pg_catalog.unnest('{%s}'::pg_catalog.name[]) called " \
	"WHERE (SELECT pg_catalog.bool_and(proretset OR provolatile OPERATOR(pg_catalog.=) 'v') " \
	"FROM pg_catalog.pg_proc WHERE proname OPERATOR(pg_catalog.=) called) IS NOT TRUE LIMIT 1)"

/* The rows of a SELECT that a rule adds to a write are sent only in answer to a Query. Views and other rules may lead
 * to such a rule, so any in the database counts. */
static const char talking_rules[] =
	", (SELECT 'r' FROM pg_catalog.pg_rewrite WHERE ev_type OPERATOR(pg_catalog.<>) '1' "
	"AND ev_class OPERATOR(pg_catalog.>=) 16384 "
	"AND ev_action::pg_catalog.text OPERATOR(pg_catalog.~) '(^[(]|[}] )[{]QUERY :commandType 1 ' LIMIT 1)";

static void ask_catalog(struct proof *proof, struct server *server)
{
	const struct rewrite_shape *state = proof->variant->state;
	bool calls = lifts_in_call(state->plan), writes = rewrite_shape_writes(state);
	struct buf sql = {0};

	if (!proof->variant->inferred && !calls && !writes)
		return;
	buf_printf(&sql, "SELECT pg_catalog.concat(''%s%s", writes ? talking_rules : "",
	           proof->variant->inferred ? bad_types : "");
	if (calls)
		buf_printf(&sql, EARLY_CALLS, state->plan->calls);
	buf_add(&sql, ")\0\0", 4);
	if (sql.failed)
		proof->settled = true;
	else
		ask(proof, server, buf_bytes(&sql), buf_len(&sql));
	buf_free(&sql);
}

/* An interval literal is read under its column's fields (INTERVAL YEAR); a parameter is not. */
static void check_types(struct proof *proof)
{
	for (unsigned n = count_of(declared_types(proof)); n > 0; n--) {
		uint32_t type = described_type(proof, n);

		if (!type || type == SQL_OID_UNKNOWN || type == OID_VOID || type == OID_INTERVAL ||
		    type == OID_INTERVAL_ARRAY)
			veto(proof, n);
	}
}

static void conclude(struct proof *proof)
{
	struct variant *variant = proof->variant;
	uint64_t types = XXH3_64bits(buf_bytes(&proof->types), buf_len(&proof->types));

	if (!proof->thorough && types != variant->types) {
		variant->proved = 0;
		return;
	}
	if (proof->thorough)
		variant->examined = proof->sent;
	variant->types = types;
	variant->rowless = *buf_bytes(&proof->columns) == 'n' && variant->state->shape->class.kind != SQL_KIND_CALL;
	variant->proved = proof->sent;
	variant->failures = 0;
}

static void on_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct proof *proof = container_of(errand, struct proof, errand);

	(void)server;
	if (owed->flags & OWED_SKIPPED || proof->columns.failed || proof->types.failed)
		proof->settled = true;
	if (owed->request != 'S')
		return;
	if (!proof->settled && !proof->columns_equal)
		veto_strings_or_all(proof, "its columns differ when prepared");
	if (!proof->settled)
		check_types(proof);
	if (!proof->settled)
		conclude(proof);
	proof_free(proof);
}

/* The proof may be finished, and freed, inside the last call. */
static void send_proof(struct proof *proof, struct server *server)
{
	/* Parsing takes locks on tables, and the client's next query would wait behind a proof that waits for one. */
	static const char patience[] =
		"SELECT '' WHERE pg_catalog.set_config('lock_timeout', '50ms', true) IS NULL\0\0";
	const struct statement *statement = proof->variant->statement;

	proof->sent = clock_now();
	proof->variant->debt += PROOF_COST;
	ask(proof, server, patience, sizeof patience);
	describe(proof, server, STEP_ORIGINAL, buf_bytes(&proof->original), buf_len(&proof->original));
	describe(proof, server, STEP_REWRITTEN, statement->body, statement->len);
	buf_free(&proof->original);
	if (proof->thorough)
		ask_catalog(proof, server);
	send_close(server, 'S', NAME, &proof->errand);
	send_close(server, 'S', QUESTION, &proof->errand);
	send_sync(server, &proof->errand);
}

void proof_queue(struct client *client, struct variant *variant, const struct request *query)
{
	unsigned queued = 0;

	if (variant->queued && worker_now() - variant->queued < QUEUED_PATIENCE)
		return;
	for (const struct proof *other = client->rewrite->proofs; other; other = other->next)
		if (other->variant == variant || ++queued == QUEUED_MAX)
			return;

	struct proof *proof = malloc(sizeof *proof);
	if (!proof)
		return;
	*proof = (struct proof){
		.errand = {on_reply, on_finished, ERRAND_PROOF}, .next = client->rewrite->proofs, .variant = variant};
	proof->vetoes = variant_scope(variant).vetoes;
	buf_add(&proof->original, query->text, query->text_len);
	buf_add(&proof->original, "\0\0", 3); /* the terminator, and no types */
	variant->queued = worker_now();
	variant_pin(variant);
	client->rewrite->proofs = proof;
}

static struct proof *take_next(struct client *client)
{
	struct proof *proof = client->rewrite->proofs;

	if (proof)
		client->rewrite->proofs = proof->next;
	return proof;
}

void proof_send(struct client *client)
{
	uint64_t context;
	bool settled = expiry_context(client, &context);

	for (struct proof *proof; (proof = take_next(client));) {
		struct variant_scope scope = variant_scope(proof->variant);

		if (!settled || context != scope.context || scope.session != expiry_session(client->server) ||
		    proof->original.failed) {
			proof_free(proof);
			continue;
		}
		proof->thorough = expiry_wants_catalog(client, proof->variant);
		send_proof(proof, client->server);
	}
}

void proof_forget(struct client *client)
{
	for (struct proof *proof; (proof = take_next(client));)
		proof_free(proof);
}
