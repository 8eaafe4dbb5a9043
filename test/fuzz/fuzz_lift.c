/* Whatever is lifted gives a well-formed Parse and Bind that agree, and positions that lie within the text. */
#include "../unit/lift_checks.h"
#include "sql/bounds.h"
#include "sql/guard.h"
#include "wire/build.h"

static void require(bool condition)
{
	if (!condition)
		abort();
}

static void check_messages(const struct lifting *l)
{
	struct reader body = {buf_bytes(&l->body), buf_len(&l->body), false};
	struct reader values = {buf_bytes(&l->values), buf_len(&l->values), false};
	const char *text = read_string(&body);
	struct sql_lexer lexer = sql_lexer_start(text, strlen(text), l->lift.dialect);
	unsigned parameters = 0;

	require(read_u16(&body) == l->lifted.count);
	for (unsigned i = 0; i < l->lifted.count; i++) {
		read_u32(&body);
		read_bytes(&values, read_u32(&values));
	}
	require(read_done(&body) && read_done(&values));
	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END;)
		parameters += token.kind == SQL_PARAMETER;
	require(l->plan->parameters ? !l->lifted.count : parameters == l->lifted.count);
}

static void check_bounds(const struct lifting *l)
{
	static struct sql_bound bounds[SQL_SPANS_MAX];
	struct buf arguments = {0};

	memset(bounds, 0, l->lifted.count * sizeof *bounds);
	put_u32(&arguments, l->lifted.count);
	buf_add(&arguments, buf_bytes(&l->values), buf_len(&l->values));
	sql_bounds_admit(bounds, (struct reader){buf_bytes(&arguments), buf_len(&arguments), false}, l->lift.dialect,
	                 true);
	buf_free(&arguments);
}

static void check_guard_arguments(const struct lifting *l)
{
	struct buf out = {0};

	sql_guard_arguments(
		&(struct sql_guarded){.text = (const char *)buf_bytes(&l->body), .dialect = l->lift.dialect}, &out);

	struct reader arguments = {buf_bytes(&out), buf_len(&out), false};
	for (uint32_t count = read_u32(&arguments); count; count--)
		read_bytes(&arguments, read_u32(&arguments));
	require(!read_u16(&arguments) && read_done(&arguments));
	buf_free(&out);
}

static void check_positions(const struct lifting *l)
{
	size_t previous = 0;

	for (unsigned n = 1; n <= l->lifted.count; n++) {
		size_t position = sql_lift_parameter_position(&l->lift, n);

		require(position > previous && position <= l->lift.len);
		previous = position;
	}
	require(sql_lift_original_position(&l->lift, 1) <= l->lift.len);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size || memchr(data + 1, 0, size - 1))
		return 0;

	struct sql_dialect dialect = {(uint8_t)((data[0] & 7) % (SQL_ENCODING_GB18030 + 1)), data[0] & 8};
	struct lifting l = lifting_of((const char *)data + 1, size - 1, dialect);
	if (l.ok) {
		check_messages(&l);
		check_bounds(&l);
		check_guard_arguments(&l);
		check_positions(&l);
	}
	lifting_free(&l);
	return 0;
}
