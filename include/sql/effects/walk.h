/* walk.h: one reading of a text for its effects, and the readers of each kind. Private to src/sql/effects. */
#pragma once

#include "sql/effects.h"

struct walk {
	const struct sql_visitor *visitor; /* NULL if only the flags are wanted */
	struct sql_dialect dialect;
	const char *start, *end; /* the present statement */
	uint32_t statement;
	uint16_t flags;
	uint8_t nesting;
};

/* emit.c: each adds to the flags and tells the visitor. */
void effect_emit(struct walk *walk, struct sql_effect effect);
void effect_certain(struct walk *walk, enum sql_action action, const char *name);
void effect_possible(struct walk *walk, enum sql_action action, const char *name);
void effect_hold(struct walk *walk, uint16_t held);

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
};

/* For each word and quoted name of a statement. `rest` stands after `token`. */
void effect_read_creation(struct walk *walk, struct creation *creation, struct sql_token previous,
                          struct sql_token token, struct sql_lexer rest);
