/* state.h: what the files of src/catalog share. The rest of the program uses catalog/watch.h. */
#pragma once

#include "catalog/watch.h"

enum { STAMP_SIZE = 96 };

/* Shared by all workers. Times are those at which a check was sent. */
struct database_catalog {
	_Atomic uint32_t version, surprises;
	_Atomic usec_t due_at;     /* from then on, one client is to have the snapshot checked */
	_Atomic usec_t expires_at; /* from then on, every client is */
	_Atomic usec_t checked_at, outdated_at;
	_Atomic usec_t unreadable_until; /* the server has refused to show its catalog, and is not asked before then */
	atomic_bool loading;
	atomic_bool reads_sequences; /* some code in the snapshot calls currval or lastval */

	pthread_mutex_t lock; /* guards the rest */
	struct catalog *snapshot;
	char stamp[STAMP_SIZE]; /* of the objects that the snapshot was made from */
	uint64_t functions;     /* a hash of session_functions, likewise */
};

/* It lasts for one transaction of one client. */
struct server_catalog {
	struct buf doubts;  /* struct doubt, each followed by its text */
	usec_t check_since; /* a check sent from then on settles them; 0 if there are none */
	uint32_t version;   /* of the snapshot when the first arose */
	bool overflowed;    /* not all were kept */
	bool defines;       /* the transaction may have made or altered objects */
	bool committed;     /* and the database has been told so, after it ended */
	bool uses_own;      /* it may also have used them */
	bool erred;         /* one of its statements has failed */
	bool failed;        /* the latest check on this server did */
};

enum {
	/* The reach of a request of which nothing is known. */
	REACH_ANYTHING = SQL_EFFECT_SETTING | CATALOG_DYNAMIC | CATALOG_SIDE_EFFECT | CATALOG_FOLDS_SETTING,
	/* Beside the flags of query/catalog.h: what this DDL defined may have been used, and be in no snapshot. */
	REACH_SHORT_LIVED = 1 << 27,
};

/* By the present snapshot, however old. */
uint32_t reach_of(const struct client *client, const struct request *request);

/* Has the client's server check the snapshot, and read a new one if need be. The client waits meanwhile. */
void check_start(struct client *client);

/* The first gives one row: the stamp, the server's version and encoding, and the microseconds that it took. The other
 * two give rows of a struct catalog_row each: of the built-in objects, and of the rest. */
extern const char CHECK_PREFACE_SQL[], STAMP_SQL[], BUILTIN_FACTS_SQL[];
void put_facts_sql(struct buf *sql);
