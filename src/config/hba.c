#include "config/hba_rules.h"

#include <strings.h>
#include <sys/param.h>

static enum hba_truth truth_of(bool fact)
{
	return fact ? HBA_YES : HBA_NO;
}

static enum hba_truth name_matches(const struct hba_name *item, const char *name, const char *user)
{
	switch (item->kind) {
	case HBA_NAME_EXACT:
		return truth_of(strcmp(item->text, name) == 0);
	case HBA_NAME_REGEX:
		return hba_regex_match(item->regex, name, NULL);
	case HBA_NAME_ALL:
		return HBA_YES;
	case HBA_NAME_SAME_AS_USER:
		return truth_of(strcmp(name, user) == 0);
	case HBA_NAME_REPLICATION:
		return HBA_NO;
	default: /* every role is a member of itself */
		return strcmp(*item->text == '+' ? item->text + 1 : name, user) == 0 ? HBA_YES : HBA_MAYBE;
	}
}

/* `name` is NULL for the database of a physical replication connection, which has none. */
static enum hba_truth column_matches(const struct hba_name *item, const char *name, const char *user)
{
	enum hba_truth truth = HBA_NO;

	for (; item && truth != HBA_YES; item = item->next) {
		enum hba_truth own =
			name ? name_matches(item, name, user) : truth_of(item->kind == HBA_NAME_REPLICATION);

		truth = MAX(truth, own);
	}
	return truth;
}

static enum hba_truth names_match(const struct hba_entry *entry, const struct hba_login *login)
{
	enum hba_truth database =
		column_matches(entry->databases, login->physical_replication ? NULL : login->database, login->user);
	enum hba_truth user = database == HBA_NO ? HBA_NO : column_matches(entry->users, login->user, login->user);

	return MIN(database, user);
}

static bool host_name_matches(const char *pattern, const char *name)
{
	size_t wanted = strlen(pattern), length = strlen(name);

	if (*pattern == '.' && length > wanted)
		name += length - wanted;
	return length && strcasecmp(pattern, name) == 0;
}

static enum hba_question open_question(const struct hba_entry *entry, const struct hba_host *host)
{
	if (entry->address == HBA_ADDRESS_SAME_HOST || entry->address == HBA_ADDRESS_SAME_NET)
		return host->interfaces == HBA_NOT_ASKED ? HBA_ASK_INTERFACES : HBA_ASK_NOTHING;
	return entry->address == HBA_ADDRESS_NAME && host->naming == HBA_NOT_ASKED ? HBA_ASK_HOST_NAME
	                                                                           : HBA_ASK_NOTHING;
}

/* When a lookup fails, PostgreSQL goes on to the next rule. So does this, except past a rule that rejects. */
static enum hba_truth host_matches(const struct hba_entry *entry, const struct hba_host *host)
{
	if (entry->address == HBA_ADDRESS_ALL || entry->address == HBA_ADDRESS_NETWORK)
		return HBA_YES;
	if ((entry->address == HBA_ADDRESS_NAME ? host->naming : host->interfaces) == HBA_NO_ANSWER)
		return entry->rule.method == AUTH_TYPE_REJECT && !entry->unsupported ? HBA_MAYBE : HBA_NO;
	if (entry->address == HBA_ADDRESS_NAME)
		return truth_of(host_name_matches(entry->host_name, host->name));
	return truth_of(entry->address == HBA_ADDRESS_SAME_HOST ? host->same_host : host->same_net);
}

struct hba_verdict hba_match(const struct hba *hba, const struct hba_login *login)
{
	unsigned transport = login->address->sa_family == AF_UNIX ? HBA_LOCAL : login->tls ? HBA_TLS : HBA_PLAIN;

	for (const struct hba_entry *entry = hba ? hba->entries : NULL; entry; entry = entry->next) {
		if (!(entry->transports & transport) ||
		    (entry->address == HBA_ADDRESS_NETWORK && !network_contains(&entry->network, login->address)))
			continue;

		enum hba_truth names = names_match(entry, login);
		if (names == HBA_NO)
			continue;

		struct hba_verdict verdict = {&entry->rule, open_question(entry, login->host), entry->unsupported};
		if (verdict.question)
			return verdict;

		enum hba_truth host = host_matches(entry, login->host);
		if (host == HBA_MAYBE)
			verdict.doubt = "the lookup of the client's address failed";
		else if (names == HBA_MAYBE)
			verdict.doubt = "it is not known whether the database and the user match";
		if (host != HBA_NO)
			return verdict;
	}
	return (struct hba_verdict){0};
}

static bool equals_with_capture(const struct hba_mapping *mapping, const char *part, size_t length, const char *user)
{
	size_t before = (size_t)(mapping->placeholder - mapping->user.text);

	return strncmp(user, mapping->user.text, before) == 0 && strncmp(user + before, part, length) == 0 &&
	       strcmp(user + before + length, mapping->placeholder + strlen("\\1")) == 0;
}

/* Every line allows, so one that cannot be judged is passed over. */
bool hba_allows_identity(const struct hba *hba, const struct hba_rule *rule, const char *identity, const char *user)
{
	if (!rule || !rule->map)
		return strcmp(identity, user) == 0;
	for (const struct hba_mapping *mapping = hba->mappings; mapping; mapping = mapping->next) {
		struct hba_capture capture = {0};

		if (strcmp(mapping->map, rule->map) != 0)
			continue;
		if (!mapping->placeholder) {
			if (name_matches(&mapping->identity, identity, user) == HBA_YES &&
			    name_matches(&mapping->user, user, user) == HBA_YES)
				return true;
		} else if (hba_regex_match(mapping->identity.regex, identity, &capture) != HBA_NO) {
			/* Without a value for \1 PostgreSQL refuses the login, whatever lines follow. */
			if (!capture.set)
				return false;
			if (equals_with_capture(mapping, identity + capture.start, capture.end - capture.start, user))
				return true;
		}
	}
	return false;
}
