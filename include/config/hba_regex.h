/* hba_regex.h: the regular expressions of HBA and ident files, with the meaning that PostgreSQL gives them at login:
 * its "advanced" flavour, on bytes, with ASCII classes. They are translated for PCRE2, and wherever the two could
 * differ the answer is HBA_MAYBE. Private to src/config. Threads: a compiled expression may be used by any. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct arena;
struct hba_regex;

/* Ordered, so that MIN is "and" and MAX is "or". */
enum hba_truth { HBA_NO, HBA_MAYBE, HBA_YES };

struct hba_capture {
	size_t start, end;
	bool set; /* the first group took part in the match */
};

/* hba_regex.c */
/* NULL if PostgreSQL would refuse the pattern, or without memory. The result lives in the arena. */
const struct hba_regex *hba_regex_compile(struct arena *arena, const char *pattern, struct error *error);
/* What in the pattern makes every answer of the function below HBA_MAYBE, or NULL. */
const char *hba_regex_obstacle(const struct hba_regex *regex, bool capturing);
/* Whether it matches anywhere in the text. `capture`, if not NULL, gets what \1 stands for. */
enum hba_truth hba_regex_match(const struct hba_regex *regex, const char *text, struct hba_capture *capture);

/* hba_regex_syntax.c */
enum regex_preference { PREFERS_UNKNOWN, PREFERS_LONGER, PREFERS_SHORTER };
/* The positions by which PostgreSQL chooses among the matches that start first, the most decisive first. */
enum regex_position { MATCH_END, CAPTURE_START, CAPTURE_END, REGEX_POSITIONS };

struct regex_traits {
	const char *obstacle; /* a construct that could not be translated, or NULL */
	bool has_back_reference;
	bool capture_repeats; /* the first group is inside a repetition */
	enum regex_preference prefers[REGEX_POSITIONS];
};

/* Appends the pattern in PCRE2's syntax. False if PostgreSQL would refuse it. */
bool regex_translate(const char *pattern, struct buf *out, struct regex_traits *traits, struct error *error);
