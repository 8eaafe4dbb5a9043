/* pairs.h: splits the key=value lists of [databases], [users], [peers] and [rules]. Private to src/config. */
#pragma once

#include "base/error.h"

struct pair {
	char *key, *value;
};

/* *cursor is at the start of a pair. Cuts it out in place and moves the cursor to the next pair, or to the end.
 * A value with blanks is in single quotes. */
bool pair_take(char **cursor, struct pair *pair, struct error *error);
