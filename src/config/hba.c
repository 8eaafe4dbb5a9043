#include "config/hba_rules.h"

#include <string.h>

static bool names_match(const struct hba_names *column, const char *name)
{
	for (const struct hba_name *item = column->names; item; item = item->next) {
		if (strcmp(item->name, name) == 0)
			return true;
	}
	return column->all;
}

static bool database_matches(const struct hba_names *column, const struct hba_login *login)
{
	if (login->physical_replication)
		return column->replication;
	return names_match(column, login->database) || (column->sameuser && strcmp(login->database, login->user) == 0);
}

const struct hba_rule *hba_match(const struct hba *hba, const struct hba_login *login)
{
	unsigned transport = login->address->sa_family == AF_UNIX ? HBA_LOCAL : login->tls ? HBA_TLS : HBA_PLAIN;

	for (const struct hba_entry *entry = hba ? hba->entries : NULL; entry; entry = entry->next) {
		if ((entry->transports & transport) &&
		    (entry->any_address || network_contains(&entry->network, login->address)) &&
		    database_matches(&entry->databases, login) && names_match(&entry->users, login->user))
			return &entry->rule;
	}
	return NULL;
}

bool hba_allows_identity(const struct hba *hba, const struct hba_rule *rule, const char *identity, const char *user)
{
	if (!rule || !rule->map)
		return strcmp(identity, user) == 0;
	for (const struct hba_mapping *mapping = hba->mappings; mapping; mapping = mapping->next) {
		if (strcmp(mapping->map, rule->map) == 0 && strcmp(mapping->identity, identity) == 0 &&
		    (!mapping->user || strcmp(mapping->user, user) == 0))
			return true;
	}
	return false;
}
