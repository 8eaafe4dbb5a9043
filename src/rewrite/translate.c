#include "rewrite/translate.h"

#include "sql/lift.h"
#include "wire/build.h"

/* The start of the line that the server adds to an error's context to show parameters, or NULL. It comes last. */
static const char *parameter_line(const char *context, bool bad_value)
{
	static const char english[] = "unnamed portal ";
	const char *last = context;

	for (const char *line = context; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (strncmp(line, english, sizeof english - 1) == 0)
			return line;
		last = line;
	}
	return bad_value && strchr(last, '$') ? last : NULL;
}

/* The parameter whose value could not be read, or 0. A line that lists them all has a colon before the first. */
static unsigned long failed_parameter(const char *line)
{
	const char *mark = line ? strpbrk(line, "$:") : NULL;

	return mark && *mark == '$' ? strtoul(mark + 1, NULL, 10) : 0;
}

/* 0 if it cannot be told. */
static size_t position_in_query(const struct variant *variant, const char *query, unsigned long parameter,
                                unsigned long position)
{
	const struct rewrite_shape *state = variant->state;
	bool same_plan = variant_scope(variant).vetoes == state->vetoes;
	struct sql_scan *scan = same_plan && (parameter || position) ? malloc(sizeof *scan) : NULL;

	if (!scan)
		return 0;

	struct sql_lift lift = {state->plan, scan->spans, query, strlen(query), state->shape->dialect};
	sql_scan(scan, query, lift.len, lift.dialect);
	position =
		position ? sql_lift_original_position(&lift, position) : sql_lift_parameter_position(&lift, parameter);
	free(scan);
	return position;
}

bool translate_error(struct buf *out, const struct message *error, const struct variant *variant, const char *query,
                     bool in_bind)
{
	struct reader body = message_body(error);
	const char *sqlstate = error_field(body, 'C'), *context = error_field(body, 'W'), *at = error_field(body, 'P');
	const char *line = context ? parameter_line(context, in_bind && strncmp(sqlstate, "22", 2) == 0) : NULL;
	unsigned long parameter = failed_parameter(line);
	/* A text that is badly encoded fails before it is parsed, so with no position. */
	bool unread = strcmp(sqlstate, "22021") == 0 || strcmp(sqlstate, "22P05") == 0;
	size_t position = position_in_query(variant, query, unread ? 0 : parameter, at ? strtoul(at, NULL, 10) : 0);
	size_t mark = message_begin(out, 'E');

	for (uint8_t code; (code = read_u8(&body));) {
		const char *value = read_string(&body);

		/* The server puts the position after the context and the names of objects, and before these. */
		if (position && strchr("PpqFLR", code)) {
			buf_printf(out, "P%zu%c", position, 0);
			position = 0;
		}
		if (code == 'P' || value == line)
			continue;
		put_u8(out, code);
		buf_add(out, value, code == 'W' && line ? (size_t)(line - value) - 1 : strlen(value));
		put_u8(out, 0);
	}
	put_u8(out, 0);
	message_end(out, mark);
	return parameter;
}
