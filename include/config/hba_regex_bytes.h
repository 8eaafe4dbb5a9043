/* hba_regex_bytes.h: the parts of PostgreSQL's regular expressions that stand for one byte: characters, escapes,
 * classes and bracket expressions. Private to the translation in hba_regex_syntax.c. */
#pragma once

#include "base/buf.h"

/* The first problem sticks, and moves `at` to the end of the pattern. */
struct regex_reader {
	const char *at;
	const char *mistake;  /* why PostgreSQL would refuse the pattern */
	const char *obstacle; /* what PostgreSQL may take, but cannot be translated */
	unsigned groups;      /* capturing groups opened so far */
	bool ignore_case;
	bool stop_at_newline; /* neither . nor [^...] matches a newline */
};

struct byte_set {
	bool has[256];
};

void regex_mistake(struct regex_reader *reader, const char *what);
void regex_obstacle(struct regex_reader *reader, const char *what);
/* Passes the text if it comes next. */
bool regex_take(struct regex_reader *reader, const char *text);
/* Passes a back reference and returns its number, or returns 0. */
unsigned regex_read_back_reference(struct regex_reader *reader);
/* Each reads one atom and appends it as a class of PCRE2. The second takes the next byte as it is. */
void regex_translate_bytes(struct regex_reader *reader, struct buf *out);
void regex_translate_literal(struct regex_reader *reader, struct buf *out);
