/* The tree is read in its JSON form. That is the one form whose reader needs nothing but pg_query.h, whose field
 * names are the same in every version, and which libpg_query writes in linear time. */
#include "sql/plan.h"

#include <pg_query.h>
#include <stdlib.h>

#include "base/list.h"
#include "sql/classify.h"
#include "sql/positions.h"

struct builder {
	struct position_visitor visitor;
	struct sql_plan *plan;
	const char *text; /* the shape with stand-ins, in ASCII */
	size_t len;
	bool updates, inserts;
	uint32_t offsets[SQL_SPANS_MAX];
};

static struct sql_lexer lexer_at(const struct builder *b, size_t offset)
{
	return sql_lexer_start(b->text + offset, b->len - offset, (struct sql_dialect){0});
}

/* The first hole at or after the offset, or the count of holes. */
static uint32_t hole_from(const struct builder *b, json_int_t offset)
{
	uint32_t low = 0, high = b->plan->holes;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (b->offsets[middle] < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void allow(struct position_visitor *visitor, json_int_t at, json_int_t type_at)
{
	struct builder *b = container_of(visitor, struct builder, visitor);
	json_int_t start = type_at >= 0 ? type_at : at;
	uint32_t hole = hole_from(b, start);

	if (start < 0 || start > at || hole == b->plan->holes || b->plan->parameters)
		return;

	/* A constant's place may be that of a keyword, or of a sign with more than spaces after it. */
	struct sql_lexer lexer = lexer_at(b, (size_t)at);
	struct sql_token token = sql_next_or_comment(&lexer);
	enum sql_fill fill = type_at >= 0 ? SQL_FILL_TYPED : SQL_FILL_LIFT;
	if (sql_token_is(token, "-")) {
		fill = SQL_FILL_NEGATED;
		token = sql_next_or_comment(&lexer);
	}
	if (token.text != b->text + b->offsets[hole] || !sql_is_literal(token.kind) ||
	    sql_token_is(sql_next(&lexer), "uescape"))
		return;
	b->plan->hole[hole] =
		(struct sql_plan_hole){(uint16_t)(b->offsets[hole] - start), (uint8_t)fill, visitor->in_call, false};
}

static bool note_call(struct position_visitor *visitor, const char *name)
{
	char *calls = container_of(visitor, struct builder, visitor)->plan->calls;
	size_t used = strlen(calls), len = strlen(name);

	/* The name goes into a query as it is. */
	if (strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != len || used + len + 2 > SQL_PLAN_CALLS_SIZE)
		return false;
	if (used)
		calls[used++] = ',';
	memcpy(calls + used, name, len + 1);
	return true;
}

/* An upper bound on the tree's depth. Within one item of a list, any token may add a level. */
struct depth {
	unsigned now, list_start, open;
	unsigned outer[SQL_PLAN_DEPTH_MAX + 1][2];
};

static bool deepen(struct depth *depth, struct sql_token token)
{
	if (sql_token_in(token, "( [")) {
		depth->outer[depth->open][0] = ++depth->now;
		depth->outer[depth->open++][1] = depth->list_start;
		depth->list_start = depth->now;
	} else if (sql_token_in(token, ") ]") && depth->open) {
		depth->now = depth->outer[--depth->open][0];
		depth->list_start = depth->outer[depth->open][1];
	} else if (sql_token_in(token, ", and or when")) {
		depth->now = depth->list_start;
	} else if (sql_token_in(token, "union intersect except join case between")) {
		depth->now = ++depth->list_start; /* these chain or nest across the separators above */
	} else if (token.kind == SQL_OPERATOR || sql_token_in(token, ":: not is isnull notnull collate at like ilike "
	                                                             "similar in operator")) {
		depth->now++;
	}
	return depth->now < SQL_PLAN_DEPTH_MAX && depth->open < SQL_PLAN_DEPTH_MAX;
}

static bool reads_own_text(struct sql_token token)
{
	return sql_token_names(token,
	                       "current_query pg_stat_activity pg_stat_get_activity pg_stat_get_backend_activity "
	                       "pg_prepared_statements pg_prepared_statement pg_cursors pg_cursor");
}

static void note_parameter(struct sql_plan *plan, unsigned long number)
{
	if (!number || number > UINT16_MAX)
		number = UINT16_MAX;
	if (number > plan->parameters)
		plan->parameters = (uint32_t)number;
}

/* What the tokens alone decide. Returns a refusal or NULL. */
static const char *read_tokens(struct builder *b)
{
	struct sql_lexer lexer = lexer_at(b, 0);
	struct depth depth = {0};
	const char *last = b->text;

	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END;) {
		if (!deepen(&depth, token))
			return "nested too deeply";
		if (reads_own_text(token))
			return "can see its own text";
		/* Its rule answers an UPDATE with rows, which only a Query gets. */
		if (sql_token_names(token, "pg_settings") && b->updates)
			return "it may change the session";
		b->updates |= sql_token_is(token, "update");
		b->inserts |= sql_token_is(token, "insert");
		b->plan->narrows |= sql_token_in(token, "like ilike ~~ ~~* !~~ !~~*");
		b->plan->by_position |= sql_token_is(token, "natural");
		if (token.kind == SQL_PARAMETER)
			note_parameter(b->plan, strtoul(token.text + 1, NULL, 10));
		b->plan->has_star |= sql_token_is(token, "table");
		if (!sql_token_is(token, ";"))
			last = token.text + token.len;
	}
	for (uint32_t hole = hole_from(b, last - b->text); hole < b->plan->holes; hole++)
		b->plan->hole[hole].fill = SQL_FILL_DROP;
	return NULL;
}

/* A SELECT of plain expressions, with no table and no condition, works them all out whatever its plan. */
static bool computes_everything(json_t *select)
{
	static const char *const conditional[] = {"fromClause", "whereClause", "havingClause", "limitCount", "larg",
	                                          "SubLink",    "CaseExpr",    "CoalesceExpr", "BoolExpr"};

	for (size_t i = 0; i < lengthof(conditional); i++)
		if (positions_has_node(select, conditional[i]))
			return false;
	return select;
}

/* Returns a refusal or NULL. */
static const char *read_tree(struct builder *b, json_t *statement)
{
	static const char *const writers[] = {"InsertStmt", "UpdateStmt", "DeleteStmt", "MergeStmt"};
	json_t *select = json_object_get(statement, "SelectStmt");

	for (size_t i = 0; i < lengthof(writers); i++)
		b->plan->writes_in_cte |= positions_has_node(select, writers[i]);
	b->plan->has_star |= positions_has_node(statement, "A_Star");
	positions_find(statement, &b->visitor);
	b->plan->narrows |= b->visitor.narrows || b->plan->writes_in_cte || !select;
	b->plan->by_position |= b->plan->has_star || positions_has_node(statement, "colnames") ||
	                        (b->inserts && !json_object_get(json_object_get(statement, "InsertStmt"), "cols"));
	if (b->plan->parameters)
		b->plan->calls[0] = '\0';
	if (!computes_everything(select) && !json_object_get(statement, "CallStmt") &&
	    positions_planner_computes_parameter(statement, &b->visitor))
		return SQL_PLAN_COMPUTES_PARAMETER;
	return NULL;
}

static const char *read_sample(struct builder *b)
{
	struct sql_class class = sql_classify(b->text, b->len, (struct sql_dialect){0}, true);

	if (!sql_can_prepare(class))
		return "not one SELECT, INSERT, UPDATE, DELETE, MERGE or CALL";

	const char *refusal = read_tokens(b);
	if (refusal)
		return refusal;

	PgQueryParseResult result = pg_query_parse(b->text);
	json_t *tree = result.error ? NULL : json_loads(result.parse_tree, 0, NULL);
	json_t *statement = json_object_get(json_array_get(json_object_get(tree, "stmts"), 0), "stmt");
	if (statement)
		refusal = read_tree(b, statement);
	else
		refusal = result.error ? "libpg_query cannot parse it" : "nested too deeply";
	json_decref(tree);
	pg_query_free_parse_result(result);
	return refusal;
}

static uint32_t count_holes(const uint8_t *shape, size_t len)
{
	uint32_t holes = 0;

	for (size_t i = 0; i < len; i++)
		holes += !shape[i];
	return holes;
}

struct sql_plan *sql_plan_build(const uint8_t *shape, size_t len, struct sql_dialect dialect)
{
	uint32_t holes = len <= SQL_PLAN_SHAPE_MAX ? count_holes(shape, len) : UINT32_MAX;
	bool fits = holes <= SQL_SPANS_MAX;
	struct sql_plan *plan = calloc(1, sql_plan_size(fits ? holes : 0));

	if (!plan)
		return NULL;
	if (!fits) {
		plan->refusal = "too long";
		return plan;
	}

	struct builder b = {.visitor = {.allow = allow, .call = note_call}, .plan = plan};
	struct buf sample = {0};
	plan->holes = holes;
	sql_shape_sample(shape, len, dialect, &sample, b.offsets);
	/* Names need not be valid UTF-8, but JSON must. A name that ends up with an underscore is still a name. */
	for (size_t i = 0; i < buf_len(&sample); i++)
		if (buf_bytes(&sample)[i] > 127)
			buf_bytes(&sample)[i] = '_';
	b.text = buf_string(&sample);
	b.len = buf_len(&sample);
	if (b.text) {
		plan->refusal = read_sample(&b);
	} else {
		free(plan);
		plan = NULL;
	}
	buf_free(&sample);
	return plan;
}
