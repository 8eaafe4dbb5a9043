/* effects.h: what a query may do to the state of its session, judged from its tokens alone.
 * The answer errs towards "may": the server's replies decide what happened. What a called function or procedure does
 * cannot be seen. Threads: any. */
#pragma once

#include "sql/lexer.h"

enum {
	SQL_EFFECT_SETTING = 1 << 0,  /* changes a setting */
	SQL_EFFECT_RESET = 1 << 1,    /* RESET, SET ... TO DEFAULT, DISCARD ALL */
	SQL_EFFECT_PREPARED = 1 << 2, /* PREPARE, EXECUTE, DEALLOCATE, DISCARD ALL */
	SQL_EFFECT_TEMP = 1 << 3,     /* makes a temporary object that outlives its transaction */
	SQL_EFFECT_LISTEN = 1 << 4,
	SQL_EFFECT_LOCK = 1 << 5,    /* takes a session-level advisory lock */
	SQL_EFFECT_CURSOR = 1 << 6,  /* declares a cursor WITH HOLD */
	SQL_EFFECT_RELEASE = 1 << 7, /* may end one of the four above */
	SQL_EFFECT_BLOCK = 1 << 8,   /* a DO block; what it may do is known only from the details */
	SQL_EFFECT_RENAME = 1 << 9,  /* never with another: the text is only SET application_name = 'a string' */
	SQL_EFFECT_CREATE = 1 << 10, /* makes an object, which search_path may make temporary; not among the details */
	SQL_EFFECTS_HELD = SQL_EFFECT_TEMP | SQL_EFFECT_LISTEN | SQL_EFFECT_LOCK | SQL_EFFECT_CURSOR,
	SQL_EFFECTS_UNKNOWN = 0xffff, /* stands for a text that was not read to its end: the details will tell */
};

/* The flags of a whole text, 0 for an ordinary query. They hold for every text of the same shape and dialect, so they
 * are worked out once and cached. For a shape that was truncated, call this on each text. It allocates nothing. */
uint16_t sql_effects(const char *text, size_t len, struct sql_dialect dialect);

enum sql_action {
	SQL_SET,          /* `name` may get a new value */
	SQL_SET_LOCAL,    /* so it may, until the transaction ends */
	SQL_SET_BUILTIN,  /* any setting that pg_settings lists may get a new value */
	SQL_SET_COMPUTED, /* so may a setting whose name the text does not give */
	SQL_DYNAMIC,      /* runs SQL that is put together at run time */
	SQL_RESET,        /* `name` goes back to its default */
	SQL_RESET_LOCAL,  /* so it does, until the transaction ends */
	SQL_RESET_ALL,
	SQL_DISCARD_ALL,
	SQL_PREPARE,
	SQL_EXECUTE,
	SQL_DEALLOCATE,
	SQL_DEALLOCATE_ALL,
	SQL_HOLD, /* `held` says what */
	SQL_RELEASE,
};

enum { SQL_SETTING_NAME_SIZE = 256 }; /* a longer name counts as computed */

struct sql_effect {
	enum sql_action action;
	const char *name;   /* of a setting, in lower case, or of a prepared statement; valid during the visit */
	uint16_t held;      /* one of SQL_EFFECTS_HELD */
	uint32_t statement; /* how many statements, not counting empty ones, come before this one */
	/* Where `certain`, and for SQL_EXECUTE: the statement's first token and the end of its last. */
	const char *start, *end;
	bool certain; /* it is the statement itself, so it has happened if the statement succeeds */
};

struct sql_visitor {
	void (*visit)(void *context, const struct sql_effect *effect);
	/* The value bound to $number, counted from 1, or false if it is null or not known. May be NULL. */
	bool (*bound)(void *context, uint32_t number, const char **value, size_t *len);
	void *context;
	bool prepared; /* the text is a PREPARE, and the effects wanted are those of executing what it prepares */
};

/* Visits the effects of a text in order and returns the number of its statements. */
uint32_t sql_effects_visit(const char *text, size_t len, struct sql_dialect dialect, const struct sql_visitor *visitor);
