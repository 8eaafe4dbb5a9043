#include "sql/normalise.h"

#include "base/text.h"

enum { PARAMETER_MAX = 65535 };

/* What a statement's first words say about the bare words that follow. */
enum grammar {
	PLAIN,
	DEFINITION,      /* CREATE or ALTER, before it is known of what */
	ACCOUNT,         /* of a role, database or the system: may have PASSWORD word, and SET */
	ROUTINE,         /* of a function or procedure: may have several SET clauses among others */
	ROUTINE_SETTING, /* in such a clause: the value is the list that follows = or TO */
	OBJECT,          /* of anything else */
	OPTIONS,         /* inside its WITH (...) or SET (...): the value is the word that follows = */
	ARGUMENTS,       /* after a trigger's EXECUTE FUNCTION, which takes each word as a string */
	SETTING,         /* after SET: the value is all that follows = or TO */
	NAMES_LAST,      /* SAVEPOINT name */
	NAMES_SECOND,    /* DECLARE name ... */
};

struct writer {
	struct sql_outline rest;
	struct buf *out;
	size_t start;
	struct sql_token before[2]; /* nearest first */
	const char *written;        /* the end of the last token that was dealt with */
	unsigned parameters;
	unsigned position; /* of the token in its statement */
	enum grammar grammar;
	bool parsed, misquoted, truncated;
};

static struct sql_token peek(const struct writer *w)
{
	struct sql_outline ahead = w->rest;

	return sql_outline_next(&ahead);
}

static bool ends_statement(struct sql_token token)
{
	return token.kind == SQL_END || sql_token_is(token, ";");
}

static bool has_statement(struct sql_outline rest)
{
	struct sql_outline statement;

	return sql_outline_statement(&rest, &statement);
}

static unsigned parameter_number(struct sql_token token)
{
	unsigned number = 0;

	for (size_t i = 1; i < token.len && sql_is_digit(token.text[i]) && number <= PARAMETER_MAX; i++)
		number = number * 10 + (unsigned)(token.text[i] - '0');
	return number <= PARAMETER_MAX ? number : 0;
}

/* Finds the highest $n, and the signs that words meant to be inside a string have ended up outside it, as in
 * 'it's a secret'. */
static void read_ahead(struct writer *w, enum sql_reading reading)
{
	struct sql_outline rest = w->rest;
	struct sql_token before = {0};

	for (struct sql_token token; (token = sql_outline_next(&rest)).kind != SQL_END; before = token) {
		bool touches_string = before.kind == SQL_STRING && token.text == before.text + before.len;

		if (token.kind == SQL_PARAMETER && parameter_number(token) > w->parameters)
			w->parameters = parameter_number(token);
		w->misquoted |= reading != SQL_PARSED && touches_string && token.kind == SQL_WORD;
		w->misquoted |= reading == SQL_UNCERTAIN && token.kind == SQL_INVALID;
	}
}

static enum grammar grammar_of_statement(struct sql_token first)
{
	if (sql_token_in(first, "savepoint release rollback fetch move close deallocate"))
		return NAMES_LAST;
	if (sql_token_in(first, "declare prepare"))
		return NAMES_SECOND;
	if (sql_token_in(first, "create alter"))
		return DEFINITION;
	return sql_token_is(first, "set") ? SETTING : PLAIN;
}

/* The grammar that holds from this token on, which is not the first of its statement. */
static enum grammar grammar_at(const struct writer *w, struct sql_token token)
{
	switch (w->grammar) {
	case DEFINITION:
		if (sql_token_in(token, "or replace"))
			return DEFINITION;
		if (sql_token_in(token, "function procedure routine"))
			return ROUTINE;
		return sql_token_in(token, "role user group database system") ? ACCOUNT : OBJECT;
	case ACCOUNT:
		return sql_token_is(token, "set") ? SETTING : ACCOUNT;
	case ROUTINE:
	case ROUTINE_SETTING:
		if (sql_token_is(token, "atomic") && sql_token_is(w->before[0], "begin"))
			return PLAIN;
		return sql_token_is(token, "set") ? ROUTINE_SETTING : w->grammar;
	case OBJECT:
		if (sql_token_is(token, "(") && sql_token_in(w->before[0], "with set"))
			return OPTIONS;
		return sql_token_in(token, "function procedure") && sql_token_is(w->before[0], "execute") ? ARGUMENTS
		                                                                                          : OBJECT;
	case OPTIONS:
		return sql_token_is(token, ")") ? OBJECT : OPTIONS;
	default:
		return w->grammar;
	}
}

