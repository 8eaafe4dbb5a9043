/* normalise.h: the text that is shown for a statement. It is made from the shape, which never held a literal or a
 * comment, and it also leaves out the bare words that stand for values. Threads: any. */
#pragma once

#include "sql/outline.h"

/* Stands for what was left out of a list, or at the end. */
#define SQL_ELLIPSIS "..."

enum { SQL_SHOWN_MAX = 4096 }; /* bytes, the closing "..." included */

enum sql_reading {
	SQL_PARSED,    /* the parser accepts it */
	SQL_UNCERTAIN, /* its quotes may not pair up as its author meant */
	SQL_TRUNCATED, /* as uncertain, and only the start of the statement */
};

/* Appends valid UTF-8 on one line, with $n for each value. */
void sql_normalise(struct sql_outline shape, enum sql_reading reading, struct buf *out);
