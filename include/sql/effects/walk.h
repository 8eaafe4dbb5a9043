/* walk.h: one reading of a text for its effects, and the readers of each kind. Private to src/sql/effects. */
#pragma once

#include "sql/effects.h"

/* A name that stands, in SQL that is put together at run time, for each piece that the text does not give. */
#define UNKNOWN_PIECE "pgtally_unknown"

struct walk {
	const struct sql_visitor *visitor; /* NULL if only the flags are wanted */
	struct sql_dialect dialect;
	const char *start, *end; /* the present statement */
	uint32_t statement;
	uint16_t flags;
	uint8_t nesting; /* how many strings deep the text lies; a function's body counts as one */
	bool procedural; /* it may be PL/pgSQL */
	bool declaring;  /* the place is between that language's DECLARE and BEGIN */
	bool guessing;
};

/* emit.c: each adds to the flags and tells the visitor. */
void effect_emit(struct walk *walk, struct sql_effect effect);
void effect_certain(struct walk *walk, enum sql_action action, const char *name);
void effect_possible(struct walk *walk, enum sql_action action, const char *name);
void effect_hold(struct walk *walk, uint16_t held);
void effect_use(const struct walk *walk, enum sql_use use, const char *name);

/* strings.c: the values of expressions that are made of constants. */
enum string_knowledge {
	STRING_EXACT,
	STRING_QUOTED, /* each UNKNOWN_PIECE is one quoted name or value */
	STRING_OPEN,
};

/* Consumes an expression, up to the comma, parenthesis or keyword that ends it, and appends its value. */
enum string_knowledge effect_read_string(const struct walk *walk, struct sql_lexer *lexer, struct buf *out);
/* The same, if the value is exact and fits. */
bool effect_read_constant(const struct walk *walk, struct sql_lexer *lexer, char *out, size_t size);
/* Appends what format() makes of a string token. */
enum string_knowledge effect_read_format(const struct walk *walk, struct sql_token string, struct buf *out);

/* names.c: the names in a statement that runs. Zeroed, it stands before the statement. */
struct name_reader {
	struct sql_token before[2]; /* nearest first; a qualified name counts as one token */
	uint32_t depth;             /* of parentheses */
	/* Bit n is about the parentheses at depth n. */
	uint64_t queries, from_lists;
	enum sql_use place;  /* of the name being read */
	bool reads_settings; /* the statement names pg_settings */
	bool sets_default;   /* it has the word DEFAULT */
	bool writes_all;     /* every relation that it names changes */
	bool defines;        /* it is a CREATE or an ALTER, read as if what it stores ran */
	bool qualified;      /* the last token was a dot */
};

/* Give it each token in order. `rest` stands after `token`, and is moved past an UESCAPE clause. */
void effect_read_name(struct walk *walk, struct name_reader *reader, struct sql_token token, struct sql_lexer *rest);

/* settings.c. Each lexer stands after the word that the function is named for, or after the opening parenthesis. */
void effect_read_set(struct walk *walk, struct sql_lexer *lexer);
void effect_read_reset(struct walk *walk, struct sql_lexer *lexer);
/* `reads_settings`: the statement names pg_settings. */
void effect_read_set_config(struct walk *walk, struct sql_lexer lexer, bool reads_settings);

/* objects.c: prepared statements, cursors and temporary objects. */
void effect_read_statement_name(struct walk *walk, struct sql_lexer *lexer, enum sql_action action);
void effect_read_deallocate(struct walk *walk, struct sql_lexer *lexer);
void effect_read_declare(struct walk *walk, struct sql_lexer lexer);

/* What the words of one statement say about the object that it makes. */
struct creation {
	bool creates, temp, dropped_on_commit;
	bool naming; /* a name here may be that of the new object */
};

/* For each word and quoted name of a statement. `rest` stands after `token`. */
void effect_read_creation(struct walk *walk, struct creation *creation, struct sql_token previous,
                          struct sql_token token, struct sql_lexer rest);
