/* SET, RESET and set_config. */
#include "base/list.h"
#include "sql/effects/walk.h"

#include <strings.h>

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
		if (sql_take_keywords(lexer, phrases[i].first, phrases[i].second)) {
			memcpy(name, phrases[i].name, strlen(phrases[i].name) + 1);
			return true;
		}
	}
	for (size_t len = 0; len + SQL_NAME_SIZE < SQL_SETTING_NAME_SIZE;) {
		if (!sql_token_name(sql_next(lexer), lexer->dialect, name + len))
			return false;
		if (!sql_take(lexer, ".")) {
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
	effect_emit(walk, (struct sql_effect){.action = action, .name = name, .certain = certain});
	if (strcmp(name, "session_authorization") == 0)
		effect_emit(walk, (struct sql_effect){.action = action, .name = "role", .certain = certain});
}

static void read_characteristics(struct walk *walk, struct sql_lexer *lexer, enum sql_action action)
{
	for (struct sql_token token; (token = sql_next(lexer)).kind != SQL_END;) {
		if (sql_token_is(token, "isolation"))
			effect_certain(walk, action, "default_transaction_isolation");
		else if (sql_token_in(token, "only write"))
			effect_certain(walk, action, "default_transaction_read_only");
		else if (sql_token_is(token, "deferrable"))
			effect_certain(walk, action, "default_transaction_deferrable");
	}
}

/* What follows the name in a SET. */
static bool sets_default(struct sql_lexer lexer, const char *name)
{
	bool assigned = sql_take(&lexer, "= to");

	if (!assigned && strcmp(name, "client_encoding") == 0 && sql_peek(lexer).kind == SQL_END)
		return true;
	return sql_take(&lexer, !assigned && strcmp(name, "timezone") == 0 ? "default local" : "default");
}

void effect_read_set(struct walk *walk, struct sql_lexer *lexer)
{
	char name[SQL_SETTING_NAME_SIZE];
	struct sql_lexer ahead = *lexer;
	bool local = sql_take_keywords(lexer, "local", NULL);

	if (!local && !sql_take_keywords(&ahead, "session", "authorization characteristics"))
		sql_take_keywords(lexer, "session", NULL);
	if (sql_take_keywords(lexer, "transaction constraints catalog", NULL))
		return;

	enum sql_action set = local ? SQL_SET_LOCAL : SQL_SET;
	enum sql_action reset = local ? SQL_RESET_LOCAL : SQL_RESET;
	if (sql_take_keywords(lexer, "session", "characteristics"))
		read_characteristics(walk, lexer, set);
	else if (read_setting_name(lexer, name))
		emit_setting(walk, sets_default(*lexer, name) ? reset : set, name, true);
	else if (!local)
		effect_possible(walk, SQL_SET_COMPUTED, NULL);
}

void effect_read_reset(struct walk *walk, struct sql_lexer *lexer)
{
	char name[SQL_SETTING_NAME_SIZE];

	if (sql_take(lexer, "all"))
		effect_certain(walk, walk->nesting ? SQL_SET_BUILTIN : SQL_RESET_ALL, NULL);
	else if (sql_take_keywords(lexer, "transaction", NULL))
		return;
	else if (read_setting_name(lexer, name))
		emit_setting(walk, SQL_RESET, name, true);
	else
		effect_possible(walk, SQL_SET_COMPUTED, NULL);
}

/* Consumes a function's argument and the comma or bracket after it. Returns its token if it is only one, perhaps with
 * a cast. */
static struct sql_token read_argument(struct sql_lexer *lexer)
{
	struct sql_lexer ahead = *lexer;
	struct sql_token only = sql_next(&ahead);

	if (sql_take(&ahead, "::"))
		sql_take(&ahead, "text varchar bool boolean");
	if (!sql_token_in(sql_peek(ahead), ", )"))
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
		if (sql_token_is(token, "set_config") && sql_token_is(sql_peek(*lexer), "("))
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

void effect_read_set_config(struct walk *walk, struct sql_lexer lexer, bool reads_settings)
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

		effect_possible(walk, builtin ? SQL_SET_BUILTIN : SQL_SET_COMPUTED, NULL);
	}
}
