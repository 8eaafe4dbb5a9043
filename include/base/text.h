/* text.h: makes users' bytes fit for logs and reports, which must be valid UTF-8. Threads: any. */
#pragma once

#include "base/buf.h"

/* The length of the valid UTF-8 character that starts the n > 0 bytes, or 0 if there is none. */
size_t text_char_length(const void *bytes, size_t n);
bool text_is_ascii(const char *text);
bool text_is_utf8(const void *bytes, size_t n);
/* The greatest length up to `limit` that does not cut a character of the n bytes in two. */
size_t text_clip(const void *bytes, size_t n, size_t limit);
/* Appends the bytes, with U+FFFD in place of each zero byte and each byte that is not valid UTF-8. */
void text_add_utf8(struct buf *out, const void *bytes, size_t n);
/* Copies as many whole characters as fit in size > 0, repaired likewise, and a terminator. Returns the length. */
size_t text_copy_utf8(char *out, size_t size, const void *bytes, size_t n);
