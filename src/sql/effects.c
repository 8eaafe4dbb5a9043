/* Statements are found by their semicolons, and each is read twice: its opening words, then every token for what may
 * stand anywhere, such as a call of set_config. */
#include "sql/effects.h"

#include "base/list.h"
#include "sql/split.h"

#include <strings.h>

enum { NESTING_MAX = 2 }; /* the body of a DO block, and dynamic SQL inside it */

struct walk {
	const struct sql_visitor *visitor; /* NULL if only the flags are wanted */
	struct sql_dialect dialect;
	const char *start, *end; /* the present statement */
	uint32_t statement;
	uint16_t flags;
	uint8_t nesting;
};

static uint32_t walk_text(struct walk *walk, const char *text, size_t len);

static void emit(struct walk *walk, struct sql_effect effect)
{
	static const uint16_t flags[] = {
		[SQL_SET] = SQL_EFFECT_SETTING,
		[SQL_SET_LOCAL] = SQL_EFFECT_SETTING,
		[SQL_SET_BUILTIN] = SQL_EFFECT_SETTING,
		[SQL_SET_COMPUTED] = SQL_EFFECT_SETTING,
		[SQL_DYNAMIC] = SQL_EFFECT_SETTING,
		[SQL_RESET] = SQL_EFFECT_SETTING | SQL_EFFECT_RESET,
		[SQL_RESET_LOCAL] = SQL_EFFECT_SETTING | SQL_EFFECT_RESET,
		[SQL_RESET_ALL] = SQL_EFFECT_SETTING | SQL_EFFECT_RESET,
		[SQL_DISCARD_ALL] = SQL_EFFECT_SETTING | SQL_EFFECT_RESET | SQL_EFFECT_PREPARED | SQL_EFFECT_RELEASE,
		[SQL_PREPARE] = SQL_EFFECT_PREPARED,
		[SQL_EXECUTE] = SQL_EFFECT_PREPARED,
		[SQL_DEALLOCATE] = SQL_EFFECT_PREPARED,
		[SQL_DEALLOCATE_ALL] = SQL_EFFECT_PREPARED,
		[SQL_HOLD] = 0,
		[SQL_RELEASE] = SQL_EFFECT_RELEASE,
	};

	walk->flags |= flags[effect.action] | effect.held;
	effect.certain &= !walk->nesting;
	effect.statement = walk->statement;
	effect.start = walk->start;
	effect.end = walk->end;
	if (walk->visitor)
		walk->visitor->visit(walk->visitor->context, &effect);
}

static void emit_certain(struct walk *walk, enum sql_action action, const char *name)
{
	emit(walk, (struct sql_effect){.action = action, .name = name, .certain = true});
}

static void emit_possible(struct walk *walk, enum sql_action action, const char *name)
{
	emit(walk, (struct sql_effect){.action = action, .name = name});
}

static void emit_hold(struct walk *walk, uint16_t held)
{
	emit(walk, (struct sql_effect){.action = SQL_HOLD, .held = held});
}

static struct sql_token peek(struct sql_lexer lexer)
{
	return sql_next(&lexer);
}

/* Consumes the next token if it is one of these. */
static bool take(struct sql_lexer *lexer, const char *list)
{
	struct sql_lexer ahead = *lexer;

	if (!sql_token_in(sql_next(&ahead), list))
		return false;
	*lexer = ahead;
	return true;
}

/* Consumes the words only if they are keywords here, and not the start of a name such as local.mode. */
static bool take_keywords(struct sql_lexer *lexer, const char *first, const char *second)
{
	struct sql_lexer ahead = *lexer;

	if (!take(&ahead, first) || (second && !take(&ahead, second)) || sql_token_is(peek(ahead), "."))
		return false;
	*lexer = ahead;
	return true;
}

