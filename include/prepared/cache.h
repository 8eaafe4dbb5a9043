/* cache.h: keeps a server's cache of prepared statements true to what the backend has. Threads: the server's worker.
 * This is for the files of src/prepared; the rest of the program uses prepared/prepared.h. */
#pragma once

#include "link/server.h"
#include "wire/statement.h"

struct server_prepared {
	struct statement_cache cache;
	struct unnamed_owner {
		uint64_t client_id; /* 0: the unnamed statement is nobody's, and may or may not exist */
		uint64_t changes;   /* the server's unnamed_changes; after another, it is nobody's too */
		usec_t parsed;
		uint32_t batch; /* of a Parse that the pooler sent, which may yet be skipped */
		bool restoring;
	} unnamed;
	struct sql_statement *sql_statements; /* that SQL PREPARE has left there */
	struct list splices;                  /* those under way; see prepared/splice.h */
};

/* Frees the statement's name on the server, and a place in the cache, for a Parse that follows at once. */
struct cached_statement *cache_make_place(struct server *server, struct statement *statement, struct errand *errand);
/* `owed` is that Parse, and `entry` its place, or NULL. */
void cache_note_parse(struct server *server, struct owed *owed, struct cached_statement *entry);
/* For an entry with OWED_PREPARES or OWED_EVICTS. */
void cache_finished(struct server *server, const struct owed *owed);
