#include "stats/tags.h"

#include "base/list.h"

#include <ctype.h>
#include <stdlib.h>

enum { COMMENT_MAX = 2048 };

static const char *const wanted_keys[] = {"action",    "application", "controller", "db_driver",
                                          "framework", "job",         "route"};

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

/* Takes one byte of the value, from *offset on. */
static char decode(const struct tag *tag, size_t *offset)
{
	const unsigned char *at = (const unsigned char *)tag->value + (*offset)++;

	if (at[0] == '%' && tag->value_len - *offset >= 2 && isxdigit(at[1]) && isxdigit(at[2])) {
		*offset += 2;
		return (char)strtol((char[]){(char)at[1], (char)at[2], '\0'}, NULL, 16);
	}
	if (at[0] == '\\' && at[1] == '\'' && *offset < tag->value_len)
		return tag->value[(*offset)++];
	return (char)at[0];
}

static void count_tag(struct breakdown *counts, const struct tag *tag)
{
	char name[SHARE_NAME_SIZE - 1];
	size_t len = tag->key_len + 1;

	memcpy(name, tag->key, len);
	for (size_t offset = 0; offset < tag->value_len && len < sizeof(name);)
		name[len++] = decode(tag, &offset);
	breakdown_count(counts, name, len);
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

void tags_read(struct tags *tags, const char *text, size_t len)
{
	const char *end = text + len;
	const char *pos = comment_start(text, &end);

	for (tags->count = 0; pos && pos < end && tags->count < TAGS_MAX; tags->count++)
		pos = read_tag(pos, end, &tags->list[tags->count]);
	if (!pos)
		tags->count = 0;
}

static bool has_value(const struct tag *tag, const char *value)
{
	size_t offset = 0;

	while (offset < tag->value_len && *value)
		if (decode(tag, &offset) != *value++)
			return false;
	return offset == tag->value_len && !*value;
}

bool tags_have(const struct tags *tags, const char *key, const char *value)
{
	for (const struct tag *tag = tags->list; tag < tags->list + tags->count; tag++)
		if (strlen(key) == tag->key_len && memcmp(key, tag->key, tag->key_len) == 0 && has_value(tag, value))
			return true;
	return false;
}

void tags_count(struct breakdown *counts, const char *text, size_t len)
{
	struct tags tags;

	tags_read(&tags, text, len);
	for (size_t i = 0; i < tags.count; i++)
		if (is_wanted(&tags.list[i]))
			count_tag(counts, &tags.list[i]);
}
