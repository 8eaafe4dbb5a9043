/* tags.h: sqlcommenter tags, that is, key='value' pairs in a comment at the end of a statement. Threads: any. */
#pragma once

#include "stats/breakdown.h"

/* Counts the tags that say where a statement comes from, as key=value. All others, such as traceparent, are ignored,
 * as is any comment that is not made of tags alone. The text must end in a comment. */
void tags_count(struct breakdown *tags, const char *text, size_t len);
