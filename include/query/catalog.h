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
	CATALOG_MISSING = 1 << 16,       /* it names an object that the snapshot lacks */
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
	CATALOG_DYNAMIC = 1 << 24,   /* runs SQL that is put together at run time, and could be any statement */
	CATALOG_DEFINES = 1 << 25,   /* makes or alters an object, so that the snapshot is then out of date */
	CATALOG_READS_SETTING = 1 << 26,
	CATALOG_CONSULTED = 1 << 28,  /* it names an object, so the answer depends on the snapshot */
	CATALOG_DDL = 1 << 29,        /* it fires event triggers */
	CATALOG_UNVERIFIED = 1 << 30, /* only from catalog/watch.h: the snapshot may be out of date */
	/* With either of these, the other flags may be incomplete. */
	CATALOG_UNSEEN = CATALOG_MISSING | CATALOG_DYNAMIC,
	/* A search_path from anywhere, even a function's own, can make a new object temporary. */
	CATALOG_TOUCHES_SESSION = CATALOG_EFFECTS | CATALOG_DYNAMIC | CATALOG_DEFINES,
};

/* All four accept NULL. */
struct catalog *catalog_hold(struct catalog *catalog);
void catalog_drop(struct catalog *catalog);
/* Never 0, and 1 for NULL. An answer of catalog_reach can be kept for as long as this stays the same. */
uint32_t catalog_version(const struct catalog *catalog);
/* Equal for two snapshots in which the same names have the same effects on a session. */
uint64_t catalog_effects_digest(const struct catalog *catalog);

enum catalog_reading {
	CATALOG_AS_SENT,
	CATALOG_AS_PREPARED,    /* the text is a PREPARE, and what it prepares is executed */
	CATALOG_AS_DEFINITIONS, /* what a CREATE or an ALTER only stores is taken to run, and all is told as a guess */
};

/* The flags above, for a whole text. Like those of sql_effects, they hold for every text of the same shape and dialect,
 * unless it has SQL_EFFECT_BLOCK. With a NULL catalog, any object is CATALOG_MISSING.
 * The visitor, which may be NULL, is told in detail the effects that the text does not spell out, and every
 * SQL_NEXTVAL. None is `certain`. Those of objects that only dynamic SQL might name are `remote`. */
uint32_t catalog_reach(const struct catalog *catalog, const char *text, size_t len, struct sql_dialect dialect,
                       enum catalog_reading reading, const struct sql_visitor *visitor);
/* The same for a text that could be anything. */
uint32_t catalog_reach_all(const struct catalog *catalog, const struct sql_visitor *visitor);
