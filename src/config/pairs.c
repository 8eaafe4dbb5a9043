#include "config/pairs.h"

#include "config/file.h"

#define COMMENT_HINT "a comment needs a line of its own"

/* Whether a comment mark stands at either end of a bare value, as in "user=a; was user=b" or "user= ;none". */
static bool touches_comment(const struct pair *pair, bool after_blank, const char *rest)
{
	if (!*pair->value)
		return false;
	if (after_blank && strchr("#;", *pair->value))
		return true;
	/* A password or a query may well end with one. */
	return *rest && strchr("#;", pair->value[strlen(pair->value) - 1]) && strcasecmp(pair->key, "password") != 0 &&
	       !strcasestr(pair->key, "query");
}

static bool take_value(char **cursor, struct pair *pair, struct error *error)
{
	bool after_blank = skip_blanks(*cursor) != *cursor;

	pair->value = *cursor = skip_blanks(*cursor);
	if (*pair->value == '\'')
		return take_quoted(cursor) || error_set(error, "the value of %.100s has no closing quote", pair->key);
	*cursor += strcspn(pair->value, BLANKS);
	if (**cursor)
		*(*cursor)++ = '\0';
	return !touches_comment(pair, after_blank, skip_blanks(*cursor)) ||
	       error_set(error,
	                 "the value of %.100s has \";\" or \"#\" at one end: put it in single quotes; " COMMENT_HINT,
	                 pair->key);
}

/* Text that does not stand before "=" is not repeated in an error: it may be the rest of a password. */
bool pair_take(char **cursor, struct pair *pair, struct error *error)
{
	char *key = *cursor;
	char *end = key + strcspn(key, BLANKS "=");
	char *equals = skip_blanks(end);

	*pair = (struct pair){key, end};
	if (memmem(key, (size_t)(end - key), "://", 3))
		return error_set(error, "expected key=value pairs, not a URL");
	if (strchr("#;", *key))
		return error_set(error, "expected key=value; " COMMENT_HINT);
	if (*equals != '=' || end == key)
		return error_set(error, "expected key=value; a value with blanks goes in single quotes");
	*end = '\0';
	*cursor = equals + 1;
	if (!take_value(cursor, pair, error))
		return false;
	*cursor = skip_blanks(*cursor);
	return true;
}
