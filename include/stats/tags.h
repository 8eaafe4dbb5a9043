/* tags.h: sqlcommenter tags, that is, key='value' pairs in a comment at the end of a statement. Threads: any. */
#pragma once

#include "stats/breakdown.h"

#include <stdbool.h>

enum { TAGS_MAX = 32 };

/* It points into the text. Values are as they were written, with their escapes. */
struct tags {
	size_t count;
	struct tag {
		const char *key, *value;
		size_t key_len, value_len;
	} list[TAGS_MAX];
};

/* Finds none unless the text ends in a comment that is made of tags alone. */
void tags_read(struct tags *tags, const char *text, size_t len);
bool tags_have(const struct tags *tags, const char *key, const char *value);
/* Counts the tags that say where a statement comes from, as key=value. All others, such as traceparent, are ignored. */
void tags_count(struct breakdown *counts, const char *text, size_t len);
