/* effects.h: what a query may do to the state of its session, judged from its tokens alone.
 * The answer errs towards "may": the server's replies decide what happened. What a called function or procedure does
 * is for query/catalog.h to say, from the names that a visitor is told. Threads: any. */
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
	SQL_EFFECT_BLOCK = 1 << 8,   /* its strings matter, as in a DO block, so only the details can tell */
	SQL_EFFECT_RENAME = 1 << 9,  /* never with another: the text is only SET application_name = 'a string' */
	SQL_EFFECT_CREATE = 1 << 10, /* makes an object, which search_path may make temporary; not among the details */
	SQL_EFFECT_SEED = 1 << 11,   /* seeds the generator of random numbers */
	SQL_EFFECT_OPAQUE =
		1 << 12, /* leaves state that SQL can neither read nor undo, as LOAD and dblink_connect do */
	SQL_EFFECT_CURRVAL = 1 << 13, /* calls currval or lastval */
	SQL_EFFECT_LISTS = 1 << 14,   /* reads pg_prepared_statements */
	/* The state that a server can be asked about. */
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
	/* PREPARE, DEALLOCATE or EXECUTE inside a DO block or a function. `name` is NULL for ALL, or if it is computed.
	 */
	SQL_CODE_USES_STATEMENT,
	SQL_SET_ANY_LOCAL, /* as SQL_SET_LOCAL, for a setting whose name the text does not give */
	SQL_LIST_STATEMENTS,
	SQL_CURRVAL, /* `name` is "currval" or "lastval" */
	SQL_NEXTVAL, /* only from query/catalog.h. `name` is the sequence without its schema, or NULL if it is computed
	              */
};

enum {
	SQL_SETTING_NAME_SIZE = 256, /* a longer name counts as computed */
	SQL_VALUE_SIZE = 48,
};

struct sql_effect {
	enum sql_action action;
	const char *name;   /* of a setting, in lower case, or of a prepared statement; valid during the visit */
	uint16_t held;      /* one of SQL_EFFECTS_HELD, SQL_EFFECT_SEED and SQL_EFFECT_OPAQUE */
	uint32_t statement; /* how many statements, not counting empty ones, come before this one */
	/* Where `certain`, and for SQL_EXECUTE: the statement's first token and the end of its last. */
	const char *start, *end;
	bool certain; /* it is the statement itself, so it has happened if the statement succeeds */
	bool nested;  /* it was found in a string, such as the body of a DO block */
	bool guessed; /* it was found in a string that may be no SQL at all */
	bool remote;  /* only from query/catalog.h: it is that of some object that dynamic SQL might name */
	bool quoted;  /* SQL_DYNAMIC: only names and values are put in, so the text shows what kind of statement runs */
	bool verbatim;     /* SQL_SET: `value` is a string constant, and all that the statement gives */
	const char *value; /* SQL_SET: the value if the text gives it and it is shorter than SQL_VALUE_SIZE, or NULL */
};

/* How a statement that runs uses a name. */
enum sql_use {
	SQL_USE_OTHER,     /* its place does not tell */
	SQL_USE_CALL,      /* before a parenthesis, where only a function can stand */
	SQL_USE_ATTRIBUTE, /* after a dot: a column, or a function of one argument */
	SQL_USE_READ,      /* where only a relation can stand */
	SQL_USE_WRITE,     /* the same, and its rows change */
	SQL_USE_INSERT,    /* the same, and the defaults of its columns may be computed */
	SQL_USE_WITH,      /* it is given to a WITH query */
	SQL_USE_TYPE,
	SQL_USE_OPERATOR,
	SQL_USE_DEFINITION, /* in a CREATE or an ALTER, whose object may take on any code that the name has */
	SQL_USE_SEQUENCE,   /* the argument of nextval or setval, without its schema. NULL if it is computed */
	/* The rest have no name. */
	SQL_USE_ANY_RELATION, /* it may read or change relations that it does not name */
	SQL_USE_ANY,          /* it may reach any object */
	SQL_USE_DDL,          /* it fires event triggers */
	SQL_USE_DEFINES,      /* it makes or alters an object that is not a temporary table */
};

struct sql_visitor {
	void (*visit)(void *context, const struct sql_effect *effect);
	/* The value bound to $number, counted from 1, or false if it is null or not known. May be NULL. */
	bool (*bound)(void *context, uint32_t number, const char **value, size_t *len);
	void *context;
	bool prepared; /* the text is a PREPARE, and the effects wanted are those of executing what it prepares */
	/* May be NULL. `name` is valid during the call. */
	void (*use)(void *context, enum sql_use use, const char *name);
	bool code;        /* the text is the body of a function */
	bool definitions; /* what a CREATE or an ALTER only stores is read as if it ran */
};

/* The flags that stand for one effect. */
uint16_t sql_effect_flags(const struct sql_effect *effect);
/* Visits the effects of a text in order and returns the number of its statements. */
uint32_t sql_effects_visit(const char *text, size_t len, struct sql_dialect dialect, const struct sql_visitor *visitor);
/* For code that runs SQL of unknown origin: visits the effects that each string in the text would have as SQL. */
void sql_effects_guess(const char *text, size_t len, struct sql_dialect dialect, const struct sql_visitor *visitor);
/* The effect of calling a function of PostgreSQL or of a known extension with unknown arguments. False if none. */
bool sql_function_effect(const char *name, struct sql_effect *effect);
