/* Prepared statements, cursors and temporary objects. */
#include "sql/effects/walk.h"

void effect_read_statement_name(struct walk *walk, struct sql_lexer *lexer, enum sql_action action)
{
	char name[SQL_NAME_SIZE];

	if (!walk->nesting && sql_token_name(sql_next(lexer), walk->dialect, name))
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
	else if (!walk->nesting)
		effect_certain(walk, SQL_DEALLOCATE_ALL, NULL);
}

void effect_read_declare(struct walk *walk, struct sql_lexer lexer)
{
	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END && !sql_token_is(token, "for");)
		if (sql_token_is(token, "with") && sql_take(&lexer, "hold"))
			effect_hold(walk, SQL_EFFECT_CURSOR);
}

/* After CREATE or SELECT ... INTO: whether the object is temporary, as opposed to being called temp. */
static bool reads_temp(struct sql_lexer lexer)
{
	sql_take_keywords(&lexer, "or", "replace");
	sql_take(&lexer, "local global");
	if (!sql_take(&lexer, "temp temporary")) {
		sql_take(&lexer, "table");
		return sql_token_names(sql_next(&lexer), "pg_temp") && sql_take(&lexer, ".");
	}

	struct sql_token next = sql_next(&lexer);
	return next.kind == SQL_QUOTED_NAME || (next.kind == SQL_WORD && !sql_token_in(next, "from using"));
}

void effect_read_creation(struct walk *walk, struct creation *creation, struct sql_token previous,
                          struct sql_token token, struct sql_lexer rest)
{
	if (sql_token_is(token, "create")) {
		walk->flags |= SQL_EFFECT_CREATE;
		creation->creates = true;
		creation->temp |= reads_temp(rest);
	} else if (sql_token_is(token, "into") && !sql_token_in(previous, "insert merge")) {
		walk->flags |= SQL_EFFECT_CREATE;
		creation->temp |= reads_temp(rest);
	} else if (creation->creates && sql_token_names(token, "pg_temp")) {
		creation->temp |=
			sql_take(&rest, ".") && sql_token_in(previous, "table view sequence function procedure type "
		                                                       "domain aggregate operator exists");
	} else if (creation->creates && sql_token_is(token, "commit")) {
		creation->dropped_on_commit |= sql_token_is(previous, "on") && sql_take(&rest, "drop");
	}
}
