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

static bool is_name(struct sql_token token)
{
	return token.kind == SQL_WORD || token.kind == SQL_QUOTED_NAME;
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
		if (!sql_read_name(sql_next(lexer), lexer, name + len) || strstr(name, UNKNOWN_PIECE))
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

struct assignment {
	const char *value;
	bool certain, verbatim;
};

static void emit_setting(struct walk *walk, enum sql_action action, const char *name, struct assignment given)
{
	bool certain = given.certain;

	/* Setting it seeds the generator, even with LOCAL, and it has no value to read. */
	if (strcmp(name, "seed") == 0) {
		walk->flags |= SQL_EFFECT_SETTING;
		if (action == SQL_SET || action == SQL_SET_LOCAL)
			effect_hold(walk, SQL_EFFECT_SEED);
		return;
	}
	/* Nothing can be put after a RESET inside a block, so it counts as any other change of value. */
	if (action == SQL_RESET && walk->nesting)
		action = SQL_SET;
	if (action == SQL_RESET_LOCAL && walk->nesting)
		action = SQL_SET_LOCAL;
	effect_emit(walk, (struct sql_effect){.action = action,
	                                      .name = name,
	                                      .certain = certain,
	                                      .value = given.value,
	                                      .verbatim = given.verbatim});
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

/* What follows the name in a SET, if that is one short constant. */
static const char *assigned_value(const struct walk *walk, struct sql_lexer lexer, char value[SQL_VALUE_SIZE])
{
	if (!walk->visitor || !sql_take(&lexer, "= to"))
		return NULL;

	struct sql_token number = sql_peek(lexer);
	if (number.kind != SQL_NUMBER && number.kind != SQL_INTEGER)
		return effect_read_constant(walk, &lexer, value, SQL_VALUE_SIZE) ? value : NULL;
	if (number.len >= SQL_VALUE_SIZE)
		return NULL;
	value[number.len] = '\0';
	return memcpy(value, number.text, number.len);
}

static bool assigns_one_string(struct sql_lexer lexer)
{
	return sql_take(&lexer, "= to") && sql_next(&lexer).kind == SQL_STRING &&
	       (sql_peek(lexer).kind == SQL_END || sql_take(&lexer, ";"));
}

void effect_read_set(struct walk *walk, struct sql_lexer *lexer)
{
	char name[SQL_SETTING_NAME_SIZE], value[SQL_VALUE_SIZE];
	struct sql_lexer ahead = *lexer;
	bool local = sql_take_keywords(lexer, "local", NULL);

	if (!local && !sql_take_keywords(&ahead, "session", "authorization characteristics"))
		sql_take_keywords(lexer, "session", NULL);
	if (sql_take_keywords(lexer, "transaction constraints catalog", NULL) || !is_name(sql_peek(*lexer)))
		return;

	enum sql_action set = local ? SQL_SET_LOCAL : SQL_SET;
	enum sql_action reset = local ? SQL_RESET_LOCAL : SQL_RESET;
	if (sql_take_keywords(lexer, "session", "characteristics"))
		read_characteristics(walk, lexer, set);
	else if (read_setting_name(lexer, name))
		emit_setting(
			walk, sets_default(*lexer, name) ? reset : set, name,
			(struct assignment){assigned_value(walk, *lexer, value), true, assigns_one_string(*lexer)});
	else
		effect_possible(walk, local ? SQL_SET_ANY_LOCAL : SQL_SET_COMPUTED, NULL);
}

void effect_read_reset(struct walk *walk, struct sql_lexer *lexer)
{
	char name[SQL_SETTING_NAME_SIZE];

	if (sql_take(lexer, "all"))
		effect_certain(walk, walk->nesting ? SQL_SET_BUILTIN : SQL_RESET_ALL, NULL);
	else if (sql_take_keywords(lexer, "transaction", NULL) || !is_name(sql_peek(*lexer)))
		return;
	else if (read_setting_name(lexer, name))
		emit_setting(walk, SQL_RESET, name, (struct assignment){.certain = true});
	else
		effect_possible(walk, SQL_SET_COMPUTED, NULL);
}

static bool reads_true(const struct walk *walk, struct sql_lexer *lexer)
{
	static const char *const spellings[] = {"t", "true", "on", "yes", "y", "1", "\1"};
	char value[8];

	if (!effect_read_constant(walk, lexer, value, sizeof(value)))
		return false;
	for (size_t i = 0; i < lengthof(spellings); i++)
		if (strcasecmp(value, spellings[i]) == 0)
			return true;
	return false;
}

void effect_read_set_config(struct walk *walk, struct sql_lexer lexer, bool reads_settings)
{
	char name[SQL_SETTING_NAME_SIZE], value[SQL_VALUE_SIZE];

	walk->flags |= SQL_EFFECT_SETTING;
	if (!walk->visitor)
		return;

	struct sql_lexer ahead = lexer;
	bool builtin = reads_settings && sql_take_keywords(&ahead, "name", ",");
	bool named = effect_read_constant(walk, &lexer, name, sizeof(name));
	bool valued = sql_take(&lexer, ",") && effect_read_constant(walk, &lexer, value, sizeof(value));
	bool local = sql_take(&lexer, ",") && reads_true(walk, &lexer);
	if (named) {
		fold_setting(name, walk->dialect);
		emit_setting(walk, local ? SQL_SET_LOCAL : SQL_SET, name,
		             (struct assignment){.value = valued ? value : NULL});
	} else if (local) {
		effect_possible(walk, SQL_SET_ANY_LOCAL, NULL);
	} else {
		effect_possible(walk, builtin ? SQL_SET_BUILTIN : SQL_SET_COMPUTED, NULL);
	}
}
