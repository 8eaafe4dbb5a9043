/* Statements are found by their semicolons, and each is read twice: its opening words, then every token for what may
 * stand anywhere, such as a call of set_config. */
#include "sql/effects/walk.h"
#include "sql/split.h"

enum { NESTING_MAX = 4 };

static uint32_t walk_text(struct walk *walk, const char *text, size_t len);

/* Reads the value of a string as SQL that may run. */
static void read_nested(struct walk *walk, const struct buf *text, bool procedural)
{
	struct walk inner = *walk;

	inner.nesting++;
	inner.procedural = procedural;
	inner.declaring = false;
	if (text->failed || walk->nesting == NESTING_MAX) {
		effect_possible(walk, SQL_DYNAMIC, NULL);
		effect_possible(walk, SQL_SET_COMPUTED, NULL);
	} else if (buf_len(text)) {
		walk_text(&inner, (const char *)buf_bytes(text), buf_len(text));
	}
}

/* After DO, or in a CREATE whose definitions are read: each string is a body. */
static void read_bodies(struct walk *walk, struct sql_lexer lexer)
{
	struct sql_token previous = {0};

	for (struct sql_token token; walk->visitor && (token = sql_next(&lexer)).kind != SQL_END; previous = token) {
		struct buf body = {0};

		if (sql_token_is(previous, "language") && !sql_token_names(token, "plpgsql sql"))
			effect_possible(walk, SQL_DYNAMIC, NULL);
		if (!sql_is_string(token.kind))
			continue;
		/* What could be decoded is read even if the rest could not. */
		if (!sql_token_string(token, walk->dialect, &body) || sql_token_is(sql_peek(lexer), "uescape")) {
			effect_possible(walk, SQL_DYNAMIC, NULL);
			effect_possible(walk, SQL_SET_COMPUTED, NULL);
		}
		read_nested(walk, &body, true);
		buf_free(&body);
	}
}

/* After EXECUTE in PL/pgSQL. */
static void read_dynamic(struct walk *walk, struct sql_lexer lexer)
{
	struct buf text = {0};
	enum string_knowledge knowledge = effect_read_string(walk, &lexer, &text);

	if (knowledge != STRING_EXACT)
		effect_emit(walk, (struct sql_effect){.action = SQL_DYNAMIC, .quoted = knowledge == STRING_QUOTED});
	read_nested(walk, &text, false);
	buf_free(&text);
}

/* What the rest of a statement is searched for, and what was found. */
struct body {
	bool runs;     /* the functions that it names are called, not defined or described */
	bool executes; /* EXECUTE may stand inside it */
	bool updates;  /* the place is between UPDATE and SET */
	struct creation creation;
	struct name_reader names;
};

static bool mentions(struct sql_lexer lexer, const char *list)
{
	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END;)
		if (sql_token_names(token, list))
			return true;
	return false;
}

static void read_word(struct walk *walk, struct sql_token previous, struct sql_token token, struct sql_lexer rest,
                      struct body *body)
{
	char name[SQL_NAME_SIZE];
	bool executes = sql_token_is(token, "execute") && body->runs;

	effect_read_creation(walk, &body->creation, previous, token, rest);
	if (sql_token_is(token, "update") || sql_token_is(token, "set"))
		body->updates = body->runs && sql_token_is(token, "update");
	else if (body->updates && sql_read_name(token, &rest, name) && strcmp(name, "pg_settings") == 0)
		effect_possible(walk, SQL_SET_BUILTIN, NULL);
	else if (executes && body->executes && sql_token_in(previous, "as explain analyze analyse verbose )"))
		effect_read_statement_name(walk, &rest, SQL_EXECUTE);
	else if (executes && walk->procedural && (!previous.len || sql_token_in(previous, "in for query")))
		read_dynamic(walk, rest);
	else if (body->executes && sql_token_is(token, "declare"))
		effect_read_declare(walk, rest);
}

static void read_body(struct walk *walk, struct sql_lexer lexer, struct body *body)
{
	struct sql_token previous = {0};

	if (walk->visitor && mentions(lexer, "pg_settings default")) {
		body->names.reads_settings = mentions(lexer, "pg_settings");
		body->names.sets_default = mentions(lexer, "default");
	}
	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END; previous = token) {
		if (token.kind == SQL_WORD || token.kind == SQL_QUOTED_NAME)
			read_word(walk, previous, token, lexer, body);
		else if (sql_token_is(token, "("))
			body->creation.naming = false;
		if (body->runs)
			effect_read_name(walk, &body->names, token, &lexer);
	}
	if (body->creation.temp && !body->creation.dropped_on_commit)
		effect_hold(walk, SQL_EFFECT_TEMP);
}

