#include "link/server_vacancy.h"

#include "sql/database_command.h"

/* False if there is none. */
static bool skip_to_next_statement(struct sql_lexer *lexer)
{
	struct sql_token token;

	do
		token = sql_next(lexer);
	while (token.kind != SQL_END && !sql_token_is(token, ";"));
	return token.kind != SQL_END;
}

void server_vacate_for(struct server *server, const struct request *request)
{
	const struct shape *shape = request->shape;
	/* Where the pooler has not kept the text of a prepared statement, the shape still has its names. */
	const char *text = request->text ? request->text : (const char *)shape->bytes;
	size_t len = request->text ? request->text_len : shape->len;
	struct sql_lexer lexer = sql_lexer_start(text, len, shape ? shape->dialect : (struct sql_dialect){0});
	/* Of these commands, only a rename can share its text with other statements. */
	bool read_all = shape && shape->class.statements > 1 && len < LARGE_TEXT;
	char name[SQL_NAME_SIZE];

	do {
		if (sql_needs_unused_database(lexer, name))
			vacancy_begin(&server->vacancies, server->shard->pool->database, name);
	} while (read_all && skip_to_next_statement(&lexer));
}
