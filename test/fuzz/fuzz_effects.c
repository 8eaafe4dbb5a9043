/* For any bytes, in the dialect that the first byte picks: the flags miss no effect, since they decide whether the
 * details are read, and each effect lies where statements can be spliced in around it. */
#include "sql/effects.h"

#include <stdlib.h>

struct check {
	const char *text, *end;
	const char *last_start;
	uint32_t last_statement;
	uint16_t flags;
	bool prepared, visited;
};

static void require(bool condition)
{
	if (!condition)
		abort();
}

static void visit(void *context, const struct sql_effect *effect)
{
	struct check *check = context;
	enum sql_action action = effect->action;
	bool names_statement = action == SQL_PREPARE || action == SQL_EXECUTE || action == SQL_DEALLOCATE;
	bool names_setting =
		action == SQL_SET || action == SQL_SET_LOCAL || action == SQL_RESET || action == SQL_RESET_LOCAL;

	require(action == SQL_CODE_USES_STATEMENT ||
	        !effect->name == !(names_statement || names_setting || action == SQL_CURRVAL));
	require(!effect->name || strlen(effect->name) < (names_setting ? SQL_SETTING_NAME_SIZE : SQL_NAME_SIZE));
	require(effect->start >= check->last_start && effect->start < effect->end && effect->end <= check->end);
	require(effect->statement >= check->last_statement && !effect->held == (action != SQL_HOLD));
	check->last_start = effect->start;
	check->last_statement = effect->statement;
	check->visited = true;
	if (check->prepared || (check->flags & (SQL_EFFECT_BLOCK | SQL_EFFECT_RENAME)))
		return;
	require((check->flags & effect->held) == effect->held);
	require(!names_setting || (check->flags & SQL_EFFECT_SETTING));
	require(!names_statement || (check->flags & SQL_EFFECT_PREPARED));
}

/* Each parameter is a tail of the text. */
static bool bound(void *context, uint32_t number, const char **value, size_t *len)
{
	const struct check *check = context;

	if (number > check->end - check->text)
		return false;
	*value = check->end - number;
	*len = number;
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	struct sql_dialect dialect = {(uint8_t)((data[0] & 7) % (SQL_ENCODING_GB18030 + 1)), data[0] & 8};
	const char *text = (const char *)data + 1;
	struct check check = {.text = text, .end = text + size - 1, .last_start = text, .prepared = data[0] & 16};

	check.flags = sql_effects(text, size - 1, dialect);

	uint32_t statements = sql_effects_visit(
		text, size - 1, dialect,
		&(struct sql_visitor){.visit = visit, .bound = bound, .context = &check, .prepared = check.prepared});
	require(!check.visited || (check.last_statement < statements && (check.flags || check.prepared)));
	return 0;
}