static bool starts_setting_value(const struct writer *w, struct sql_token token)
{
	if ((w->grammar != SETTING && w->grammar != ROUTINE_SETTING) || sql_token_in(token, "default ;"))
		return false;
	if (sql_token_in(w->before[0], "= to") || (w->before[0].kind == SQL_OPERATOR && w->before[0].text[0] == '='))
		return true;
	return sql_token_in(w->before[0], "zone role authorization names") && !sql_token_in(token, "= to . from");
}

/* Takes the rest of the value that starts with `token` off the front. */
static void skip_setting_value(struct writer *w, struct sql_token token)
{
	bool whole_statement = w->grammar == SETTING || !w->parsed;

	while (!ends_statement(peek(w)) &&
	       (whole_statement || sql_token_in(token, ", + -") || sql_token_is(peek(w), ",")))
		token = sql_outline_next(&w->rest);
	if (w->grammar == ROUTINE_SETTING)
		w->grammar = ROUTINE;
}

static bool is_passing_name(const struct writer *w, struct sql_token token)
{
	if (w->grammar == NAMES_SECOND && w->position == 1)
		return !sql_token_is(token, "transaction");
	if (w->grammar == NAMES_LAST && w->position > 0)
		return ends_statement(peek(w)) && !sql_token_in(token, "all work transaction chain");
	return sql_token_is(w->before[0], "of") && sql_token_is(w->before[1], "current");
}

static bool is_value(const struct writer *w, struct sql_token token)
{
	if (sql_is_literal(token.kind))
		return true;
	if (token.kind == SQL_PARAMETER)
		return !parameter_number(token);
	if (token.kind != SQL_WORD && token.kind != SQL_QUOTED_NAME)
		return false;
	if (sql_token_in(token, "true false"))
		return !sql_token_is(w->before[0], "is") && !sql_token_is(w->before[1], "is");
	if (w->grammar == ACCOUNT && sql_token_is(w->before[0], "password"))
		return !sql_token_is(token, "null");
	if (w->grammar == OPTIONS || w->grammar == ARGUMENTS)
		return sql_token_in(w->before[0], w->grammar == OPTIONS ? "=" : "( ,");
	return is_passing_name(w, token);
}

static bool is_sign(const struct writer *w, struct sql_token token)
{
	if (!sql_token_is(token, "-") || (peek(w).kind != SQL_INTEGER && peek(w).kind != SQL_NUMBER))
		return false;
	return w->before[0].kind == SQL_OPERATOR || sql_token_in(w->before[0], "( [ , select between and then else");
}

static void write_space(struct writer *w, struct sql_token token)
{
	if (w->written && token.text != w->written)
		buf_add_text(w->out, " ");
}

static void write_value(struct writer *w)
{
	size_t len = buf_len(w->out);

	if (len > w->start && sql_continues_word((char)buf_bytes(w->out)[len - 1]))
		buf_add_text(w->out, " ");
	buf_printf(w->out, "$%u", ++w->parameters);
}

/* A character of another multibyte encoding is never let through, since its bytes could pass for UTF-8 or ASCII. */
static void write_text(struct writer *w, struct sql_token token)
{
	for (size_t i = 0, n; i < token.len && buf_len(w->out) - w->start <= SQL_SHOWN_MAX; i += n) {
		bool foreign = w->rest.dialect.encoding > SQL_ENCODING_SINGLE_BYTE && (token.text[i] & 0x80);
		bool control = (unsigned char)token.text[i] < ' ' || token.text[i] == '\x7f';

		n = foreign ? sql_char_length(w->rest.dialect, token.text + i, token.len - i)
		            : text_char_length(token.text + i, token.len - i);
		if (n && !foreign && !control)
			buf_add(w->out, token.text + i, n);
		else
			buf_add_text(w->out, "\xef\xbf\xbd");
		n = n ? n : 1;
	}
}

