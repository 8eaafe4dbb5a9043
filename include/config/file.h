/* file.h: the one place where configuration files are read and split into lines. Private to src/config. */
#pragma once

#include "config/draft.h"

#include <sys/stat.h>

#define BLANKS " \t\f\v"

struct file_line {
	const char *path;
	unsigned number;
	char *text; /* not empty, without blanks at either end; the handler may overwrite it */
};

typedef bool file_line_handler(struct draft *draft, const struct file_line *line, void *context);

/* Calls the handler for each line that is not blank and does not start with '#' or ';'. A byte order mark and
 * the kind of line end make no difference. The handler's error gets "path:line: " before it. */
bool file_each_line(struct draft *draft, const char *path, file_line_handler *handler, void *context);
/* The same, but a backslash at the very end of a line joins the next line to it, even in quotes or a comment. */
bool file_each_continued_line(struct draft *draft, const char *path, file_line_handler *handler, void *context);
/* The file's content without its last line end, in the snapshot's own memory. */
bool file_read_value(struct draft *draft, const char *path, const char **value);

/* As stat(2), but true on success. */
bool file_status(const struct draft *draft, const char *path, struct stat *status);

static inline char *skip_blanks(char *text)
{
	return text + strspn(text, BLANKS);
}

/* Removes the blanks at both ends, in place. */
char *trim_blanks(char *text);
/* *cursor is at an opening quote. Returns the text up to the closing one, in place and with doubled quotes made
 * single, and moves the cursor past it. NULL if the quote is never closed. */
char *take_quoted(char **cursor);
