/* Statements are found by their semicolons, and each is read twice: its opening words, then every token for what may
 * stand anywhere, such as a call of set_config. */
#include "sql/effects/walk.h"
#include "sql/split.h"

enum { NESTING_MAX = 2 }; /* the body of a DO block, and dynamic SQL inside it */

static uint32_t walk_text(struct walk *walk, const char *text, size_t len);

/* Reads a string as SQL that may run. */
static void read_nested(struct walk *walk, struct sql_token string)
{
	struct buf text = {0};

	if (!walk->visitor || walk->nesting == NESTING_MAX)
		return;
	/* What could be decoded is read even if the rest could not. */
	(void)sql_token_string(string, walk->dialect, &text);
	if (text.failed) {
		effect_possible(walk, SQL_SET_COMPUTED, NULL);
	} else if (buf_len(&text)) {
		struct walk inner = *walk;

		inner.nesting++;
		walk_text(&inner, (const char *)buf_bytes(&text), buf_len(&text));
	}
	buf_free(&text);
}

static void read_do(struct walk *walk, struct sql_lexer *lexer)
{
	walk->flags |= SQL_EFFECT_BLOCK;
	effect_possible(walk, SQL_SET_BUILTIN, NULL);
	for (struct sql_token token; (token = sql_next(lexer)).kind != SQL_END;)
		if (sql_is_string(token.kind))
			read_nested(walk, token);
}

/* After EXECUTE in a block. */
static void read_dynamic(struct walk *walk, struct sql_lexer lexer)
{
	effect_possible(walk, SQL_DYNAMIC, NULL);
	sql_take_keywords(&lexer, "format", "(");
	if (sql_is_string(sql_peek(lexer).kind))
		read_nested(walk, sql_peek(lexer));
}

/* What the rest of a statement is searched for, and what was found. */
struct body {
	bool runs;           /* the functions that it names are called, not defined or described */
	bool executes;       /* EXECUTE may stand inside it */
	bool reads_settings; /* it names pg_settings */
	bool updates;        /* the place is between UPDATE and SET */
	struct creation creation;
};

static bool mentions(struct sql_lexer lexer, const char *name)
{
	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END;)
		if (sql_token_names(token, name))
			return true;
	return false;
}

static void read_call(struct walk *walk, struct sql_token function, struct sql_lexer arguments, const struct body *body)
{
	if (sql_token_names(function, "set_config"))
		effect_read_set_config(walk, arguments, body->reads_settings);
	else if (sql_token_names(function, "pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock "
	                                   "pg_try_advisory_lock_shared"))
		effect_hold(walk, SQL_EFFECT_LOCK);
	else if (sql_token_names(function, "pg_advisory_unlock pg_advisory_unlock_shared pg_advisory_unlock_all"))
		effect_possible(walk, SQL_RELEASE, NULL);
}

static void read_word(struct walk *walk, struct sql_token previous, struct sql_token token, struct sql_lexer rest,
                      struct body *body)
{
	effect_read_creation(walk, &body->creation, previous, token, rest);
	if (sql_token_is(token, "update") || sql_token_is(token, "set"))
		body->updates = body->runs && sql_token_is(token, "update");
	else if (body->updates && sql_token_names(token, "pg_settings"))
		effect_possible(walk, SQL_SET_BUILTIN, NULL);
	else if (body->executes && sql_token_is(token, "execute") &&
	         sql_token_in(previous, "as explain analyze analyse verbose )"))
		effect_read_statement_name(walk, &rest, SQL_EXECUTE);
	else if (body->executes && sql_token_is(token, "declare"))
		effect_read_declare(walk, rest);
	if (walk->nesting && sql_token_is(token, "execute"))
		read_dynamic(walk, rest);
}

static void read_body(struct walk *walk, struct sql_lexer lexer, struct body *body)
{
	struct sql_token previous = {0};

	body->reads_settings = walk->visitor && mentions(lexer, "pg_settings");
	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END; previous = token) {
		if (token.kind == SQL_WORD || token.kind == SQL_QUOTED_NAME)
			read_word(walk, previous, token, lexer, body);
		else if (body->runs && sql_token_is(token, "("))
			read_call(walk, previous, lexer, body);
	}
	if (body->creation.temp && !body->creation.dropped_on_commit)
		effect_hold(walk, SQL_EFFECT_TEMP);
}

