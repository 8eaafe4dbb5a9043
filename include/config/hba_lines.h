/* hba_lines.h: what HBA and ident files have in common: fields, lists, quotes, continuation lines, @files and the
 * include directives. Private to src/config. */
#pragma once

#include "config/draft.h"

struct hba_token {
	const char *text;
	bool quoted;  /* so it is not a keyword */
	size_t field; /* the tokens of one list have the same */
};

/* A line with its @files filled in. It lasts as long as the handler runs. */
struct hba_line {
	struct draft *draft;
	const char *path;
	unsigned number;
	const struct hba_token *next, *end; /* the tokens that have not been taken */
	size_t field, fields;               /* the next to take, and their number */
};

typedef bool hba_line_handler(struct hba_line *line, void *context);

/* The handler's error gets "path:line: " before it. */
bool hba_each_line(struct draft *draft, const char *path, hba_line_handler *handler, void *context);
/* Passes the next field. Its tokens, of which an empty @file has none, are from *first up to line->next. */
bool hba_take_list(struct hba_line *line, const char *what, const struct hba_token **first);
/* The one token of the next field, or NULL with an error. */
const struct hba_token *hba_take_single(struct hba_line *line, const char *what);
/* Copies the text into the snapshot. */
bool hba_keep(const struct hba_line *line, const char *text, const char **copy);

/* Keywords are lower case only, as in PostgreSQL: a role may be called ALL. */
static inline bool hba_is_keyword(const struct hba_token *token, const char *keyword)
{
	return !token->quoted && strcmp(token->text, keyword) == 0;
}
