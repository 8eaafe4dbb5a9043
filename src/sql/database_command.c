#include "sql/database_command.h"

#include <stdio.h>

static bool take_name(struct sql_lexer *lexer, char name[SQL_NAME_SIZE])
{
	return sql_token_name(sql_next(lexer), lexer->dialect, name);
}

/* An option's value is a name, a string, or DEFAULT, which leaves `name` as it is. */
static bool take_value(struct sql_lexer *lexer, char name[SQL_NAME_SIZE])
{
	struct buf value = {0};

	sql_take(lexer, "=");
	if (sql_take(lexer, "default"))
		return true;
	if (!sql_is_string(sql_peek(*lexer).kind))
		return take_name(lexer, name);

	const char *text = sql_token_string(sql_next(lexer), lexer->dialect, &value) ? buf_string(&value) : NULL;
	if (text)
		snprintf(name, SQL_NAME_SIZE, "%s", text);
	buf_free(&value);
	return text;
}

/* Reads the options of CREATE or ALTER DATABASE up to and including this one. False if it is not among them. */
static bool skip_to_option(struct sql_lexer *lexer, const char *option)
{
	char ignored[SQL_NAME_SIZE];

	sql_take(lexer, "with");
	for (struct sql_token token; (token = sql_next(lexer)).kind == SQL_WORD || token.kind == SQL_QUOTED_NAME;) {
		if (sql_token_names(token, option))
			return true;
		sql_take(lexer, "limit"); /* CONNECTION LIMIT */
		sql_take(lexer, "= =- =+");
		sql_take(lexer, "- +");
		take_name(lexer, ignored);
	}
	return false;
}

bool sql_needs_unused_database(struct sql_lexer lexer, char name[SQL_NAME_SIZE])
{
	struct sql_token verb = sql_next(&lexer);

	if (!sql_token_in(verb, "drop alter create") || !sql_take(&lexer, "database"))
		return false;
	if (sql_token_is(verb, "drop")) {
		sql_take_keywords(&lexer, "if", "exists");
		return take_name(&lexer, name);
	}
	if (!take_name(&lexer, name))
		return false;
	if (sql_token_is(verb, "alter"))
		return sql_take(&lexer, "rename") || sql_take_keywords(&lexer, "set", "tablespace") ||
		       (!sql_take(&lexer, "set reset owner") && skip_to_option(&lexer, "tablespace"));
	snprintf(name, SQL_NAME_SIZE, "template1");
	return !skip_to_option(&lexer, "template") || take_value(&lexer, name);
}
