/* rules.h: a query rule as it was written, in a line of [rules] or in the console's SET RULE. Nothing here applies one.
 * Threads:   a parsed rule never changes, so any thread may read it.
 * Ownership: a rule and its texts are one block. Those in config->rules belong to the snapshot. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"

#include <stdint.h>

enum { CONFIG_RULE_NAME_MAX = 63, CONFIG_RULE_DEFINITION_MAX = 2000, CONFIG_RULES_MAX = 10000 };

struct config_rule {
	const char *name;
	const char *definition; /* as written, without blanks at its ends */

	/* A statement must match all that are given, so a rule with none matches everything. Texts are NULL if not
	 * given. */
	bool has_fingerprint;
	uint64_t fingerprint;
	const char *application, *database, *user;
	const char *tag_key, *tag_value; /* tag=key:value, split at the first colon; neither is empty */

	/* Limits are 0 if not given. There is at least one, or `block`, or `warn`. */
	int max_active;
	double max_rate; /* statements a second; may be less than 1 */
	usec_t timeout;
	bool block; /* action=block */

	bool warn;      /* mode=warn: only count */
	usec_t expires; /* how long the rule lasts; 0 is for ever */

	UT_hash_handle hh; /* by name. Unused in a rule from config_rule_parse, whose owner may use it. */
};

/* Returns a rule that the caller frees with free(), or NULL with the cause. */
struct config_rule *config_rule_parse(const char *name, const char *definition, struct error *error);
