#include "config/settings.h"

#include "config/value.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define AS_ROW(name, kind, fallback, flags, help) \
	{#name, &kind_##kind, fallback, flags, help, offsetof(struct settings, name)},
const struct setting setting_table[SETTING_COUNT] = {SETTINGS(AS_ROW)};

static int compare_name(const void *name, const void *row)
{
	return strcasecmp(name, ((const struct setting *)row)->name);
}

const struct setting *setting_find(const char *name)
{
	if (strcasecmp(name, "service_name") == 0)
		return &setting_table[SETTING_INDEX_job_name];
	return bsearch(name, setting_table, SETTING_COUNT, sizeof(setting_table[0]), compare_name);
}

const char *name_list_next(const char **cursor, size_t *length)
{
	static const char separators[] = ", \t\r\n";
	const char *name = *cursor + strspn(*cursor, separators);
	const char *quote = *name == '"' ? strchr(name + 1, '"') : NULL;

	if (!*name)
		return NULL;
	if (quote)
		name++;
	*length = quote ? (size_t)(quote - name) : strcspn(name, separators);
	*cursor = quote ? quote + 1 : name + *length;
	return name;
}

static bool list_has(const char *list, const char *name, int (*compare)(const char *, const char *, size_t))
{
	size_t length;

	for (const char *item; (item = name_list_next(&list, &length));) {
		if (compare(item, name, length) == 0 && !name[length])
			return true;
	}
	return false;
}

bool name_list_has(const char *list, const char *name)
{
	return list_has(list, name, strncmp);
}

bool name_list_has_nocase(const char *list, const char *name)
{
	return list_has(list, name, strncasecmp);
}

const char *endpoint_split(const char *endpoint, char *host, size_t size)
{
	const char *colon = strrchr(endpoint, ':');
	int bracket = *endpoint == '[' && colon[-1] == ']';

	snprintf(host, size, "%.*s", (int)(colon - endpoint) - 2 * bracket, endpoint + bracket);
	return colon + 1;
}
