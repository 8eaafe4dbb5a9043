/* arena.h: the memory of a snapshot. It is freed all at once, and wiped first, since it holds secrets.
 * Threads: one thread fills an arena; any may hold and drop it. */
#pragma once

#include "base/hash.h"

#include <stddef.h>

struct arena;

struct arena *arena_new(void);
/* Both accept NULL. */
struct arena *arena_hold(struct arena *arena);
void arena_drop(struct arena *arena);

/* Zeroed memory, or NULL. */
void *arena_alloc(struct arena *arena, size_t size);
char *arena_copy(struct arena *arena, const char *text);
char *arena_printf(struct arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A table's buckets come from the variable `arena` of the function that adds to it, so no table needs clearing. */
#undef uthash_malloc
#undef uthash_free
#define uthash_malloc(size) arena_alloc(arena, size)
#define uthash_free(pointer, size) ((void)0)
