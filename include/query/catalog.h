/* catalog.h: what a database's catalog says about the names in a statement. It does no I/O.
 *
 * A snapshot holds, for each function, relation, type and operator, all that using it can reach: through bodies,
 * triggers, views, rules, policies, defaults, checks, casts, cascades and partitions. Names match whatever their schema
 * and arguments, so every answer errs towards "may".
 * Threads:   any. A snapshot never changes.
 * Ownership: counted references. NULL stands for a catalog that has not been read. */
#pragma once

#include "sql/effects.h"

struct catalog;

/* What a text can reach. The low 16 bits are the SQL_EFFECT_ flags of the code that it runs without spelling it out. */
enum {
	CATALOG_EFFECTS = 0xffff,
	/* It names a function or relation that the snapshot lacks, or runs SQL that is put together at run time. The
	 * other flags may then be incomplete. */
	CATALOG_UNSEEN = 1 << 16,
	CATALOG_PARTITIONED = 1 << 17,   /* a table with partitions or children */
	CATALOG_PARTIAL_INDEX = 1 << 18, /* a table with a partial index */
	CATALOG_ROW_SECURITY = 1 << 19,
	/* A function marked IMMUTABLE that reads a setting, or may: a plan keeps the value that it was made with. */
	CATALOG_FOLDS_SETTING = 1 << 20,
	/* A volatile function, one that writes or changes the session, or a foreign table. That the text itself is an
	 * INSERT or locks rows is for sql_classify to say. */
	CATALOG_SIDE_EFFECT = 1 << 21,
	CATALOG_NEXTVAL = 1 << 22,   /* may call nextval or setval */
	CATALOG_USER_CODE = 1 << 23, /* a function in SQL or a procedural language that is not built in */
};

/* Both accept NULL. */
struct catalog *catalog_hold(struct catalog *catalog);
void catalog_drop(struct catalog *catalog);
/* Never reused, and 0 for NULL. An answer of catalog_reach can be kept for as long as this stays the same. */
uint64_t catalog_version(const struct catalog *catalog);

/* The flags above, for a whole text. Like those of sql_effects, they hold for every text of the same shape and dialect,
 * unless it has SQL_EFFECT_BLOCK. With a NULL catalog, any function or relation is CATALOG_UNSEEN.
 * The visitor, which may be NULL, is told the session effects in detail, with the names of the settings. None is
 * `certain`. */
uint32_t catalog_reach(const struct catalog *catalog, const char *text, size_t len, struct sql_dialect dialect,
                       const struct sql_visitor *visitor);
