/* stock.h: keeps a server's cache of prepared statements true to what the backend has. Threads: the server's worker.
 * This is for proxy/prepared.c; the rest of the program uses proxy/prepared.h. */
#pragma once

#include "wire/exchange.h"
#include "wire/statement.h"

struct server;

/* Records a request of the pooler's own. Without an errand, only its error reaches the client. */
struct owed *stock_expect(struct server *server, uint8_t request, struct errand *errand);
struct owed *stock_close(struct server *server, const char *name, struct errand *errand);
void stock_write_parse(struct server *server, const struct statement *statement);
/* Frees the statement's name on the server, and a place in the cache, for a Parse that follows at once. */
struct cached_statement *stock_make_place(struct server *server, struct statement *statement, struct errand *errand);
/* `owed` is that Parse, and `entry` its place, or NULL. */
void stock_note_parse(struct server *server, struct owed *owed, struct cached_statement *entry);
/* For an entry with OWED_PREPARES or OWED_EVICTS. */
void stock_finished(struct server *server, const struct owed *owed);
