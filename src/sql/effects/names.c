/* The names in a statement that runs: calls of the functions whose effects are known, and for the visitor, how each
 * name is used. A wrong guess at a name's place can only make it look like that of a missing object, or not. */
#include "base/list.h"
#include "sql/effects/walk.h"

/* Words that can stand before a parenthesis, or where a relation or a type could, and are none of these. */
static const char keywords[] =
	"select from where and or not in any some all exists as on using values having when then else case between "
	"union intersect except distinct lateral array row cast limit offset group to coalesce nullif greatest least "
	"extract substring trim position overlay normalize grouping numeric decimal dec varchar char character bit "
	"float time timestamp interval current_time current_timestamp localtime localtimestamp join like ilike by over "
	"filter materialized varying rollup cube sets zone set conflict returning only table with explain copy stdin "
	"stdout int integer bigint smallint real double boolean operator rows first next default check key unique "
	"analyze vacuum if of return for program";

#define SLOT_MAKERS \
	"pg_create_physical_replication_slot pg_create_logical_replication_slot " \
	"pg_copy_physical_replication_slot pg_copy_logical_replication_slot"

bool sql_function_effect(const char *name, struct sql_effect *effect)
{
	static const struct {
		const char *names;
		struct sql_effect effect;
	} functions[] = {
		{"set_config", {.action = SQL_SET_COMPUTED}},
		{"pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock pg_try_advisory_lock_shared",
	         {.action = SQL_HOLD, .held = SQL_EFFECT_LOCK}},
		{"pg_advisory_unlock pg_advisory_unlock_shared pg_advisory_unlock_all", {.action = SQL_RELEASE}},
		{"setseed", {.action = SQL_HOLD, .held = SQL_EFFECT_SEED}},
		{"currval", {.action = SQL_CURRVAL, .name = "currval"}},
		{"lastval", {.action = SQL_CURRVAL, .name = "lastval"}},
		{"pg_prepared_statement", {.action = SQL_LIST_STATEMENTS}},
		{"set_limit", {.action = SQL_SET, .name = "pg_trgm.similarity_threshold"}},
		{"dblink_connect dblink_connect_u pg_backup_start pg_start_backup pg_replication_origin_session_setup "
	         "isn_weak sepgsql_setcon " SLOT_MAKERS,
	         {.action = SQL_HOLD, .held = SQL_EFFECT_OPAQUE}},
		{"query_to_xml query_to_xml_and_xmlschema table_to_xml table_to_xml_and_xmlschema schema_to_xml "
	         "schema_to_xml_and_xmlschema database_to_xml database_to_xml_and_xmlschema query_to_xmlschema "
	         "ts_stat ts_rewrite crosstab crosstab2 crosstab3 crosstab4 connectby xpath_table",
	         {.action = SQL_DYNAMIC}},
	};
	struct sql_token word = {name, strlen(name), SQL_WORD};

	if (word.len < strlen("setseed"))
		return false;
	for (size_t i = 0; i < lengthof(functions); i++) {
		if (sql_token_in(word, functions[i].names)) {
			*effect = functions[i].effect;
			return true;
		}
	}
	return false;
}

/* After "nextval(". The argument is a name in a string, perhaps qualified. */
static void read_sequence(const struct walk *walk, struct sql_lexer arguments)
{
	char text[SQL_SETTING_NAME_SIZE], name[SQL_NAME_SIZE];
	bool known = effect_read_constant(walk, &arguments, text, sizeof(text));
	struct sql_lexer parts = sql_lexer_start(text, known ? strlen(text) : 0, walk->dialect);

	do
		known = sql_token_name(sql_next(&parts), walk->dialect, name);
	while (known && sql_take(&parts, "."));
	effect_use(walk, SQL_USE_SEQUENCE, known && sql_next(&parts).kind == SQL_END ? name : NULL);
}

/* After the parenthesis of one of SLOT_MAKERS, whose third argument ties the slot to the session. */
static bool makes_lasting_slot(struct sql_lexer arguments)
{
	size_t depth = 1, commas = 0;

	for (struct sql_token token; depth && (token = sql_next(&arguments)).kind != SQL_END;) {
		if (sql_token_names(token, "temporary"))
			return false;
		depth += sql_token_in(token, "( [");
		depth -= sql_token_in(token, ") ]");
		if (depth == 1 && sql_token_is(token, ",") && ++commas == 2)
			return sql_take(&arguments, "false") && sql_take(&arguments, ", )");
	}
	return true;
}

