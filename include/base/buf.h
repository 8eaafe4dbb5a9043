/* buf.h: a growing byte queue. A zeroed buf is empty and holds no memory.
 * Failure sticks: append everything, then look at `failed` once.
 * Threads: one at a time. Small blocks come from a cache of the calling thread and may be freed on any other. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define BUF_MAX (UINT32_C(1) << 31)

struct buf {
	uint8_t *data;
	uint32_t head, tail, cap; /* the content is data[head..tail) */
	bool failed;              /* an allocation failed, so something is missing from the content */
};

bool buf_grow(struct buf *buf, size_t extra);
/* Gives the memory back and leaves a zeroed buf. */
void buf_free(struct buf *buf);
void buf_printf(struct buf *buf, const char *format, ...) __attribute__((format(printf, 2, 3)));
void buf_vprintf(struct buf *buf, const char *format, va_list args) __attribute__((format(printf, 2, 0)));
/* The content with a terminator after it, which is not part of the content. NULL after a failure. */
const char *buf_string(struct buf *buf);
/* Call a few times a second, on one thread. When a burst of large bufs is over, gives their memory back to the system.
 */
void buf_trim(void);
/* Frees the calling thread's cached blocks. Call before a thread that used bufs ends. */
void buf_cache_drain(void);

static inline size_t buf_len(const struct buf *buf)
{
	return buf->tail - buf->head;
}

static inline uint8_t *buf_bytes(const struct buf *buf)
{
	return buf->data ? buf->data + buf->head : NULL;
}

/* Room for n > 0 more bytes, or NULL. Add what was written there to `tail`. */
static inline uint8_t *buf_reserve(struct buf *buf, size_t n)
{
	if (n > buf->cap - buf->tail && !buf_grow(buf, n))
		return NULL;
	return buf->data + buf->tail;
}

static inline void buf_add(struct buf *buf, const void *bytes, size_t n)
{
	uint8_t *room = n ? buf_reserve(buf, n) : NULL;

	if (room) {
		memcpy(room, bytes, n);
		buf->tail += (uint32_t)n;
	}
}

/* Appends the text without its terminator. */
static inline void buf_add_text(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

static inline void buf_consume(struct buf *buf, size_t n)
{
	buf->head += (uint32_t)n;
}

/* Empties the buf and keeps its memory. */
static inline void buf_clear(struct buf *buf)
{
	buf->head = buf->tail = 0;
	buf->failed = false;
}