/* Setting names match in any case, however they were quoted. */
static void fold_setting(char name[SQL_SETTING_NAME_SIZE], struct sql_dialect dialect)
{
	static const char *const aliases[][2] = {{"sort_mem", "work_mem"}, {"vacuum_mem", "maintenance_work_mem"}};
	size_t len = strlen(name);

	for (size_t i = 0; i < len; i += sql_char_length(dialect, name + i, len - i))
		if (name[i] >= 'A' && name[i] <= 'Z')
			name[i] += 'a' - 'A';
	for (size_t i = 0; i < lengthof(aliases); i++)
		if (strcmp(name, aliases[i][0]) == 0)
			memcpy(name, aliases[i][1], strlen(aliases[i][1]) + 1);
}

static bool read_setting_name(struct sql_lexer *lexer, char name[SQL_SETTING_NAME_SIZE])
{
	static const struct {
		const char *first, *second, *name;
	} phrases[] = {
		{"time", "zone", "timezone"},       {"session", "authorization", "session_authorization"},
		{"xml", "option", "xmloption"},     {"schema", NULL, "search_path"},
		{"names", NULL, "client_encoding"},
	};

	for (size_t i = 0; i < lengthof(phrases); i++) {
		if (take_keywords(lexer, phrases[i].first, phrases[i].second)) {
			memcpy(name, phrases[i].name, strlen(phrases[i].name) + 1);
			return true;
		}
	}
	for (size_t len = 0; len + SQL_NAME_SIZE < SQL_SETTING_NAME_SIZE;) {
		if (!sql_token_name(sql_next(lexer), lexer->dialect, name + len))
			return false;
		if (!take(lexer, ".")) {
			fold_setting(name, lexer->dialect);
			return true;
		}
		len = strlen(name);
		name[len++] = '.';
	}
	return false;
}

static void emit_setting(struct walk *walk, enum sql_action action, const char *name, bool certain)
{
	/* Nothing can be put after a RESET inside a block, so it counts as any other change of value. */
	if (action == SQL_RESET && walk->nesting)
		action = SQL_SET;
	if (action == SQL_RESET_LOCAL && walk->nesting)
		action = SQL_SET_LOCAL;
	emit(walk, (struct sql_effect){.action = action, .name = name, .certain = certain});
	if (strcmp(name, "session_authorization") == 0)
		emit(walk, (struct sql_effect){.action = action, .name = "role", .certain = certain});
}

static void read_characteristics(struct walk *walk, struct sql_lexer *lexer, enum sql_action action)
{
	for (struct sql_token token; (token = sql_next(lexer)).kind != SQL_END;) {
		if (sql_token_is(token, "isolation"))
			emit_certain(walk, action, "default_transaction_isolation");
		else if (sql_token_in(token, "only write"))
			emit_certain(walk, action, "default_transaction_read_only");
		else if (sql_token_is(token, "deferrable"))
			emit_certain(walk, action, "default_transaction_deferrable");
	}
}

/* What follows the name in a SET. */
static bool sets_default(struct sql_lexer lexer, const char *name)
{
	bool assigned = take(&lexer, "= to");

	if (!assigned && strcmp(name, "client_encoding") == 0 && peek(lexer).kind == SQL_END)
		return true;
	return take(&lexer, !assigned && strcmp(name, "timezone") == 0 ? "default local" : "default");
}

static void read_set(struct walk *walk, struct sql_lexer *lexer)
{
	char name[SQL_SETTING_NAME_SIZE];
	struct sql_lexer ahead = *lexer;
	bool local = take_keywords(lexer, "local", NULL);

	if (!local && !take_keywords(&ahead, "session", "authorization characteristics"))
		take_keywords(lexer, "session", NULL);
	if (take_keywords(lexer, "transaction constraints catalog", NULL))
		return;

	enum sql_action set = local ? SQL_SET_LOCAL : SQL_SET;
	enum sql_action reset = local ? SQL_RESET_LOCAL : SQL_RESET;
	if (take_keywords(lexer, "session", "characteristics"))
		read_characteristics(walk, lexer, set);
	else if (read_setting_name(lexer, name))
		emit_setting(walk, sets_default(*lexer, name) ? reset : set, name, true);
	else if (!local)
		emit_possible(walk, SQL_SET_COMPUTED, NULL);
}