/* `arguments` stands after the opening parenthesis, or is NULL for attribute notation. */
static void read_call(struct walk *walk, const struct name_reader *reader, const char *name,
                      const struct sql_lexer *arguments)
{
	struct sql_effect effect;

	if (strcmp(name, "set_config") == 0) {
		if (arguments)
			effect_read_set_config(walk, *arguments, reader->reads_settings);
	} else if (sql_function_effect(name, &effect)) {
		if (!arguments || !sql_token_in((struct sql_token){name, strlen(name), SQL_WORD}, SLOT_MAKERS) ||
		    !makes_lasting_slot(*arguments))
			effect_emit(walk, effect);
	} else if (walk->visitor && (strcmp(name, "nextval") == 0 || strcmp(name, "setval") == 0)) {
		if (arguments)
			read_sequence(walk, *arguments);
		else
			effect_use(walk, SQL_USE_SEQUENCE, NULL);
	}
}

static uint64_t depth_bit(const struct name_reader *reader)
{
	return reader->depth < 64 ? UINT64_C(1) << reader->depth : 0;
}

/* What the tokens before it say of a name that starts here. */
static enum sql_use place_of_name(const struct name_reader *reader)
{
	struct sql_token before = reader->before[0], earlier = reader->before[1];

	if (sql_token_is(before, "::"))
		return SQL_USE_TYPE;
	if ((sql_token_is(before, "into") && sql_token_in(earlier, "insert merge")) ||
	    (sql_token_is(before, "copy") && !earlier.len))
		return SQL_USE_INSERT;
	if (sql_token_is(before, "update") && !sql_token_in(earlier, "for key do then"))
		return reader->sets_default ? SQL_USE_INSERT : SQL_USE_WRITE;
	if (reader->writes_all || (sql_token_is(before, "from") && sql_token_is(earlier, "delete")))
		return SQL_USE_WRITE;
	if (sql_token_in(before, "join table") ||
	    ((reader->from_lists & depth_bit(reader)) && sql_token_in(before, "from using ,") &&
	     !sql_token_is(earlier, "distinct")))
		return SQL_USE_READ;
	return SQL_USE_OTHER;
}

static void follow_clauses(struct name_reader *reader, struct sql_token token)
{
	if (sql_token_is(token, "(")) {
		reader->depth++;
		reader->queries &= ~depth_bit(reader);
		reader->from_lists &= ~depth_bit(reader);
	} else if (sql_token_is(token, ")")) {
		reader->depth -= reader->depth > 0;
	} else if (sql_token_is(token, "from") && !sql_token_is(reader->before[0], "distinct")) {
		reader->from_lists |= reader->queries & depth_bit(reader);
	} else if (sql_token_in(token, "select update delete where group order having window returning for set")) {
		reader->from_lists &= ~depth_bit(reader);
		reader->queries |= sql_token_in(token, "select update delete") ? depth_bit(reader) : 0;
	}
}

/* Whether the name that `rest` stands after is being given to a WITH query. */
static bool defines_query(struct sql_lexer rest)
{
	if (sql_take(&rest, "(")) {
		do
			sql_next(&rest);
		while (sql_take(&rest, ","));
		sql_take(&rest, ")");
	}
	return sql_take(&rest, "as") && sql_take(&rest, "( materialized not") && !sql_take(&rest, ")");
}

static enum sql_use use_of_name(const struct name_reader *reader, struct sql_token token, struct sql_lexer rest,
                                bool qualified)
{
	struct sql_token before = reader->before[0];
	bool called = sql_token_is(sql_peek(rest), "(");

	if (sql_token_is(sql_peek(rest), "."))
		return qualified ? SQL_USE_ATTRIBUTE : SQL_USE_OTHER;
	if (!qualified && sql_token_in(before, "with recursive ,") && defines_query(rest))
		return SQL_USE_WITH;
	if (reader->place == SQL_USE_WRITE || reader->place == SQL_USE_INSERT)
		return reader->place;
	if (!called && reader->place == SQL_USE_OTHER)
		return qualified ? SQL_USE_ATTRIBUTE : SQL_USE_OTHER;
	if (!qualified && sql_token_in(token, keywords))
		return SQL_USE_OTHER;
	if (!called || reader->place == SQL_USE_TYPE)
		return reader->place;
	/* There, the parenthesis opens a list of columns, a type's modifiers or a prepared statement's arguments. */
	return !qualified && sql_token_in(before, "as ) execute prepare") ? SQL_USE_OTHER : SQL_USE_CALL;
}

