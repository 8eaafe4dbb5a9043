#include "sql/sequence_reads.h"

#include "sql/split.h"

/* After an opening parenthesis: consumes up to its partner, and returns where that starts, or NULL. */
static const char *close_parenthesis(struct sql_lexer *lexer)
{
	size_t depth = 1;

	for (struct sql_token token; (token = sql_next(lexer)).kind != SQL_END;) {
		depth += sql_token_is(token, "(");
		if (sql_token_is(token, ")") && !--depth)
			return token.text;
	}
	return NULL;
}

bool sql_replace_sequence_reads(struct buf *out, const char *text, size_t len, struct sql_dialect dialect,
                                bool (*replace)(void *context, struct buf *out, const char *argument, size_t len),
                                void *context)
{
	struct sql_lexer lexer = sql_lexer_start(text, len, dialect);
	struct sql_split split = {0};
	struct sql_token previous = {0};
	const char *copied = text;
	bool starts = true, runs = false, replaced = false;

	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END; previous = token) {
		struct sql_lexer call = lexer;
		struct sql_token name =
			sql_token_names(token, "pg_catalog") && sql_take(&call, ".") ? sql_next(&call) : token;

		/* Other statements store their expressions, or take no subquery. */
		if (starts)
			runs = sql_token_in(token, "select insert update delete merge with values (");
		starts = sql_split_ends(&split, token);
		if (!runs || !sql_token_names(name, "currval lastval") || !sql_take(&call, "(") ||
		    sql_token_in(previous, ". from join lateral"))
			continue;

		const char *argument = call.pos, *end = close_parenthesis(&call);
		if (!end)
			break;
		buf_add(out, copied, (size_t)(token.text - copied));
		copied = token.text;
		if (replace(context, out, sql_token_names(name, "currval") ? argument : NULL,
		            (size_t)(end - argument))) {
			copied = call.pos;
			replaced = true;
		}
		lexer = call;
	}
	buf_add(out, copied, (size_t)(text + len - copied));
	return replaced;
}
