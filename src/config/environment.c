/* Settings from PGTALLY_<SETTING>, or from the file that PGTALLY_<SETTING>_FILE names. */
#include "base/log.h"
#include "config/file.h"
#include "config/suggest.h"
#include "config/value.h"

#include <ctype.h>
#include <stdio.h>

#define PREFIX "PGTALLY_"
#define FILE_SUFFIX "_FILE"

enum { NAME_SIZE = 96 };

static const char *lookup(const struct draft *draft, const char *name, const char *suffix)
{
	char start[NAME_SIZE + sizeof(FILE_SUFFIX "=")];
	size_t length = (size_t)snprintf(start, sizeof(start), "%s%s=", name, suffix);

	for (char *const *entry = draft->store->source.environment; entry && *entry; entry++) {
		if (strncmp(*entry, start, length) == 0)
			return *entry + length;
	}
	return NULL;
}

const char *environment_variable(const struct draft *draft, const char *name)
{
	const char *value = lookup(draft, name, "");

	return value && *value ? value : NULL;
}

bool environment_get(struct draft *draft, const char *name, const char **value)
{
	const char *path = lookup(draft, name, FILE_SUFFIX);

	*value = lookup(draft, name, "");
	if (!path || !*path)
		return true;
	if (*value && **value)
		return error_set(draft->error, "both %s and %s" FILE_SUFFIX " are set", name, name);
	return file_read_value(draft, path, value) || draft_fail_in(draft, "%s" FILE_SUFFIX, name);
}

static bool read_setting(struct draft *draft, const struct setting *setting)
{
	char name[NAME_SIZE];
	const char *value;

	snprintf(name, sizeof(name), PREFIX "%s", setting->name);
	for (char *c = name; *c; c++)
		*c = (char)toupper((unsigned char)*c);
	if (!environment_get(draft, name, &value))
		return false;
	/* Compose and Helm pass a variable that was left out as an empty one. */
	if (!value || (!*value && setting->kind->form != FORM_TEXT))
		return true;
	return draft_set(draft, setting->name, value) || draft_fail_in(draft, "%s", name);
}

/* Whether the name looks like a slip for a setting that protects. */
static bool resembles_protection(const char *key)
{
	struct suggestion suggestion = {.word = key};

	for (size_t i = 0; i < SETTING_COUNT; i++)
		suggestion_offer(&suggestion, setting_table[i].name);
	return suggestion.best && (setting_find(suggestion.best)->flags & SETTING_PROTECTS);
}

/* Most unknown names only get a warning: the environment is shared with other software. */
static bool check_name(struct draft *draft, const char *entry)
{
	int length = (int)strcspn(entry, "=");
	char name[NAME_SIZE];

	if (strncmp(entry, PREFIX, strlen(PREFIX)) != 0)
		return true;
	snprintf(name, sizeof(name), "%.*s", length, entry);
	char *key = name + strlen(PREFIX);
	/* Kubernetes sets variables like these for a service called pgtally. */
	if (setting_find(key) || strstr(name, "_SERVICE_") || strstr(name, "_PORT_") || strstr(entry, "_PORT=tcp:"))
		return true;
	char *suffix = strrchr(key, '_');
	if (suffix && strcmp(suffix, FILE_SUFFIX) == 0)
		*suffix = '\0';
	if (draft_find_setting(draft, key))
		return true;
	if (resembles_protection(key))
		return draft_fail_in(draft, "%.*s", length, entry);
	log_warning("ignoring the environment variable %.*s: %s", length, entry, draft->error->text);
	return true;
}

bool environment_read_settings(struct draft *draft)
{
	for (char *const *entry = draft->store->source.environment; entry && *entry; entry++) {
		if (!check_name(draft, *entry))
			return false;
	}
	for (size_t i = 0; i < SETTING_COUNT; i++) {
		if (!read_setting(draft, &setting_table[i]))
			return false;
	}
	return true;
}
