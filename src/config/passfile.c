/* libpq's password file: lines of host:port:database:user:password, of which the first that matches counts. */
#include "base/list.h"
#include "base/log.h"
#include "config/conninfo.h"
#include "config/file.h"

/* The text after the field that starts the line, if the field is "*" or stands for `wanted`. Else NULL. */
static const char *match_field(const char *line, const char *wanted)
{
	if (strncmp(line, "*:", 2) == 0)
		return line + 2;
	for (; *wanted; wanted++, line++) {
		if (*line == '\\')
			line++;
		if (*line != *wanted)
			return NULL;
	}
	return *line == ':' ? line + 1 : NULL;
}

static char *copy_password(struct arena *arena, const char *field)
{
	size_t length = strcspn(field, "\r\n");
	char *password = arena_alloc(arena, length + 1), *out = password;

	for (size_t i = 0; password && i < length && field[i] != ':'; i++) {
		i += field[i] == '\\' && i + 1 < length;
		*out++ = field[i];
	}
	return password;
}

/* NULL without memory. */
static const char *find_password(struct arena *arena, const char *content, const struct config_host *host,
                                 const char *dbname, const char *user)
{
	char port[VALUE_TEXT_MAX];
	const char *fields[] = {strcmp(host->name, POSTGRES_SOCKET_DIR) == 0 ? "localhost" : host->name,
	                        value_print(&kind_port, host->port, port), dbname, user};

	for (const char *line = content; *line; line += strcspn(line, "\r\n"), line += strspn(line, "\r\n")) {
		const char *rest = *line == '#' ? NULL : line;

		for (size_t i = 0; rest && i < lengthof(fields); i++)
			rest = match_field(rest, fields[i]);
		if (rest)
			return copy_password(arena, rest);
	}
	return "";
}

bool passfile_read(const struct conninfo *info, const struct config_database *database, const char *user)
{
	struct draft *draft = info->draft;
	const char *given = conninfo_text(info, PQ_passfile);
	const char *path = given ? given : conninfo_home_file(info, ".pgpass");
	struct config_host *hosts = (struct config_host *)database->hosts;
	const char *content;
	struct stat status;
	bool ok = true, found = false;

	if (!path || !file_status(draft, path, &status))
		return path != NULL;
	if (!S_ISREG(status.st_mode) || (status.st_mode & (S_IRWXG | S_IRWXO))) {
		log_warning("ignoring the password file \"%s\": it must be a plain file with permissions 0600 or less",
		            path);
		return true;
	}
	if (!file_read_value(draft, path, &content))
		return false;
	for (size_t i = 0; ok && i < database->host_count; i++) {
		hosts[i].password = find_password(draft->store->entries, content, &hosts[i],
		                                  database->dbname ? database->dbname : user, user);
		ok = hosts[i].password != NULL;
		found |= ok && *hosts[i].password;
	}
	for (size_t i = 0; !found && i < database->host_count; i++)
		hosts[i].password = NULL;
	explicit_bzero((char *)content, strlen(content)); /* it has the passwords of other servers too */
	return ok || draft_out_of_memory(draft);
}
