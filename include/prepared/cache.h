/* cache.h: keeps the record of a server's shared copies true to what the backend has. Threads: the server's worker. */
#pragma once

#include "prepared/state.h"

/* Frees the statement's name on the server, and a place in the cache, for a Parse that follows at once. */
struct cached_statement *cache_make_place(struct server *server, struct statement *statement, struct errand *errand);
/* `owed` is that Parse, and `entry` its place, or NULL. `made_for` is as in the entry. */
void cache_note_parse(struct server *server, struct owed *owed, struct cached_statement *entry, uint64_t made_for);
/* The copy that the requests of this batch can count on, from a Parse sent at `since` or later, or NULL. */
struct cached_statement *cache_usable(const struct server *server, const struct statement *statement, usec_t since);
void cache_note_use(struct server *server, struct cached_statement *entry);
void cache_close_all(struct server *server);
/* For an entry with OWED_PREPARES or OWED_EVICTS. */
void cache_finished(struct server *server, const struct owed *owed);