static void read_reset(struct walk *walk, struct sql_lexer *lexer)
{
	char name[SQL_SETTING_NAME_SIZE];

	if (take(lexer, "all"))
		emit_certain(walk, walk->nesting ? SQL_SET_BUILTIN : SQL_RESET_ALL, NULL);
	else if (take_keywords(lexer, "transaction", NULL))
		return;
	else if (read_setting_name(lexer, name))
		emit_setting(walk, SQL_RESET, name, true);
	else
		emit_possible(walk, SQL_SET_COMPUTED, NULL);
}

static void read_statement_name(struct walk *walk, struct sql_lexer *lexer, enum sql_action action)
{
	char name[SQL_NAME_SIZE];

	if (!walk->nesting && sql_token_name(sql_next(lexer), walk->dialect, name))
		emit(walk, (struct sql_effect){.action = action, .name = name, .certain = action != SQL_EXECUTE});
}

static void read_deallocate(struct walk *walk, struct sql_lexer *lexer)
{
	struct sql_lexer ahead = *lexer;

	if (take(&ahead, "prepare") && peek(ahead).kind != SQL_END)
		*lexer = ahead;
	if (!take(lexer, "all"))
		read_statement_name(walk, lexer, SQL_DEALLOCATE);
	else if (!walk->nesting)
		emit_certain(walk, SQL_DEALLOCATE_ALL, NULL);
}

static void read_declare(struct walk *walk, struct sql_lexer lexer)
{
	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END && !sql_token_is(token, "for");)
		if (sql_token_is(token, "with") && take(&lexer, "hold"))
			emit_hold(walk, SQL_EFFECT_CURSOR);
}

