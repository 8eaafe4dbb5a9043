/* reader.h: a checked cursor over borrowed bytes, and the framing of protocol messages.
 * Failure sticks: read every field, then ask once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct reader {
	const uint8_t *pos;
	size_t left;
	bool failed;
};

static inline uint32_t load_u32(const uint8_t *p)
{
	return (uint32_t)p[0] << 24 | (uint32_t)p[1] << 16 | (uint32_t)p[2] << 8 | p[3];
}

static inline const uint8_t *read_bytes(struct reader *r, size_t n)
{
	if (r->failed || n > r->left) {
		r->failed = true;
		return NULL;
	}
	r->pos += n;
	r->left -= n;
	return r->pos - n;
}

static inline uint8_t read_u8(struct reader *r)
{
	const uint8_t *p = read_bytes(r, 1);

	return p ? *p : 0;
}

static inline uint16_t read_u16(struct reader *r)
{
	const uint8_t *p = read_bytes(r, 2);

	return p ? (uint16_t)(p[0] << 8 | p[1]) : 0;
}

static inline uint32_t read_u32(struct reader *r)
{
	const uint8_t *p = read_bytes(r, 4);

	return p ? load_u32(p) : 0;
}

static inline uint64_t read_u64(struct reader *r)
{
	uint64_t high = read_u32(r);

	return high << 32 | read_u32(r);
}

/* Copies a length and so many bytes into `room`, and returns the length. More than `size` is a failure. */
static inline size_t read_counted(struct reader *r, void *room, size_t size)
{
	size_t len = read_u32(r);
	const uint8_t *bytes = read_bytes(r, len);

	r->failed |= len > size;
	if (r->failed || !len)
		return 0;
	memcpy(room, bytes, len);
	return len;
}

/* A terminated string inside the input, or "" on failure. */
static inline const char *read_string(struct reader *r)
{
	const uint8_t *end = r->failed || !r->pos ? NULL : memchr(r->pos, 0, r->left);

	if (!end) {
		r->failed = true;
		return "";
	}

	const char *string = (const char *)r->pos;
	read_bytes(r, (size_t)(end - r->pos) + 1);
	return string;
}

static inline bool read_done(const struct reader *r)
{
	return !r->failed && r->left == 0;
}

enum { MESSAGE_HEADER = 5 }; /* the type byte and the length */

/* A typed message at the front of a stream. */
struct message {
	const uint8_t *start; /* its type byte */
	size_t size;          /* header and body, as the sender claims */
	size_t present;       /* how much of that has arrived */
	uint8_t type;
};

enum framing { FRAME_NO_HEADER, FRAME_BAD_LENGTH, FRAME_PARTIAL, FRAME_WHOLE };

/* `limit` bounds the length field and is at most INT32_MAX. */
static inline enum framing message_frame(struct message *m, const uint8_t *bytes, size_t len, uint32_t limit)
{
	if (len < MESSAGE_HEADER)
		return FRAME_NO_HEADER;

	uint32_t claimed = load_u32(bytes + 1);
	m->start = bytes;
	m->type = bytes[0];
	m->size = (size_t)claimed + 1;
	m->present = len < m->size ? len : m->size;
	if (claimed < 4 || claimed > limit)
		return FRAME_BAD_LENGTH;
	return m->present == m->size ? FRAME_WHOLE : FRAME_PARTIAL;
}

/* The part of the body that has arrived. */
static inline struct reader message_body(const struct message *m)
{
	return (struct reader){m->start + MESSAGE_HEADER, m->present - MESSAGE_HEADER, false};
}

/* The next column of a DataRow whose count has been read. A NULL gives a reader with no position. */
static inline struct reader read_column(struct reader *row)
{
	uint32_t len = read_u32(row);
	const uint8_t *bytes = len == UINT32_MAX ? NULL : read_bytes(row, len);

	return (struct reader){bytes, bytes ? len : 0, false};
}

/* The tag of a CommandComplete that is known to be well formed, and "" for any other message. */
static inline const char *command_tag(const struct message *m)
{
	return m->type == 'C' ? (const char *)m->start + MESSAGE_HEADER : "";
}

/* The number that ends the tag of a CommandComplete, or -1 if it ends in none. */
static inline int64_t command_tag_count(const struct message *m)
{
	const uint8_t *tag = m->start + MESSAGE_HEADER, *end = m->start + m->size - 1, *at = end;
	uint64_t count = 0;

	for (uint64_t unit = 1; at > tag && at[-1] >= '0' && at[-1] <= '9'; unit *= 10)
		count += unit * (uint64_t)(*--at - '0');
	return at < end ? (int64_t)(count & INT64_MAX) : -1;
}

/* The field with this code ('C', 'M', ...) in the body of an ErrorResponse or NoticeResponse, or NULL. */
static inline const char *error_field(struct reader body, uint8_t wanted)
{
	for (uint8_t code; (code = read_u8(&body));) {
		const char *value = read_string(&body);

		if (code == wanted && !body.failed)
			return value;
	}
	return NULL;
}
