/* translate.h: turns the error of a rewritten Query into the one that the Query would have had. It does no I/O. */
#pragma once

#include "proxy/rewrite/variant.h"
#include "wire/reader.h"

/* Appends the ErrorResponse. `query` is the client's text, and `in_bind` tells which request failed. */
void translate_error(struct buf *out, const struct message *error, const struct variant *variant, const char *query,
                     bool in_bind);