/* After CREATE: whether a query in the statement is run rather than stored. */
static bool creates_from_query(struct sql_lexer lexer)
{
	while (sql_take(&lexer, "local global temp temporary unlogged"))
		;
	return sql_take(&lexer, "table materialized");
}

/* Returns whether the rest of the statement is still to be read. */
static bool read_opening(struct walk *walk, struct sql_token first, struct sql_lexer rest)
{
	if (sql_token_is(first, "set")) {
		effect_read_set(walk, &rest);
	} else if (sql_token_is(first, "reset")) {
		effect_read_reset(walk, &rest);
	} else if (sql_token_is(first, "discard")) {
		effect_certain(walk, sql_take(&rest, "all") && !walk->nesting ? SQL_DISCARD_ALL : SQL_RELEASE, NULL);
	} else if (sql_token_is(first, "deallocate")) {
		effect_read_deallocate(walk, &rest);
	} else if (sql_token_is(first, "listen")) {
		effect_hold(walk, SQL_EFFECT_LISTEN);
	} else if (sql_token_in(first, "unlisten close drop")) {
		effect_possible(walk, SQL_RELEASE, NULL);
	} else if (sql_token_is(first, "do")) {
		read_do(walk, &rest);
	} else if (sql_token_is(first, "prepare")) {
		struct sql_lexer ahead = rest;

		if (walk->visitor && walk->visitor->prepared)
			return true;
		sql_next(&ahead);
		if (sql_take(&ahead, "as ("))
			effect_read_statement_name(walk, &rest, SQL_PREPARE);
	} else {
		if (sql_token_is(first, "execute"))
			effect_read_statement_name(walk, &rest, SQL_EXECUTE);
		else if (sql_token_is(first, "declare"))
			effect_read_declare(walk, rest);
		return !sql_token_in(first, "grant revoke comment alter");
	}
	return false;
}

static void read_statement(struct walk *walk, const char *start, const char *end)
{
	struct sql_lexer whole = sql_lexer_start(start, (size_t)(end - start), walk->dialect);
	struct sql_lexer rest = whole;
	struct sql_token first = sql_next(&rest);

	if (!walk->nesting) {
		walk->start = start;
		walk->end = end;
	}
	if (!read_opening(walk, first, rest))
		return;

	struct body body = {.runs = !sql_token_is(first, "create") || creates_from_query(rest)};
	body.executes = body.runs && sql_token_in(first, "explain create");
	read_body(walk, whole, &body);
}

/* Returns the end of the statement's last token. In procedural code, the words that open a block end one too. */
static const char *statement_end(struct sql_lexer *lexer, struct sql_token first, bool procedural)
{
	bool ends_at_block = procedural && !sql_token_is(first, "create");
	struct sql_split split = {0};
	const char *end = first.text;

	for (struct sql_token token = first; token.kind != SQL_END && !sql_split_ends(&split, token);
	     token = sql_next(lexer)) {
		end = token.text + token.len;
		if (ends_at_block && !split.depth && sql_token_in(token, "begin then else loop"))
			break;
	}
	return end;
}

static uint32_t walk_text(struct walk *walk, const char *text, size_t len)
{
	struct sql_lexer lexer = sql_lexer_start(text, len, walk->dialect);

	for (struct sql_token first; (first = sql_next(&lexer)).kind != SQL_END;) {
		if (sql_token_is(first, ";"))
			continue;
		read_statement(walk, first.text, statement_end(&lexer, first, walk->nesting));
		walk->statement += !walk->nesting;
	}
	return walk->statement;
}

static bool only_renames(struct sql_lexer lexer)
{
	if (!sql_take(&lexer, "set"))
		return false;
	sql_take(&lexer, "session");
	if (!sql_take(&lexer, "application_name") || !sql_take(&lexer, "= to") || !sql_is_string(sql_next(&lexer).kind))
		return false;
	sql_take(&lexer, ";");
	return sql_next(&lexer).kind == SQL_END;
}

uint16_t sql_effects(const char *text, size_t len, struct sql_dialect dialect)
{
	struct walk walk = {.dialect = dialect};

	if (only_renames(sql_lexer_start(text, len, dialect)))
		return SQL_EFFECT_RENAME;
	walk_text(&walk, text, len);
	return walk.flags;
}

uint32_t sql_effects_visit(const char *text, size_t len, struct sql_dialect dialect, const struct sql_visitor *visitor)
{
	struct walk walk = {.visitor = visitor, .dialect = dialect};

	return walk_text(&walk, text, len);
}