/* Reads a string as SQL that may run. */
static void read_nested(struct walk *walk, struct sql_token string)
{
	struct buf text = {0};

	if (!walk->visitor || walk->nesting == NESTING_MAX)
		return;
	/* What could be decoded is read even if the rest could not. */
	(void)sql_token_string(string, walk->dialect, &text);
	if (text.failed) {
		emit_possible(walk, SQL_SET_COMPUTED, NULL);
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
	emit_possible(walk, SQL_SET_BUILTIN, NULL);
	for (struct sql_token token; (token = sql_next(lexer)).kind != SQL_END;)
		if (sql_is_string(token.kind))
			read_nested(walk, token);
}

/* Consumes a function's argument and the comma or bracket after it. Returns its token if it is only one, perhaps with
 * a cast. */
static struct sql_token read_argument(struct sql_lexer *lexer)
{
	struct sql_lexer ahead = *lexer;
	struct sql_token only = sql_next(&ahead);

	if (take(&ahead, "::"))
		take(&ahead, "text varchar bool boolean");
	if (!sql_token_in(peek(ahead), ", )"))
		only.kind = SQL_END;

	size_t depth = 0;
	for (struct sql_token token; (token = sql_next(lexer)).kind != SQL_END;) {
		if (!depth && sql_token_in(token, ", )"))
			break;
		if (sql_token_in(token, "( ["))
			depth++;
		else if (depth && sql_token_in(token, ") ]"))
			depth--;
		/* Calls inside calls would make this quadratic. */
		if (sql_token_is(token, "set_config") && sql_token_is(peek(*lexer), "("))
			lexer->pos = lexer->end;
	}
	return only;
}

/* The value of a string constant or a bound parameter, if it is known and fits. */
static bool argument_value(const struct walk *walk, struct sql_token token, char *out, size_t size)
{
	const struct sql_visitor *visitor = walk->visitor;
	struct buf decoded = {0};
	const char *value = NULL;
	size_t len = 0;

	if (token.kind == SQL_PARAMETER && token.len <= sizeof("$65535") && visitor->bound && !walk->nesting) {
		uint32_t number = 0;

		for (size_t i = 1; i < token.len; i++)
			number = number * 10 + (uint32_t)(token.text[i] - '0');
		if (!visitor->bound(visitor->context, number, &value, &len))
			value = NULL;
	} else if (sql_is_string(token.kind) && sql_token_string(token, walk->dialect, &decoded)) {
		value = buf_string(&decoded);
		len = buf_len(&decoded);
	}

	bool known = value && len < size;
	if (known) {
		memcpy(out, value, len);
		out[len] = '\0';
	}
	buf_free(&decoded);
	return known;
}

static bool is_true(const struct walk *walk, struct sql_token token)
{
	static const char *const spellings[] = {"t", "true", "on", "yes", "y", "1", "\1"};
	char value[8];

	if (!argument_value(walk, token, value, sizeof(value)))
		return token.kind == SQL_WORD && sql_token_is(token, "true");
	for (size_t i = 0; i < lengthof(spellings); i++)
		if (strcasecmp(value, spellings[i]) == 0)
			return true;
	return false;
}

static void read_set_config(struct walk *walk, struct sql_lexer lexer, bool reads_settings)
{
	char name[SQL_SETTING_NAME_SIZE];

	walk->flags |= SQL_EFFECT_SETTING;
	if (!walk->visitor)
		return;

	struct sql_token first = read_argument(&lexer);
	read_argument(&lexer);
	bool local = is_true(walk, read_argument(&lexer));
	if (argument_value(walk, first, name, sizeof(name))) {
		fold_setting(name, walk->dialect);
		emit_setting(walk, local ? SQL_SET_LOCAL : SQL_SET, name, false);
	} else if (!local) {
		bool builtin = reads_settings && first.kind == SQL_WORD && sql_token_is(first, "name");

		emit_possible(walk, builtin ? SQL_SET_BUILTIN : SQL_SET_COMPUTED, NULL);
	}
}

/* What the rest of a statement is searched for, and what was found. */
struct body {
	bool creates;        /* CREATE */
	bool runs;           /* the functions that it names are called, not defined or described */
	bool executes;       /* EXECUTE may stand inside it */
	bool updates;        /* UPDATE */
	bool reads_settings; /* it names pg_settings */
	bool temp, dropped_on_commit;
};

static bool is_named(struct sql_token token, const char *list)
{
	if (token.kind == SQL_QUOTED_NAME && token.text[0] == '"')
		token = (struct sql_token){token.text + 1, token.len - 2, SQL_WORD};
	return token.kind == SQL_WORD && sql_token_in(token, list);
}

static bool mentions(struct sql_lexer lexer, const char *name)
{
	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END;)
		if (is_named(token, name))
			return true;
	return false;
}

static void read_call(struct walk *walk, struct sql_token function, struct sql_lexer arguments, const struct body *body)
{
	if (is_named(function, "set_config"))
		read_set_config(walk, arguments, body->reads_settings);
	else if (is_named(function, "pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock "
	                            "pg_try_advisory_lock_shared"))
		emit_hold(walk, SQL_EFFECT_LOCK);
	else if (is_named(function, "pg_advisory_unlock pg_advisory_unlock_shared pg_advisory_unlock_all"))
		emit_possible(walk, SQL_RELEASE, NULL);
}

/* After CREATE or SELECT ... INTO: whether the object is temporary, as opposed to being called temp. */
static bool reads_temp(struct sql_lexer lexer)
{
	take_keywords(&lexer, "or", "replace");
	take(&lexer, "local global");
	if (!take(&lexer, "temp temporary")) {
		take(&lexer, "table");
		return is_named(sql_next(&lexer), "pg_temp") && take(&lexer, ".");
	}

	struct sql_token next = sql_next(&lexer);
	return next.kind == SQL_QUOTED_NAME || (next.kind == SQL_WORD && !sql_token_in(next, "from using"));
}

