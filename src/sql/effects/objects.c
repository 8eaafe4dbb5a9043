/* Prepared statements, cursors and temporary objects. */
#include "sql/effects/walk.h"

void effect_read_statement_name(struct walk *walk, struct sql_lexer *lexer, enum sql_action action)
{
	char name[SQL_NAME_SIZE];
	bool known = sql_read_name(sql_next(lexer), lexer, name) && !strstr(name, UNKNOWN_PIECE);

	if (walk->nesting || !known)
		effect_possible(walk, SQL_CODE_USES_STATEMENT, known ? name : NULL);
	else
		effect_emit(walk,
		            (struct sql_effect){.action = action, .name = name, .certain = action != SQL_EXECUTE});
}

void effect_read_deallocate(struct walk *walk, struct sql_lexer *lexer)
{
	struct sql_lexer ahead = *lexer;

	if (sql_take(&ahead, "prepare") && sql_peek(ahead).kind != SQL_END)
		*lexer = ahead;
	if (!sql_take(lexer, "all"))
		effect_read_statement_name(walk, lexer, SQL_DEALLOCATE);
	else
		effect_certain(walk, walk->nesting ? SQL_CODE_USES_STATEMENT : SQL_DEALLOCATE_ALL, NULL);
}

void effect_read_declare(struct walk *walk, struct sql_lexer lexer)
{
	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END && !sql_token_is(token, "for");)
		if (sql_token_is(token, "with") && sql_take(&lexer, "hold"))
			effect_hold(walk, SQL_EFFECT_CURSOR);
}

/* Whether the name stands for the session's own schema, which it can also give as pg_temp_3 or the like. */
static bool names_temp_schema(struct sql_token token, struct sql_lexer *rest)
{
	char name[SQL_NAME_SIZE];

	return sql_read_name(token, rest, name) && strncmp(name, "pg_temp", strlen("pg_temp")) == 0;
}

/* After CREATE or SELECT ... INTO: whether the object is temporary, as opposed to being called temp. */
static bool reads_temp(struct sql_lexer lexer)
{
	sql_take_keywords(&lexer, "or", "replace");
	sql_take(&lexer, "local global");
	if (!sql_take(&lexer, "temp temporary"))
		return false;

	struct sql_token next = sql_next(&lexer);
	return next.kind == SQL_QUOTED_NAME || (next.kind == SQL_WORD && !sql_token_in(next, "from using"));
}

void effect_read_creation(struct walk *walk, struct creation *creation, struct sql_token previous,
                          struct sql_token token, struct sql_lexer rest)
{
	bool creates = sql_token_is(token, "create");

	if (creates || (sql_token_is(token, "into") && !sql_token_in(previous, "insert merge"))) {
		walk->flags |= SQL_EFFECT_CREATE;
		creation->creates |= creates;
		creation->naming = true;
		creation->temp |= reads_temp(rest);
	} else if (creation->creates && sql_token_is(token, "commit")) {
		creation->dropped_on_commit |= sql_token_is(previous, "on") && sql_take(&rest, "drop");
	} else if (creation->naming && !sql_token_is(previous, ".") && sql_token_in(token, "as on from like")) {
		creation->naming = false;
	} else if (creation->naming && names_temp_schema(token, &rest)) {
		creation->temp |= sql_take(&rest, ".") || sql_token_is(previous, "schema");
	}
}
