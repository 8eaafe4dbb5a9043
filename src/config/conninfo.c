#include "config/conninfo.h"

#include "config/file.h"
#include "config/suggest.h"

#include <pwd.h>
#include <unistd.h>

#define SYSTEM_SERVICE_DIR "/etc/postgresql-common"

#define AS_ROW(keyword, variable, may_be_empty) {#keyword, variable, may_be_empty},
static const struct keyword {
	const char *name, *variable;
	bool may_be_empty;
} keywords[CONNINFO_COUNT] = {CONNINFO_KEYWORDS(AS_ROW)};

static bool spells(const char *word, const char *text, size_t length)
{
	return strlen(word) == length && strncasecmp(word, text, length) == 0;
}

/* CONNINFO_COUNT if there is none. */
static size_t index_of(const char *keyword, size_t length)
{
	size_t i = 0;

	if (spells("ssl", keyword, length) || spells("requiressl", keyword, length))
		return PQ_sslmode;
	while (i < CONNINFO_COUNT && !spells(keywords[i].name, keyword, length))
		i++;
	return i;
}

bool conninfo_knows(const char *keyword, size_t length)
{
	return index_of(keyword, length) < CONNINFO_COUNT;
}

bool conninfo_set(struct conninfo *info, const char *keyword, const char *value)
{
	struct suggestion suggestion = {.word = keyword};
	size_t index = index_of(keyword, strlen(keyword));

	if (index == CONNINFO_COUNT) {
		for (size_t i = 0; i < CONNINFO_COUNT; i++)
			suggestion_offer(&suggestion, keywords[i].name);
		return suggestion_fail(&suggestion, "parameter", info->draft->error);
	}
	if (strcasecmp(keyword, "ssl") == 0) {
		if (strcmp(value, "true") != 0)
			return error_set(info->draft->error, "ssl can only be \"true\": use sslmode");
		value = "require";
	} else if (strcasecmp(keyword, "requiressl") == 0) {
		value = *value == '1' ? "require" : "prefer";
	}
	if (*value || keywords[index].may_be_empty)
		info->values[index] = value;
	return true;
}

const char *conninfo_text(const struct conninfo *info, enum conninfo_keyword keyword)
{
	const char *value = info->values[keyword];

	return value && *value ? value : NULL;
}

bool conninfo_number(const struct conninfo *info, enum conninfo_keyword keyword, const struct value_kind *kind,
                     int64_t *number)
{
	const char *text = conninfo_text(info, keyword), *variable = info->variables[keyword];

	return !text ||
	       value_parse(kind, variable ? variable : keywords[keyword].name, text, number, info->draft->error);
}

static const char *join_path(struct draft *draft, const char *directory, const char *name)
{
	const char *path = arena_printf(draft->store->entries, "%s/%s", directory, name);

	if (!path)
		draft_out_of_memory(draft);
	return path;
}

const char *conninfo_home_file(const struct conninfo *info, const char *name)
{
	const char *home = environment_variable(info->draft, "HOME");
	struct passwd entry, *self = NULL;
	char room[PASSWD_ROOM];

	if (!home && getpwuid_r(geteuid(), &entry, room, sizeof(room), &self) == 0 && self)
		home = self->pw_dir;
	return home ? join_path(info->draft, home, name) : "";
}

struct service {
	const char *name;
	struct conninfo info; /* of its section alone */
	bool inside, found;
};

/* Only the first section of the name counts, and in it the first value of a keyword. */
static bool read_service_line(struct draft *draft, const struct file_line *line, void *context)
{
	struct service *service = context;
	size_t length = strlen(service->name);

	if (*line->text == '[') {
		service->inside = !service->found && strncmp(line->text + 1, service->name, length) == 0 &&
		                  line->text[length + 1] == ']';
		service->found |= service->inside;
		return true;
	}
	if (!service->inside)
		return true;
	if (strncmp(line->text, "ldap", strlen("ldap")) == 0)
		return error_set(draft->error, "a service cannot be looked up in LDAP");

	char *value = arena_copy(draft->store->entries, line->text);
	if (!value)
		return draft_out_of_memory(draft);
	const char *keyword = strsep(&value, "=");
	if (!value)
		return error_set(draft->error, "expected keyword=value");
	size_t index = index_of(keyword, strlen(keyword));
	if (index == PQ_service)
		return error_set(draft->error, "a service cannot name another service");
	return (index < CONNINFO_COUNT && service->info.values[index]) || conninfo_set(&service->info, keyword, value);
}

static bool search_service_file(struct service *service, const char *path, bool must_exist)
{
	struct draft *draft = service->info.draft;

	if (!path)
		return false;
	if (service->found || (!must_exist && !file_status(draft, path, &(struct stat){0})))
		return true;
	return file_each_line(draft, path, read_service_line, service);
}

static bool add_service(struct conninfo *info, const char *name)
{
	struct draft *draft = info->draft;
	struct service service = {.name = name, .info.draft = draft};
	const char *own = environment_variable(draft, "PGSERVICEFILE");
	const char *directory = environment_variable(draft, "PGSYSCONFDIR");

	if (!search_service_file(&service, own ? own : conninfo_home_file(info, ".pg_service.conf"), own != NULL))
		return false;
	service.inside = false;
	if (!search_service_file(
		    &service, join_path(draft, directory ? directory : SYSTEM_SERVICE_DIR, "pg_service.conf"), false))
		return false;
	for (size_t i = 0; i < CONNINFO_COUNT; i++) {
		if (!info->values[i])
			info->values[i] = service.info.values[i];
	}
	return service.found || error_set(draft->error, "definition of service \"%.100s\" not found", name);
}

static bool add_variable(struct conninfo *info, size_t index)
{
	struct draft *draft = info->draft;
	const char *variable = keywords[index].variable;
	const char *value = NULL;

	if (info->values[index] || !variable)
		return true;
	if (index != PQ_user && index != PQ_password)
		value = environment_variable(draft, variable);
	else if (!environment_get(draft, variable, &value))
		return false;
	if (!value)
		return true;
	info->variables[index] = variable;
	info->values[index] = arena_copy(draft->store->entries, value);
	return info->values[index] || draft_out_of_memory(draft);
}

bool conninfo_complete(struct conninfo *info)
{
	const char *required = environment_variable(info->draft, "PGREQUIRESSL");

	if (!add_variable(info, PQ_service) ||
	    (info->values[PQ_service] && !add_service(info, info->values[PQ_service])))
		return false;
	for (size_t i = 0; i < CONNINFO_COUNT; i++) {
		if (!add_variable(info, i))
			return false;
	}
	if (!info->values[PQ_sslmode] && required && *required == '1')
		info->values[PQ_sslmode] = "require";
	return true;
}