/* Whether the expressions in a statement are evaluated, as opposed to being stored or described. */
static bool runs_expressions(struct sql_token first, struct sql_lexer rest)
{
	if (sql_token_is(first, "alter"))
		return sql_take(&rest, "table domain foreign") && mentions(rest, "add using validate expression");
	if (!sql_token_is(first, "create"))
		return !sql_token_in(first, "grant revoke comment security");
	while (sql_take(&rest, "local global temp temporary unlogged unique"))
		;
	if (sql_take(&rest, "table"))
		return mentions(rest, "select execute values table partition");
	return sql_take(&rest, "materialized index");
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
	} else if (sql_token_is(first, "show")) {
		effect_use(walk, SQL_USE_OTHER, "show");
	} else if (sql_token_is(first, "listen")) {
		effect_hold(walk, SQL_EFFECT_LISTEN);
	} else if (sql_token_is(first, "load") && sql_is_string(sql_peek(rest).kind)) {
		effect_hold(walk, SQL_EFFECT_OPAQUE);
	} else if (sql_token_in(first, "unlisten close drop")) {
		effect_possible(walk, SQL_RELEASE, NULL);
	} else if (sql_token_in(first, "create alter") && sql_token_is(sql_peek(rest), "extension")) {
		effect_possible(walk, SQL_DYNAMIC, NULL);
	} else if (sql_token_is(first, "do")) {
		walk->flags |= SQL_EFFECT_BLOCK;
		effect_possible(walk, SQL_SET_BUILTIN, NULL);
		read_bodies(walk, rest);
	} else if (sql_token_is(first, "prepare")) {
		struct sql_lexer ahead = rest;
		char name[SQL_NAME_SIZE];

		if (walk->visitor && walk->visitor->prepared)
			return true;
		sql_read_name(sql_next(&ahead), &ahead, name);
		if (sql_take(&ahead, "as ("))
			effect_read_statement_name(walk, &rest, SQL_PREPARE);
		/* No later EXECUTE can be traced back to what code prepares. */
		return walk->nesting;
	} else {
		if (sql_token_is(first, "execute") && !walk->procedural)
			effect_read_statement_name(walk, &rest, SQL_EXECUTE);
		else if (sql_token_is(first, "declare"))
			effect_read_declare(walk, rest);
		return true;
	}
	return false;
}

/* In PL/pgSQL a variable may be named like a command, and start a declaration or an assignment. */
static bool starts_with_variable(struct walk *walk, struct sql_token first, struct sql_lexer rest)
{
	bool declared = walk->declaring;

	if (!walk->procedural)
		return false;
	if (sql_token_in(first, "declare <<") && !mentions(rest, "hold"))
		walk->declaring = sql_token_is(first, "declare") || mentions(rest, "declare");
	if (walk->declaring && (sql_token_is(first, "begin") || mentions(rest, "begin")))
		walk->declaring = false;
	return declared || sql_take(&rest, ":= = [ .");
}

static void report_ddl(const struct walk *walk, struct sql_token first, struct sql_lexer rest)
{
	if (sql_token_in(first, "create alter drop grant revoke comment security import reassign refresh"))
		effect_use(walk, SQL_USE_DDL, NULL);
	if (sql_token_is(first, "commit") ? sql_take(&rest, "prepared")
	                                  : sql_token_in(first, "create alter import") &&
	                                            !sql_take_keywords(&rest, "temp temporary", "table"))
		effect_use(walk, SQL_USE_DEFINES, NULL);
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
	report_ddl(walk, first, rest);
	if (!starts_with_variable(walk, first, rest) && !read_opening(walk, first, rest))
		return;

	struct body body = {.runs = runs_expressions(first, rest)};
	body.names.defines = walk->visitor && walk->visitor->definitions && sql_token_in(first, "create alter");
	if (!body.runs && walk->visitor && walk->visitor->definitions) {
		body.runs = true;
		read_bodies(walk, rest);
	}
	if (!body.runs && !sql_token_is(first, "create"))
		return;
	body.executes = body.runs && sql_token_in(first, "explain create");
	body.names.writes_all = sql_token_in(first, "truncate refresh");
	if (body.names.writes_all) {
		while (sql_take(&rest, "table materialized view concurrently"))
			;
		whole = rest;
	}
	if (body.names.writes_all && mentions(rest, "cascade"))
		effect_use(walk, SQL_USE_ANY_RELATION, NULL);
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
		read_statement(walk, first.text, statement_end(&lexer, first, walk->procedural));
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
	struct walk walk = {
		.visitor = visitor, .dialect = dialect, .nesting = visitor->code, .procedural = visitor->code};

	return walk_text(&walk, text, len);
}

/* Appends a string, with the strings that || joins to it. In other languages, double quotes make a string too. */
static void read_joined(const struct walk *walk, struct sql_token token, struct sql_lexer *rest, struct buf *out)
{
	if (token.kind == SQL_QUOTED_NAME) {
		buf_add(out, token.text + 1, token.len - 2);
		return;
	}
	for (;;) {
		effect_read_format(walk, token, out);

		struct sql_lexer ahead = *rest;
		if (!sql_take(&ahead, "||"))
			return;
		token = sql_next(&ahead);
		if (!sql_is_string(token.kind)) {
			buf_add_text(out, UNKNOWN_PIECE);
			return;
		}
		*rest = ahead;
	}
}

static void guess_text(struct walk walk, const char *text, size_t len)
{
	struct sql_lexer lexer = sql_lexer_start(text, len, walk.dialect);
	struct sql_token previous = {0};

	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END; previous = token) {
		struct buf value = {0};
		struct walk inner = walk;

		if (!sql_is_string(token.kind) && token.kind != SQL_QUOTED_NAME)
			continue;
		if (sql_token_is(previous, "||"))
			buf_add_text(&value, UNKNOWN_PIECE);
		read_joined(&walk, token, &lexer, &value);
		read_nested(&walk, &value, false);
		if (++inner.nesting < NESTING_MAX && buf_len(&value))
			guess_text(inner, (const char *)buf_bytes(&value), buf_len(&value));
		buf_free(&value);
	}
}

void sql_effects_guess(const char *text, size_t len, struct sql_dialect dialect, const struct sql_visitor *visitor)
{
	guess_text(
		(struct walk){
			.visitor = visitor, .dialect = dialect, .start = text, .end = text + len, .guessing = true},
		text, len);
}
