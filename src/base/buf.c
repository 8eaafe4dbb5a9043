#include "base/buf.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* Capacities are powers of two. Those up to 256 kB are cached, so steady traffic never reaches malloc. */
enum { MIN_SHIFT = 8, CACHED_CLASSES = 11 };
/* Blocks drift to the threads that free them, so in time every cache fills to its limits. */
enum { CACHE_BLOCKS_PER_CLASS = 256 };

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define CACHE_BYTES_PER_CLASS 0
#endif
#elif defined(__SANITIZE_ADDRESS__)
#define CACHE_BYTES_PER_CLASS 0
#endif
#ifndef CACHE_BYTES_PER_CLASS
#define CACHE_BYTES_PER_CLASS (512 * 1024)
#endif

struct block {
	struct block *next;
};

static _Thread_local struct size_class {
	struct block *free;
	size_t count;
} cache[CACHED_CLASSES];

/* Of blocks that have gone back to malloc. */
static _Atomic size_t bytes_freed;

static struct size_class *class_of(uint32_t cap)
{
	int index = __builtin_ctz(cap) - MIN_SHIFT;

	return index < CACHED_CLASSES ? &cache[index] : NULL;
}

static uint8_t *block_take(uint32_t cap)
{
	struct size_class *bin = class_of(cap);
	struct block *block = bin ? bin->free : NULL;

	if (!block)
		return malloc(cap);
	bin->free = block->next;
	bin->count--;
	return (uint8_t *)block;
}

static void block_give(void *data, uint32_t cap)
{
	struct size_class *bin = class_of(cap);
	struct block *block = data;

	if (!bin || bin->count == CACHE_BLOCKS_PER_CLASS || (bin->count + 1) * cap > CACHE_BYTES_PER_CLASS) {
		atomic_fetch_add_explicit(&bytes_freed, cap, memory_order_relaxed);
		free(data);
		return;
	}
	block->next = bin->free;
	bin->free = block;
	bin->count++;
}

static bool relocate(struct buf *buf, uint32_t cap)
{
	size_t len = buf_len(buf);
	/* realloc remaps a large block instead of copying it, which would stall the thread. */
	bool remap = buf->data && buf->head == 0 && !class_of(buf->cap);
	uint8_t *data = remap ? realloc(buf->data, cap) : block_take(cap);

	if (!data)
		return false;
	if (!remap && buf->data) {
		memcpy(data, buf->data + buf->head, len);
		block_give(buf->data, buf->cap);
	}
	buf->data = data;
	buf->head = 0;
	buf->tail = (uint32_t)len;
	buf->cap = cap;
	return true;
}

static __attribute__((noinline)) bool grow(struct buf *buf, size_t extra)
{
	size_t len = buf_len(buf);
	uint32_t cap = 1U << MIN_SHIFT;

	if (buf->failed || extra > BUF_MAX - len) {
		buf->failed = true;
		return false;
	}
	if (buf->data && len + extra <= buf->cap) {
		memmove(buf->data, buf->data + buf->head, len);
		buf->head = 0;
		buf->tail = (uint32_t)len;
		return true;
	}
	while (cap < len + extra)
		cap *= 2;
	buf->failed = !relocate(buf, cap);
	return !buf->failed;
}

bool buf_grow(struct buf *buf, size_t extra)
{
	/* Each query and each reply starts a buf, and most fit the smallest block. */
	if (buf->data || buf->failed || extra > 1U << MIN_SHIFT || !cache[0].free)
		return grow(buf, extra);
	buf->cap = 1U << MIN_SHIFT;
	buf->data = block_take(buf->cap);
	return true;
}

void buf_free(struct buf *buf)
{
	if (buf->data)
		block_give(buf->data, buf->cap);
	*buf = (struct buf){0};
}

void buf_vprintf(struct buf *buf, const char *format, va_list args)
{
	char *room = (char *)buf_reserve(buf, 1);
	size_t spare = buf->cap - buf->tail;
	va_list first_try;

	va_copy(first_try, args);
	int len = room ? vsnprintf(room, spare, format, first_try) : -1;
	va_end(first_try);

	if (len >= 0 && (size_t)len >= spare) {
		room = (char *)buf_reserve(buf, (size_t)len + 1);
		len = room ? vsnprintf(room, (size_t)len + 1, format, args) : -1;
	}
	if (len >= 0)
		buf->tail += (uint32_t)len;
	else
		buf->failed = true;
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	buf_vprintf(buf, format, args);
	va_end(args);
}

const char *buf_string(struct buf *buf)
{
	uint8_t *end = buf_reserve(buf, 1);

	if (!end || buf->failed)
		return NULL;
	*end = '\0';
	return (const char *)buf_bytes(buf);
}

/* malloc keeps what lies between blocks in use. Trimming locks its arenas for milliseconds, so it waits for a lull. */
void buf_trim(void)
{
	enum { WORTH_TRIMMING = 8 << 20 };
	static size_t seen, trimmed;
	size_t freed = atomic_load_explicit(&bytes_freed, memory_order_relaxed);

	if (freed - trimmed >= WORTH_TRIMMING && freed - seen < WORTH_TRIMMING) {
		malloc_trim(0);
		trimmed = freed;
	}
	seen = freed;
}

void buf_cache_drain(void)
{
	for (struct size_class *bin = cache; bin < cache + CACHED_CLASSES; bin++) {
		while (bin->free) {
			struct block *block = bin->free;

			bin->free = block->next;
			free(block);
		}
		bin->count = 0;
	}
}