static void read_word(struct walk *walk, struct sql_token previous, struct sql_token token, struct sql_lexer rest,
                      struct body *body)
{
	if (sql_token_is(token, "create")) {
		walk->flags |= SQL_EFFECT_CREATE;
		body->creates = true;
		body->temp |= reads_temp(rest);
	} else if (sql_token_is(token, "into") && !sql_token_in(previous, "insert merge")) {
		walk->flags |= SQL_EFFECT_CREATE;
		body->temp |= reads_temp(rest);
	} else if (body->creates && is_named(token, "pg_temp")) {
		body->temp |= take(&rest, ".") && sql_token_in(previous, "table view sequence function procedure type "
		                                                         "domain aggregate operator exists");
	} else if (body->creates && sql_token_is(token, "commit")) {
		body->dropped_on_commit |= sql_token_is(previous, "on") && take(&rest, "drop");
	} else if (body->executes && sql_token_is(token, "execute") &&
	           sql_token_in(previous, "as explain analyze analyse verbose )")) {
		read_statement_name(walk, &rest, SQL_EXECUTE);
	} else if (body->executes && sql_token_is(token, "declare")) {
		read_declare(walk, rest);
	}
}

static void read_body(struct walk *walk, struct sql_lexer lexer, struct body *body)
{
	struct sql_token previous = {0};

	body->reads_settings = (walk->visitor || body->updates) && mentions(lexer, "pg_settings");
	if (body->updates && body->reads_settings)
		emit_possible(walk, SQL_SET_BUILTIN, NULL);
	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END; previous = token) {
		if (token.kind == SQL_WORD || token.kind == SQL_QUOTED_NAME)
			read_word(walk, previous, token, lexer, body);
		else if (body->runs && sql_token_is(token, "("))
			read_call(walk, previous, lexer, body);
		if (walk->nesting && sql_token_is(token, "execute")) {
			struct sql_lexer ahead = lexer;

			emit_possible(walk, SQL_DYNAMIC, NULL);
			take_keywords(&ahead, "format", "(");
			if (sql_is_string(peek(ahead).kind))
				read_nested(walk, peek(ahead));
		}
	}
	if (body->temp && !body->dropped_on_commit)
		emit_hold(walk, SQL_EFFECT_TEMP);
}

/* After CREATE: whether a query in the statement is run rather than stored. */
static bool creates_from_query(struct sql_lexer lexer)
{
	while (take(&lexer, "local global temp temporary unlogged"))
		;
	return take(&lexer, "table materialized");
}

/* Returns whether the rest of the statement is still to be read. */
static bool read_opening(struct walk *walk, struct sql_token first, struct sql_lexer rest)
{
	if (sql_token_is(first, "set")) {
		read_set(walk, &rest);
	} else if (sql_token_is(first, "reset")) {
		read_reset(walk, &rest);
	} else if (sql_token_is(first, "discard")) {
		emit_certain(walk, take(&rest, "all") && !walk->nesting ? SQL_DISCARD_ALL : SQL_RELEASE, NULL);
	} else if (sql_token_is(first, "deallocate")) {
		read_deallocate(walk, &rest);
	} else if (sql_token_is(first, "listen")) {
		emit_hold(walk, SQL_EFFECT_LISTEN);
	} else if (sql_token_in(first, "unlisten close drop")) {
		emit_possible(walk, SQL_RELEASE, NULL);
	} else if (sql_token_is(first, "do")) {
		read_do(walk, &rest);
	} else if (sql_token_is(first, "prepare")) {
		struct sql_lexer ahead = rest;

		if (walk->visitor && walk->visitor->prepared)
			return true;
		sql_next(&ahead);
		if (take(&ahead, "as ("))
			read_statement_name(walk, &rest, SQL_PREPARE);
	} else {
		if (sql_token_is(first, "execute"))
			read_statement_name(walk, &rest, SQL_EXECUTE);
		else if (sql_token_is(first, "declare"))
			read_declare(walk, rest);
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

	struct body body = {
		.runs = !sql_token_is(first, "create") || creates_from_query(rest),
		.updates = sql_token_is(first, "update"),
	};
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
	if (!take(&lexer, "set"))
		return false;
	take(&lexer, "session");
	if (!take(&lexer, "application_name") || !take(&lexer, "= to") || !sql_is_string(sql_next(&lexer).kind))
		return false;
	take(&lexer, ";");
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
