#include "sql/explainable.h"

enum { OID_INT8 = 20, OID_INT2 = 21, OID_INT4 = 23, DEPTH_MAX = 64 };

#define TYPES_WITH_MODIFIER "varchar char character varying numeric decimal bit varbit float " TIME_TYPES
#define TIME_TYPES "time timetz timestamp timestamptz interval current_time current_timestamp localtime localtimestamp"
#define TYPES_BEFORE_STRING \
	"date time timetz timestamp timestamptz interval uuid json jsonb xml text varchar numeric decimal integer " \
	"bigint boolean bytea inet cidr point regclass"
#define INTERVAL_FIELDS "year month day hour minute second to"

struct writer {
	struct sql_outline rest;
	struct sql_explainable *out;
	const struct buf *chosen_types; /* NULL while literals become parameters */
	unsigned next_parameter;
	const char *written;        /* the end of the last token that was dealt with */
	struct sql_token before[2]; /* nearest first */
	unsigned depth;             /* of parentheses */
	uint64_t key_lists;         /* bit n: at depth n, an ORDER BY, GROUP BY or DISTINCT ON is being listed */
};

static struct sql_token peek(const struct writer *w)
{
	struct sql_outline ahead = w->rest;

	return sql_outline_next(&ahead);
}

static bool take(struct sql_outline *rest, const char *words)
{
	struct sql_outline ahead = *rest;

	if (!sql_token_in(sql_outline_next(&ahead), words))
		return false;
	*rest = ahead;
	return true;
}

static bool is_value(struct sql_token token)
{
	return sql_is_literal(token.kind) || token.kind == SQL_PARAMETER;
}

static uint32_t *type_at(const struct buf *types, size_t parameter)
{
	return (uint32_t *)(void *)buf_bytes(types) + parameter - 1;
}

/* The statement's own parameters keep their numbers. A number that it skips needs some type all the same. */
static bool declare_own_parameters(struct sql_outline rest, struct buf *types)
{
	for (struct sql_token token; (token = sql_outline_next(&rest)).kind != SQL_END;) {
		size_t number = 0;

		for (size_t i = 1; token.kind == SQL_PARAMETER && i < token.len && sql_is_digit(token.text[i]); i++) {
			number = number * 10 + (size_t)(token.text[i] - '0');
			if (number > SQL_EXPLAINABLE_PARAMETERS_MAX)
				return false;
		}
		while (buf_len(types) < number * sizeof(uint32_t) && !types->failed)
			buf_add(types, &(uint32_t){OID_INT4}, sizeof(uint32_t));
		if (number && !types->failed)
			*type_at(types, number) = 0;
	}
	return true;
}

static const char *constant_for(enum sql_token_kind kind, uint32_t chosen_type)
{
	if (kind == SQL_INTEGER)
		return "1";
	if (kind == SQL_BIT_STRING)
		return "b'0'";
	if (kind != SQL_NUMBER)
		return "NULL"; /* which, like a string, takes the type that its place asks for */
	return chosen_type == OID_INT8 || chosen_type == OID_INT4 || chosen_type == OID_INT2 ? "3000000000" : "1.0";
}

static void write_value(struct writer *w, struct sql_token token)
{
	struct buf *text = &w->out->text;

	if (token.kind == SQL_PARAMETER) {
		buf_add(text, token.text, token.len);
		return;
	}

	unsigned number = w->next_parameter++;
	if (w->chosen_types) {
		bool known = number * sizeof(uint32_t) <= buf_len(w->chosen_types);

		buf_printf(text, " %s ", constant_for(token.kind, known ? *type_at(w->chosen_types, number) : 0));
	} else {
		buf_printf(text, " $%u ", number);
		buf_add(&w->out->types, &(uint32_t){token.kind == SQL_INTEGER ? OID_INT4 : 0}, sizeof(uint32_t));
	}
}