static bool skip_row(struct sql_outline *rest)
{
	size_t depth = 1;

	if (!sql_token_is(sql_outline_next(rest), "("))
		return false;
	for (struct sql_token token; depth && (token = sql_outline_next(rest)).kind != SQL_END;)
		depth = depth + sql_token_is(token, "(") - sql_token_is(token, ")");
	return true;
}

static bool skip_constant(struct sql_outline *rest)
{
	struct sql_token token = sql_outline_next(rest);

	if (sql_token_is(token, "-"))
		token = sql_outline_next(rest);

	struct sql_outline ahead = *rest;
	struct sql_token next = sql_outline_next(&ahead);
	return (sql_is_literal(token.kind) || token.kind == SQL_PARAMETER) &&
	       (next.kind == SQL_END || sql_token_in(next, ", ) ]"));
}

/* Takes the further items of a list off the front, for as long as `skip` accepts them. */
static void abridge(struct writer *w, bool (*skip)(struct sql_outline *rest))
{
	struct sql_outline ahead = w->rest;
	bool any = false;

	while (sql_token_is(sql_outline_next(&ahead), ",") && skip(&ahead)) {
		w->rest = ahead;
		any = true;
	}
	if (!any)
		return;
	/* Where the text was cut within the list must make no difference to what is shown. */
	if (w->truncated && sql_outline_next(&ahead).kind == SQL_END) {
		w->rest = ahead;
		buf_add_text(w->out, ", ");
	} else {
		buf_add_text(w->out, ", " SQL_ELLIPSIS);
	}
}

/* Returns false where nothing more may be shown. */
static bool write_token(struct writer *w, struct sql_token token)
{
	write_space(w, token);
	if (token.kind == SQL_INVALID || (w->misquoted && token.kind == SQL_STRING))
		return false;
	if (starts_setting_value(w, token)) {
		skip_setting_value(w, token);
		write_value(w);
		return !w->misquoted;
	}
	if (is_sign(w, token))
		token = sql_outline_next(&w->rest);
	if (is_value(w, token))
		write_value(w);
	else
		write_text(w, token);
	if ((sql_is_literal(token.kind) || token.kind == SQL_PARAMETER) && sql_token_in(w->before[0], "( [") &&
	    sql_token_in(w->before[1], "in array"))
		abridge(w, skip_constant);
	return true;
}

/* Returns false if it stopped before the end. */
static bool write_all(struct writer *w)
{
	const uint8_t *first_row_end = w->rest.bytes;

	for (struct sql_token token; (token = sql_outline_next(&w->rest)).kind != SQL_END;) {
		if (sql_token_is(token, ";") && (w->position == 0 || !has_statement(w->rest)))
			continue;
		w->grammar = w->position ? grammar_at(w, token) : grammar_of_statement(token);
		if (!write_token(w, token) || buf_len(w->out) - w->start > SQL_SHOWN_MAX)
			return false;
		if (w->rest.bytes == first_row_end)
			abridge(w, skip_row);

		struct sql_outline row = w->rest;
		if (w->rest.bytes > first_row_end && sql_token_is(token, "values") && skip_row(&row))
			first_row_end = row.bytes;
		w->written = (const char *)w->rest.bytes;
		w->before[1] = w->before[0];
		w->before[0] = token;
		w->position = sql_token_is(token, ";") ? 0 : w->position + 1;
	}
	return true;
}

void sql_normalise(struct sql_outline shape, enum sql_reading reading, struct buf *out)
{
	struct writer w = {.rest = shape,
	                   .out = out,
	                   .start = buf_len(out),
	                   .parsed = reading == SQL_PARSED,
	                   .truncated = reading == SQL_TRUNCATED};

	read_ahead(&w, reading);

	bool whole = write_all(&w);
	if (out->failed || (whole && !w.truncated))
		return;

	size_t len = buf_len(out) - w.start;
	if (len)
		out->tail -= (uint32_t)(len -
		                        text_clip(buf_bytes(out) + w.start, len, SQL_SHOWN_MAX - strlen(SQL_ELLIPSIS)));
	buf_add_text(out, SQL_ELLIPSIS);
}
