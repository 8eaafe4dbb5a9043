#include "base/text.h"

static const char replacement[] = "\xEF\xBF\xBD";

static bool is_continuation(uint8_t byte)
{
	return (byte & 0xC0) == 0x80;
}

size_t text_char_length(const void *bytes, size_t n)
{
	static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
	const uint8_t *p = bytes;

	if (p[0] < 0x80)
		return 1;
	size_t length = p[0] >= 0xF0 ? 4 : p[0] >= 0xE0 ? 3 : 2;
	if (p[0] < 0xC0 || p[0] > 0xF4 || length > n)
		return 0;
	uint32_t code = p[0] & (0x7FU >> length);
	for (size_t i = 1; i < length; i++) {
		if (!is_continuation(p[i]))
			return 0;
		code = code << 6 | (p[i] & 0x3FU);
	}
	bool surrogate = code >= 0xD800 && code <= 0xDFFF;
	return code < smallest[length] || code > 0x10FFFF || surrogate ? 0 : length;
}

bool text_is_utf8(const void *bytes, size_t n)
{
	for (size_t at = 0, length; at < n; at += length) {
		length = text_char_length((const uint8_t *)bytes + at, n - at);
		if (!length)
			return false;
	}
	return true;
}

size_t text_clip(const void *bytes, size_t n, size_t limit)
{
	const uint8_t *p = bytes;
	size_t start = limit;

	if (n <= limit)
		return n;
	while (start > 0 && limit - start < 3 && is_continuation(p[start]))
		start--;
	return start + text_char_length(p + start, n - start) > limit ? start : limit;
}

/* Steps over one character or bad byte, and returns what to write for it. */
static const void *next_repaired(const uint8_t *bytes, size_t n, size_t *at, size_t *length)
{
	const uint8_t *start = bytes + *at;
	size_t valid = *start ? text_char_length(start, n - *at) : 0;

	*at += valid ? valid : 1;
	*length = valid ? valid : sizeof(replacement) - 1;
	return valid ? (const void *)start : replacement;
}

void text_add_utf8(struct buf *out, const void *bytes, size_t n)
{
	for (size_t at = 0, length; at < n;) {
		const void *character = next_repaired(bytes, n, &at, &length);
		buf_add(out, character, length);
	}
}

size_t text_copy_utf8(char *out, size_t size, const void *bytes, size_t n)
{
	size_t used = 0;

	for (size_t at = 0, length; at < n; used += length) {
		const void *character = next_repaired(bytes, n, &at, &length);
		if (length >= size - used)
			break;
		memcpy(out + used, character, length);
	}
	out[used] = '\0';
	return used;
}

bool text_is_ascii(const char *text)
{
	for (; *text; text++)
		if ((uint8_t)*text > 127)
			return false;
	return true;
}
