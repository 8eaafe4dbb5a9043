/* translate.h: turns the error of a statement with lifted literals into that of the client's text. It does no I/O. */
#pragma once

#include "rewrite/variant.h"
#include "wire/reader.h"

/* Appends the ErrorResponse. `query` is the client's text, and `in_bind` tells which request failed.
 * Returns whether a literal could not be read, which the server would have found as it parsed the text. */
bool translate_error(struct buf *out, const struct message *error, const struct variant *variant, const char *query,
                     bool in_bind);
