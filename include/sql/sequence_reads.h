/* sequence_reads.h: finds the calls of currval and lastval that a text makes when it runs. Threads: any. */
#pragma once

#include "sql/lexer.h"

/* Appends a copy of the text in which `replace` has had its way with each call that stands in an expression.
 * `argument` is that of currval, and NULL for lastval. `replace` returns false, having added nothing, to keep the
 * call. Returns whether any call was replaced. */
bool sql_replace_sequence_reads(struct buf *out, const char *text, size_t len, struct sql_dialect dialect,
                                bool (*replace)(void *context, struct buf *out, const char *argument, size_t len),
                                void *context);
