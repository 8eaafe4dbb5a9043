#include "sql/transaction.h"

#include "sql/lexer.h"

/* A lexer with its next token already read. */
struct words {
	struct sql_lexer lexer;
	struct sql_token next;
};

static inline bool take(struct words *words, const char *text)
{
	if (!sql_token_is(words->next, text))
		return false;
	words->next = sql_next(&words->lexer);
	return true;
}

static bool take_mode(struct words *words)
{
	if (take(words, "read"))
		return take(words, "only") || take(words, "write");
	if (!take(words, "isolation")) {
		take(words, "not");
		return take(words, "deferrable");
	}
	if (!take(words, "level"))
		return false;
	if (take(words, "read"))
		return take(words, "committed") || take(words, "uncommitted");
	return take(words, "repeatable") ? take(words, "read") : take(words, "serializable");
}

static bool take_modes(struct words *words)
{
	for (bool more = words->next.kind == SQL_WORD; more; more = take(words, ",") || words->next.kind == SQL_WORD)
		if (!take_mode(words))
			return false;
	return true;
}

static enum sql_boundary take_verb(struct words *words)
{
	enum sql_boundary verb = SQL_NO_BOUNDARY;

	if (take(words, "start"))
		return take(words, "transaction") ? SQL_START_TRANSACTION : SQL_NO_BOUNDARY;
	if (take(words, "begin"))
		verb = SQL_BEGIN;
	else if (take(words, "commit") || take(words, "end"))
		verb = SQL_COMMIT;
	else if (take(words, "rollback") || take(words, "abort"))
		verb = SQL_ROLLBACK;
	if (verb && !take(words, "work"))
		take(words, "transaction");
	return verb;
}

enum sql_boundary sql_boundary_of(const char *text, size_t len, struct sql_dialect dialect)
{
	struct words words = {sql_lexer_start(text, len, dialect), {0}};

	words.next = sql_next(&words.lexer);

	enum sql_boundary verb = take_verb(&words);
	if ((verb == SQL_BEGIN || verb == SQL_START_TRANSACTION) && !take_modes(&words))
		return SQL_NO_BOUNDARY;
	take(&words, ";");
	return words.next.kind == SQL_END ? verb : SQL_NO_BOUNDARY;
}