/* The form `date '2026-01-01'` takes no parameter, so it becomes a cast. */
static bool write_typed_literal(struct writer *w, struct sql_token type)
{
	struct sql_outline rest = w->rest;
	const char *zone = "";

	if (!sql_token_in(type, TYPES_BEFORE_STRING))
		return false;
	if (sql_token_in(peek(w), "with without")) {
		zone = sql_token_is(sql_outline_next(&rest), "with") ? " with time zone" : "";
		if (!take(&rest, "time") || !take(&rest, "zone"))
			return false;
	}

	struct sql_token value = sql_outline_next(&rest);
	if (!is_value(value))
		return false;
	while (sql_token_is(type, "interval") && take(&rest, INTERVAL_FIELDS))
		continue;
	w->rest = rest;
	buf_add_text(&w->out->text, " CAST(");
	write_value(w, value);
	buf_printf(&w->out->text, " AS %.*s%s)", (int)type.len, type.text, zone);
	return true;
}

/* The (10, 2) of numeric(10, 2) takes no parameter either, and makes no difference to a plan. */
static void skip_type_modifier(struct writer *w, struct sql_token type)
{
	struct sql_outline rest = w->rest;

	if ((!sql_token_is(w->before[0], "::") && !sql_token_in(type, TYPES_WITH_MODIFIER)) || !take(&rest, "("))
		return;
	do {
		enum sql_token_kind kind = sql_outline_next(&rest).kind;

		if (kind != SQL_INTEGER && kind != SQL_PARAMETER)
			return;
	} while (take(&rest, ","));
	if (take(&rest, ")"))
		w->rest = rest;
}

static void follow_key_lists(struct writer *w, struct sql_token token)
{
	w->depth += sql_token_in(token, "( [");

	uint64_t bit = UINT64_C(1) << w->depth % DEPTH_MAX;
	if ((sql_token_is(token, "by") && sql_token_in(w->before[0], "order group")) ||
	    (sql_token_is(token, "(") && sql_token_is(w->before[0], "on") && sql_token_is(w->before[1], "distinct")))
		w->key_lists |= bit;
	else if (sql_token_in(token,
	                      "( [ select having window limit offset fetch for union intersect except returning"))
		w->key_lists &= ~bit;
	w->depth -= w->depth && sql_token_in(token, ") ]");
}

static bool is_column_position(const struct writer *w, struct sql_token token)
{
	struct sql_token next = peek(w);

	return (token.kind == SQL_INTEGER || token.kind == SQL_PARAMETER) && w->key_lists >> w->depth % DEPTH_MAX & 1 &&
	       sql_token_in(w->before[0], "by , (") && next.kind != SQL_OPERATOR && !sql_token_is(next, "::");
}

static const char *write_statement(struct writer *w)
{
	struct buf *text = &w->out->text;

	if (!declare_own_parameters(w->rest, &w->out->types))
		return "it has too many parameters";
	w->next_parameter = (unsigned)(buf_len(&w->out->types) / sizeof(uint32_t)) + 1;
	for (struct sql_token token; (token = sql_outline_next(&w->rest)).kind != SQL_END;) {
		if (token.kind == SQL_INVALID)
			return "its quotes do not pair up";
		if (is_column_position(w, token))
			return "it sorts or groups by a column's position, and that number is not kept";
		if (w->written && token.text != w->written)
			buf_add_text(text, " ");
		w->written = (const char *)w->rest.bytes;
		if (is_value(token)) {
			write_value(w, token);
		} else if (!write_typed_literal(w, token)) {
			buf_add(text, token.text, token.len);
			skip_type_modifier(w, token);
		}
		follow_key_lists(w, token);
		w->before[1] = w->before[0];
		w->before[0] = token;
	}
	if (w->next_parameter > SQL_EXPLAINABLE_PARAMETERS_MAX + 1)
		return "it has too many literals";
	return buf_string(text) && !w->out->types.failed ? NULL : "out of memory";
}

const char *sql_with_parameters(struct sql_outline shape, struct sql_explainable *out)
{
	return write_statement(&(struct writer){.rest = shape, .out = out});
}

void sql_with_constants(struct sql_outline shape, const struct buf *chosen_types, struct sql_explainable *out)
{
	out->text.failed |=
		write_statement(&(struct writer){.rest = shape, .out = out, .chosen_types = chosen_types}) != NULL;
}
