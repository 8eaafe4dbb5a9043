#include "prepared/sql_statements.h"

#include <stdlib.h>

static void free_entry(struct sql_statement *entry)
{
	statement_drop(entry->definition);
	params_assign(&entry->settings, NULL);
	free(entry);
}

struct sql_statement *sql_statement_find(struct sql_statement *table, const char *name)
{
	struct sql_statement *entry = NULL;

	HASH_FIND_STR(table, name, entry);
	return entry;
}

bool sql_statement_put(struct sql_statement **table, const char *name, struct statement *definition,
                       const struct params *settings)
{
	size_t len = strlen(name);
	struct sql_statement *entry = calloc(1, sizeof(*entry) + len + 1);

	if (!entry)
		return false;
	memcpy(entry->name, name, len + 1);
	entry->definition = statement_hold(definition);
	params_assign(&entry->settings, settings);
	sql_statement_remove(table, name);
	HASH_ADD_KEYPTR(hh, *table, entry->name, len, entry);
	if (entry->hh.tbl)
		return true;
	free_entry(entry);
	return false;
}

void sql_statement_remove(struct sql_statement **table, const char *name)
{
	struct sql_statement *entry = sql_statement_find(*table, name);

	if (entry) {
		HASH_DEL(*table, entry);
		free_entry(entry);
	}
}

void sql_statements_clear(struct sql_statement **table)
{
	struct sql_statement *entry = *table;

	HASH_CLEAR(hh, *table);
	for (struct sql_statement *next; entry; entry = next) {
		next = entry->hh.next;
		free_entry(entry);
	}
}
