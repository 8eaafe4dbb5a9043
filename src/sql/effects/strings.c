/* Works out the value of an expression of constants, as drivers and PL/pgSQL code write them: with parentheses, casts,
 * || and format(). */
#include "sql/effects/walk.h"

enum { DEPTH_MAX = 16 };

static const char ENDINGS[] = ", ) ; as into using loop";

struct evaluation {
	const struct walk *walk;
	struct sql_lexer *lexer;
	struct buf *out;
	enum string_knowledge knowledge;
};

static void add_unknown(struct evaluation *e, enum string_knowledge knowledge)
{
	buf_add_text(e->out, UNKNOWN_PIECE);
	if (knowledge > e->knowledge)
		e->knowledge = knowledge;
}

/* Consumes tokens up to the next in the list that is outside brackets. Returns whether there were any. */
static bool skip_to(struct sql_lexer *lexer, const char *list, bool or_ending)
{
	size_t depth = 0;

	for (bool skipped = false;; skipped = true) {
		struct sql_lexer ahead = *lexer;
		struct sql_token token = sql_next(&ahead);

		if (token.kind == SQL_END ||
		    (!depth && (sql_token_in(token, list) || (or_ending && sql_token_in(token, ENDINGS)))))
			return skipped;
		*lexer = ahead;
		if (sql_token_in(token, "( ["))
			depth++;
		else if (depth && sql_token_in(token, ") ]"))
			depth--;
		/* Each of these reads its own arguments, so calls inside calls would take quadratic time. */
		if (sql_token_names(token, "set_config nextval setval execute") && sql_take(&ahead, "("))
			lexer->pos = lexer->end;
	}
}

static void close_call(struct sql_lexer *lexer)
{
	skip_to(lexer, ")", false);
	sql_take(lexer, ")");
}

/* Consumes the name of a type, if a cast to it keeps a value as it is. */
static bool take_plain_type(struct sql_lexer *lexer)
{
	struct sql_lexer ahead = *lexer;

	sql_take_keywords(&ahead, "pg_catalog", ".");
	if (!sql_take_keywords(&ahead, "character", "varying") &&
	    !sql_token_names(sql_next(&ahead), "text varchar bool boolean regclass"))
		return false;
	*lexer = ahead;
	return true;
}

static bool add_parameter(struct evaluation *e, struct sql_token token)
{
	const struct sql_visitor *visitor = e->walk->visitor;
	const char *value;
	uint32_t number = 0;
	size_t len;

	if (token.len > sizeof("$65535") || !visitor->bound || e->walk->nesting)
		return false;
	for (size_t i = 1; i < token.len; i++)
		number = number * 10 + (uint32_t)(token.text[i] - '0');
	if (!visitor->bound(visitor->context, number, &value, &len))
		return false;
	buf_add(e->out, value, len);
	return true;
}

enum string_knowledge effect_read_format(const struct walk *walk, struct sql_token string, struct buf *out)
{
	struct evaluation e = {.out = out};
	struct buf format = {0};
	bool whole = sql_token_string(string, walk->dialect, &format);
	const char *pos = buf_string(&format);

	for (const char *mark; pos && (mark = strchr(pos, '%')); pos = mark + (*mark != '\0')) {
		buf_add(out, pos, (size_t)(mark - pos));
		mark += 1 + strspn(mark + 1, "0123456789$*-");
		if (*mark == '%')
			buf_add_text(out, "%");
		else
			add_unknown(&e, *mark == 'I' || *mark == 'L' ? STRING_QUOTED : STRING_OPEN);
	}
	if (pos)
		buf_add_text(out, pos);
	if (!pos || !whole)
		add_unknown(&e, STRING_OPEN);
	buf_free(&format);
	return e.knowledge;
}

/* After "format(". */
static bool add_format(struct evaluation *e)
{
	struct sql_token string = sql_peek(*e->lexer);
	bool known = sql_is_string(string.kind);

	if (known) {
		enum string_knowledge knowledge = effect_read_format(e->walk, string, e->out);

		e->knowledge = knowledge > e->knowledge ? knowledge : e->knowledge;
		sql_next(e->lexer);
		known = sql_token_in(sql_peek(*e->lexer), ", )");
	}
	close_call(e->lexer);
	return known;
}

static void add_expression(struct evaluation *e, int depth);

/* Consumes and adds one operand, or as much of it as is understood. Returns whether that was all. */
static bool add_operand(struct evaluation *e, int depth)
{
	struct sql_lexer *lexer = e->lexer;
	struct sql_lexer ahead = *lexer;

	if (take_plain_type(&ahead) && sql_is_string(sql_peek(ahead).kind))
		*lexer = ahead;
	sql_take_keywords(lexer, "pg_catalog", ".");

	struct sql_token token = sql_peek(*lexer);
	if (sql_is_string(token.kind))
		return sql_token_string(sql_next(lexer), lexer->dialect, e->out);
	if (token.kind == SQL_PARAMETER)
		return add_parameter(e, sql_next(lexer));
	if (sql_take(lexer, "true false")) {
		buf_add_text(e->out, sql_token_is(token, "true") ? "true" : "false");
		return true;
	}
	if (sql_take_keywords(lexer, "format", "("))
		return add_format(e);
	if (sql_take_keywords(lexer, "quote_ident quote_literal quote_nullable", "(")) {
		close_call(lexer);
		add_unknown(e, STRING_QUOTED);
		return true;
	}
	if (depth == DEPTH_MAX || !(sql_take(lexer, "(") || sql_take_keywords(lexer, "cast", "(")))
		return false;
	add_expression(e, depth + 1);

	bool whole = (!sql_take(lexer, "as") || take_plain_type(lexer)) && sql_token_is(sql_peek(*lexer), ")");
	close_call(lexer);
	return whole;
}

static void add_expression(struct evaluation *e, int depth)
{
	do {
		bool known = add_operand(e, depth);

		while (known && sql_take(e->lexer, "::"))
			known = take_plain_type(e->lexer);
		if (skip_to(e->lexer, "||", true) || !known)
			add_unknown(e, STRING_OPEN);
	} while (sql_take(e->lexer, "||"));
}

enum string_knowledge effect_read_string(const struct walk *walk, struct sql_lexer *lexer, struct buf *out)
{
	struct evaluation e = {walk, lexer, out, STRING_EXACT};

	add_expression(&e, 0);
	return out->failed ? STRING_OPEN : e.knowledge;
}

bool effect_read_constant(const struct walk *walk, struct sql_lexer *lexer, char *out, size_t size)
{
	struct buf value = {0};
	const char *text = effect_read_string(walk, lexer, &value) == STRING_EXACT ? buf_string(&value) : NULL;
	bool known = text && buf_len(&value) < size && !strstr(text, UNKNOWN_PIECE);

	if (known)
		memcpy(out, text, buf_len(&value) + 1);
	buf_free(&value);
	return known;
}