static void report_operator(const struct walk *walk, struct sql_token token)
{
	char name[SQL_NAME_SIZE] = {0};

	memcpy(name, token.text, token.len < sizeof(name) ? token.len : sizeof(name) - 1);
	if (strcmp(name, "=>") != 0)
		effect_use(walk, SQL_USE_OPERATOR, strcmp(name, "!=") == 0 ? "<>" : name);
}

/* The operators that a keyword stands for. */
static void report_keyword(const struct walk *walk, struct sql_token token)
{
	static const char *const meanings[][3] = {
		{"like", "~~", "!~~"},   {"ilike", "~~*", "!~~*"}, {"similar", "~", "!~"},
		{"between", "<=", ">="}, {"between", "<", ">"},    {"in case nullif distinct using natural", "=", "<>"},
	};

	for (size_t i = 0; i < lengthof(meanings); i++) {
		if (sql_token_in(token, meanings[i][0])) {
			effect_use(walk, SQL_USE_OPERATOR, meanings[i][1]);
			effect_use(walk, SQL_USE_OPERATOR, meanings[i][2]);
		}
	}
}

static void read_name(struct walk *walk, struct name_reader *reader, struct sql_token token, struct sql_lexer *rest)
{
	const char *end = rest->pos;
	char name[SQL_NAME_SIZE];
	bool known = sql_read_name(token, rest, name);
	struct sql_lexer arguments = *rest;
	bool called = sql_take(&arguments, "(");

	/* The string of an UESCAPE clause is no part of the shape. */
	if (rest->pos != end)
		walk->flags |= SQL_EFFECT_BLOCK;
	if (called || reader->qualified || (reader->defines && sql_token_is(reader->before[0], "=")))
		read_call(walk, reader, name, called ? &arguments : NULL);
	if (strcmp(name, "pg_prepared_statements") == 0)
		effect_possible(walk, SQL_LIST_STATEMENTS, NULL);
	if (!walk->visitor || !walk->visitor->use)
		return;
	if (!reader->qualified) {
		reader->place = place_of_name(reader);
		report_keyword(walk, token);
	}

	enum sql_use use = use_of_name(reader, token, *rest, reader->qualified);
	if (known && !strstr(name, UNKNOWN_PIECE))
		effect_use(walk, reader->defines ? SQL_USE_DEFINITION : use, name);
	else if (use == SQL_USE_READ || use == SQL_USE_WRITE || use == SQL_USE_INSERT)
		effect_use(walk, SQL_USE_ANY_RELATION, NULL);
	else if (!known || use == SQL_USE_CALL || use == SQL_USE_TYPE)
		effect_use(walk, SQL_USE_ANY, NULL);
}

void effect_read_name(struct walk *walk, struct name_reader *reader, struct sql_token token, struct sql_lexer *rest)
{
	bool is_name = token.kind == SQL_WORD || token.kind == SQL_QUOTED_NAME;

	if (sql_token_is(token, ".")) {
		reader->qualified = true;
		if (sql_token_in(reader->before[0], ") ]"))
			reader->place = SQL_USE_OTHER;
		return;
	}
	if (!reader->qualified && sql_token_is(token, "only"))
		return;
	if (is_name)
		read_name(walk, reader, token, rest);
	else if (token.kind == SQL_OPERATOR)
		report_operator(walk, token);
	if (reader->qualified) {
		reader->qualified = false;
		return;
	}
	if (walk->visitor && walk->visitor->use && !sql_is_literal(token.kind) && !sql_token_is(token, ","))
		follow_clauses(reader, token);
	reader->before[1] = reader->before[0];
	reader->before[0] = token;
}
