/* command.h: the grammar of the console. Threads: any. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { COMMAND_MAX = 8192 }; /* bytes of text */

/* X(word, what follows it). The word is also the command tag. */
#define VERBS(X) \
	X(SHOW, view) \
	X(SET, assignment) \
	X(RESET, name) \
	X(RELOAD, nothing) \
	X(PAUSE, optional_name) \
	X(RESUME, optional_name) \
	X(SUSPEND, nothing) \
	X(DISABLE, optional_name) \
	X(ENABLE, optional_name) \
	X(RECONNECT, optional_name) \
	X(WAIT_CLOSE, optional_name) \
	X(KILL, optional_name) \
	X(KILL_CLIENT, optional_name) \
	X(SHUTDOWN, optional_name)

#define VERB_AS_CONSTANT(word, operands) VERB_##word,
enum verb { VERBS(VERB_AS_CONSTANT) VERB_COUNT };

enum direction { DIRECTION_NATURAL /* numbers from the largest, text from A */, DIRECTION_UP, DIRECTION_DOWN };

/* Which rows of a report are wanted, and in what order. A text is "" where none was given. */
struct selection {
	const char *fingerprint;
	const char *search;
	const char *order_by;
	enum direction direction;
	size_t limit;
};

#define SELECT_EVERYTHING ((struct selection){"", "", "", DIRECTION_NATURAL, SIZE_MAX})

/* The texts are unquoted, point into `storage`, and are "" where none was given. */
struct command {
	enum verb verb;
	const char *name;  /* of the report, setting, database, client or shutdown mode */
	const char *value; /* SET */
	struct selection selection;
	char storage[2 * COMMAND_MAX + 2];
};

/* False unless the bytes are exactly one command. */
bool command_parse(struct command *command, const char *text, size_t len);
const char *verb_word(enum verb verb);
/* Decimal digits only, up to INT64_MAX. */
bool parse_count(const char *text, uint64_t *count);
