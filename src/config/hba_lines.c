#include "config/hba_lines.h"

#include "base/buf.h"
#include "config/file.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NESTING_MAX = 10 };

/* One file being read: a whole one, whose lines go to the handler, or an @file, whose tokens join a field. */
struct reading {
	struct draft *draft;
	hba_line_handler *handler;
	void *context;
	struct buf *joined; /* of struct hba_token; NULL outside an @file */
	size_t joined_field;
	int depth;
};

static file_line_handler read_line;

static bool read_nested(struct reading reading, const char *path)
{
	if (++reading.depth > NESTING_MAX)
		return error_set(reading.draft->error, "files are nested more than %d deep", NESTING_MAX);
	return file_each_continued_line(reading.draft, path, read_line, &reading);
}

/* A relative name starts from the folder of the file that has it. */
static bool locate(struct draft *draft, const char *beside, const char *name, char path[PATH_MAX])
{
	const char *slash = *name == '/' ? NULL : strrchr(beside, '/');

	return snprintf(path, PATH_MAX, "%.*s%s", slash ? (int)(slash + 1 - beside) : 0, beside, name) < PATH_MAX ||
	       error_set(draft->error, "the name of the file is too long");
}

static bool is_absent(const struct config_source *source, const char *path)
{
	if (source->read_file)
		return !source->read_file(path, &(size_t){0});
	return access(path, F_OK) != 0 && errno == ENOENT;
}

static int is_conf_file(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');

	return *entry->d_name != '.' && suffix && strcmp(suffix, ".conf") == 0;
}

/* The program never sets a locale, so alphasort compares bytes, as PostgreSQL does. */
static bool read_directory(const struct reading *reading, const char *directory)
{
	struct draft *draft = reading->draft;
	struct dirent **entries = NULL;

	errno = ENOENT; /* a stand-in for the file system has no directories */
	int count = draft->store->source.read_file ? -1 : scandir(directory, &entries, is_conf_file, alphasort);
	bool ok = count >= 0 ||
	          error_set(draft->error, "could not read directory \"%s\": %s", directory, strerror(errno));

	for (int i = 0; i < count; i++) {
		char path[PATH_MAX + NAME_MAX + 1];
		struct stat status;

		(void)snprintf(path, sizeof(path), "%s/%s", directory, entries[i]->d_name);
		if (ok && (stat(path, &status) != 0 || !S_ISDIR(status.st_mode)))
			ok = read_nested(*reading, path);
		free(entries[i]);
	}
	free(entries);
	return ok;
}

static bool is_directive(const struct hba_line *line)
{
	const char *word = line->end - line->next == 2 && line->fields == 2 ? line->next->text : "";

	return !strcmp(word, "include") || !strcmp(word, "include_if_exists") || !strcmp(word, "include_dir");
}

static bool follow_directive(const struct reading *reading, const struct hba_line *line)
{
	const char *directive = line->next[0].text, *name = line->next[1].text;
	char path[PATH_MAX];

	if (!name[strspn(name, BLANKS)])
		return error_set(line->draft->error, "%s needs a name", directive);
	if (!locate(line->draft, line->path, name, path))
		return false;
	if (!strcmp(directive, "include_dir"))
		return read_directory(reading, path);
	return (!strcmp(directive, "include_if_exists") && is_absent(&line->draft->store->source, path)) ||
	       read_nested(*reading, path);
}

/* Removes the quotes in place. They may enclose any part of a token, and doubled inside them they stand for one.
 * Returns what follows the token's commas and blanks, or NULL if a quote stays open. */
static char *cut_token(char *in, bool *ends_field)
{
	char *out = in;
	bool inside = false;

	for (; *in && (inside || !strchr(BLANKS ",#", *in)); in++) {
		if (*in != '"')
			*out++ = *in;
		else if (inside && in[1] == '"')
			*out++ = *in++;
		else
			inside = !inside;
	}
	*ends_field = *skip_blanks(in) != ',';
	in += strspn(in, BLANKS ",");
	if (*in == '#')
		*in = '\0';
	*out = '\0';
	return inside ? NULL : in;
}

static bool add_token(const struct reading *reading, const char *beside, struct hba_token token, struct buf *tokens)
{
	struct reading inner = {reading->draft, .joined = tokens, .joined_field = token.field, .depth = reading->depth};
	char path[PATH_MAX];

	if (!token.quoted && token.text[0] == '@' && token.text[1])
		return locate(reading->draft, beside, token.text + 1, path) && read_nested(inner, path);
	buf_add(tokens, &token, sizeof(token));
	return !tokens->failed || draft_out_of_memory(reading->draft);
}

bool hba_keep(const struct hba_line *line, const char *text, const char **copy)
{
	*copy = arena_copy(line->draft->store->access, text);
	return *copy || draft_out_of_memory(line->draft);
}

/* The text of an @file is gone when its tokens are used, so they move to the snapshot's memory. */
static bool join_field(const struct reading *reading, const struct hba_line *line)
{
	for (const struct hba_token *token = line->next; token < line->end; token++) {
		struct hba_token kept = {.quoted = token->quoted, .field = reading->joined_field};

		if (!hba_keep(line, token->text, &kept.text))
			return false;
		buf_add(reading->joined, &kept, sizeof(kept));
	}
	return !reading->joined->failed || draft_out_of_memory(line->draft);
}

static bool read_line(struct draft *draft, const struct file_line *source, void *context)
{
	const struct reading *reading = context;
	struct hba_line line = {draft, source->path, source->number, NULL, NULL, 0, 0};
	struct buf tokens = {0};
	bool ok = true;

	for (char *at = source->text + strspn(source->text, BLANKS ","); ok && *at && *at != '#';) {
		struct hba_token token = {at, *at == '"', line.fields};
		bool ends_field;

		at = cut_token(at, &ends_field);
		ok = at ? add_token(reading, line.path, token, &tokens)
		        : error_set(draft->error, "field %zu has no closing quote", line.fields + 1);
		line.fields += ends_field || !ok || !*at;
	}
	if (ok && tokens.data) {
		line.next = (const struct hba_token *)(const void *)tokens.data;
		line.end = line.next + buf_len(&tokens) / sizeof(*line.next);
		if (is_directive(&line))
			ok = follow_directive(reading, &line);
		else
			ok = reading->joined ? join_field(reading, &line) : reading->handler(&line, reading->context);
	}
	buf_free(&tokens);
	return ok;
}

bool hba_each_line(struct draft *draft, const char *path, hba_line_handler *handler, void *context)
{
	return file_each_continued_line(draft, path, read_line, &(struct reading){draft, handler, context, NULL, 0, 0});
}

bool hba_take_list(struct hba_line *line, const char *what, const struct hba_token **first)
{
	*first = line->next;
	if (line->field == line->fields)
		return error_set(line->draft->error, "the %s is missing", what);
	while (line->next < line->end && line->next->field == line->field)
		line->next++;
	line->field++;
	return true;
}

const struct hba_token *hba_take_single(struct hba_line *line, const char *what)
{
	const struct hba_token *token;

	if (!hba_take_list(line, what, &token))
		return NULL;
	if (line->next - token == 1)
		return token;
	error_set(line->draft->error, line->next == token ? "the %s is missing" : "the %s cannot be a list", what);
	return NULL;
}
