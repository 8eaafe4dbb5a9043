/* auth_file: one "user" "secret" on each line. No error repeats the line, since it holds a secret. */
#include "config/file.h"

bool auth_file_add(struct draft *draft, const char *user, const char *secret)
{
	struct arena *arena = draft->store->access;
	struct config_secret *replaced;

	if (strlen(user) > CONFIG_USER_NAME_MAX)
		return error_set(draft->error, "the user name exceeds %d bytes", CONFIG_USER_NAME_MAX);
	if (strlen(secret) > CONFIG_SECRET_MAX)
		return error_set(draft->error, "the secret exceeds %d bytes", CONFIG_SECRET_MAX);

	struct config_secret *entry = arena_alloc(arena, sizeof(*entry));
	if (!entry)
		return draft_out_of_memory(draft);
	entry->name = arena_copy(arena, user);
	entry->secret = arena_copy(arena, secret);
	if (!entry->name || !entry->secret)
		return draft_out_of_memory(draft);
	HASH_REPLACE_STR(draft->config->secrets, name, entry, replaced);
	return entry->hh.tbl || draft_out_of_memory(draft);
}

static const char *take_field(struct draft *draft, char **cursor, const char *what)
{
	const char *field = NULL;

	*cursor = skip_blanks(*cursor);
	if (**cursor != '"')
		error_set(draft->error, "expected the %s in double quotes, as in \"user\" \"secret\"", what);
	else if ((field = take_quoted(cursor)) == NULL)
		error_set(draft->error, "the %s has no closing quote", what);
	return field;
}

static bool read_line(struct draft *draft, const struct file_line *line, void *context)
{
	char *cursor = line->text;
	const char *user = take_field(draft, &cursor, "user name");
	const char *secret = user ? take_field(draft, &cursor, "secret") : NULL;

	(void)context;
	return secret && auth_file_add(draft, user, secret);
}

bool auth_file_read(struct draft *draft, const char *path)
{
	return file_each_line(draft, path, read_line, NULL);
}
