/* command.h: the grammar of the console's own commands. Threads: any. */
#pragma once

#include "admin/selection.h"

enum { COMMAND_MAX = 8192 }; /* bytes of text */

/* X(name, its words, what follows them). The words are also the command tag. The first line that fits is taken. */
#define VERBS(X) \
	X(SHOW, "SHOW", view) \
	X(SET_RULE, "SET RULE", assignment) \
	X(DROP_RULE, "DROP RULE", name) \
	X(CANCEL_QUERY, "CANCEL QUERY", value) \
	X(SET, "SET", assignment) \
	X(RESET, "RESET", name) \
	X(RELOAD, "RELOAD", nothing) \
	X(PAUSE, "PAUSE", optional_name) \
	X(RESUME, "RESUME", optional_name) \
	X(SUSPEND, "SUSPEND", nothing) \
	X(DISABLE, "DISABLE", optional_name) \
	X(ENABLE, "ENABLE", optional_name) \
	X(RECONNECT, "RECONNECT", optional_name) \
	X(WAIT_CLOSE, "WAIT_CLOSE", optional_name) \
	X(KILL, "KILL", optional_name) \
	X(KILL_CLIENT, "KILL_CLIENT", optional_name) \
	X(SHUTDOWN, "SHUTDOWN", optional_name)

#define VERB_AS_CONSTANT(name, words, operands) VERB_##name,
enum verb { VERBS(VERB_AS_CONSTANT) VERB_COUNT };

/* The texts are unquoted, point into `storage`, and are "" where none was given. */
struct command {
	enum verb verb;
	const char *name;  /* of the report, setting, database, client or shutdown mode */
	const char *value; /* SET */
	struct selection selection;
	size_t stored;
	char storage[2 * COMMAND_MAX + 2];
};

/* False unless the bytes are exactly one command. */
bool command_parse(struct command *command, const char *text, size_t len);

enum clause { CLAUSE_COLUMNS, CLAUSE_WHERE, CLAUSE_GROUP_BY };
/* Adds a clause, given without its keywords, to the selection of a command that started zeroed. False if it is
 * malformed, or if the clauses together are longer than COMMAND_MAX. */
bool command_parse_clause(struct command *command, enum clause clause, const char *text);

const char *verb_word(enum verb verb);
/* Decimal digits only, up to INT64_MAX. */
bool parse_count(const char *text, uint64_t *count);
