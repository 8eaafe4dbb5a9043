#include "stats/tags.h"

#include "base/list.h"

#include <ctype.h>
#include <stdlib.h>

enum { COMMENT_MAX = 2048, TAGS_MAX = 16 };

static const char *const wanted_keys[] = {"action",    "application", "controller", "db_driver",
                                          "framework", "job",         "route"};

struct tag {
	const char *key, *value;
	size_t key_len, value_len;
};

static bool is_wanted(const struct tag *tag)
{
	for (size_t i = 0; i < lengthof(wanted_keys); i++) {
		if (strlen(wanted_keys[i]) == tag->key_len && memcmp(wanted_keys[i], tag->key, tag->key_len) == 0)
			return true;
	}
	return false;
}

static const char *skip_spaces(const char *pos, const char *end)
{
	while (pos < end && *pos == ' ')
		pos++;
	return pos;
}

/* Reads key='value' and any comma after it. Returns what follows, or NULL. */
static const char *read_tag(const char *pos, const char *end, struct tag *tag)
{
	const char *quote = memchr(pos, '\'', (size_t)(end - pos));

	if (!quote || quote - pos < 2 || quote[-1] != '=')
		return NULL;
	*tag = (struct tag){pos, quote + 1, (size_t)(quote - 1 - pos), 0};
	do {
		quote = memchr(quote + 1, '\'', (size_t)(end - quote - 1));
	} while (quote && quote[-1] == '\\');
	if (!quote)
		return NULL;
	tag->value_len = (size_t)(quote - tag->value);
	pos = skip_spaces(quote + 1, end);
	if (pos == end)
		return end;
	return *pos == ',' ? skip_spaces(pos + 1, end) : NULL;
}

static void count_tag(struct breakdown *tags, const struct tag *tag)
{
	char name[SHARE_NAME_SIZE - 1];
	size_t len = tag->key_len + 1;

	memcpy(name, tag->key, len);
	for (size_t i = 0; i < tag->value_len && len < sizeof(name); i++) {
		const unsigned char *at = (const unsigned char *)tag->value + i;

		if (at[0] == '%' && tag->value_len - i > 2 && isxdigit(at[1]) && isxdigit(at[2])) {
			name[len++] = (char)strtol((char[]){(char)at[1], (char)at[2], '\0'}, NULL, 16);
			i += 2;
		} else if (at[0] != '\\' || at[1] != '\'') {
			name[len++] = (char)at[0];
		}
	}
	breakdown_count(tags, name, len);
}

/* Finds the inside of the block comment that ends the text. */
static const char *comment_start(const char *text, const char **end)
{
	const char *pos = *end;

	while (pos > text && (isspace((unsigned char)pos[-1]) || pos[-1] == ';'))
		pos--;
	if (pos - text < 4 || pos[-1] != '/' || pos[-2] != '*')
		return NULL;
	*end = pos -= 2;
	if (pos - text > COMMENT_MAX)
		text = pos - COMMENT_MAX;
	while ((pos = memrchr(text, '*', (size_t)(pos - text)))) {
		if (pos > text && pos[-1] == '/')
			return skip_spaces(pos + 1, *end);
	}
	return NULL;
}

void tags_count(struct breakdown *tags, const char *text, size_t len)
{
	const char *end = text + len;
	const char *pos = comment_start(text, &end);
	struct tag found[TAGS_MAX];
	size_t count = 0;

	while (pos && pos < end && count < TAGS_MAX) {
		pos = read_tag(pos, end, &found[count]);
		count += pos && is_wanted(&found[count]);
	}
	for (size_t i = 0; pos && i < count; i++)
		count_tag(tags, &found[i]);
}
