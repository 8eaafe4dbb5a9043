#include "config/value.h"

#include "config/settings.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>

#define SECONDS_MAX 4294967295.0

bool value_network(const char *item, size_t length, struct network *network)
{
	char text[64] = "";

	if (length >= sizeof(text))
		return false;
	memcpy(text, item, length);
	*network = (struct network){.family = AF_UNIX};
	return strcasecmp(text, "unix") == 0 || network_parse(network, text);
}

bool value_fingerprint(const char *item, size_t length, uint64_t *fingerprint)
{
	*fingerprint = strtoull(item, NULL, 16);
	return length == 16 && strspn(item, "0123456789abcdefABCDEF") == length;
}

static bool is_network_list(const char *list)
{
	struct network network;
	size_t length;

	for (const char *item; (item = name_list_next(&list, &length));) {
		if (!value_network(item, length, &network))
			return false;
	}
	return true;
}

static bool is_fingerprint_list(const char *list)
{
	uint64_t fingerprint;
	size_t length;

	for (const char *item; (item = name_list_next(&list, &length));) {
		if (!value_fingerprint(item, length, &fingerprint))
			return false;
	}
	return true;
}

static bool is_endpoint(const char *text)
{
	const char *colon = strrchr(text, ':');
	char *end;

	if (!colon)
		return !*text;
	long port = strtol(colon + 1, &end, 10);
	return isdigit((unsigned char)colon[1]) && !*end && port >= 1 && port <= UINT16_MAX;
}

/* clang-format off */
#define RANGE(low, high) {.form = FORM_INTEGER, .min = (low), .max = (high)}

const struct value_kind
	kind_text = {.syntax = "text"},
	kind_names = {.syntax = "a list of names"},
	kind_networks = {.check = is_network_list, .syntax = "a list of networks such as 10.0.0.0/8, or unix"},
	kind_fingerprints = {.check = is_fingerprint_list, .syntax = "a list of fingerprints, each 16 hex digits"},
	kind_endpoint = {.check = is_endpoint, .syntax = "address:port"},
	kind_flag = {.form = FORM_FLAG, .syntax = "1 or 0 (on or off)"},
	kind_seconds = {.form = FORM_SECONDS, .syntax = "seconds, as a number with no unit"},
	kind_count = RANGE(0, INT_MAX),
	kind_positive = RANGE(1, INT_MAX),
	kind_backlog = RANGE(-1, INT_MAX),
	kind_size = RANGE(0, UINT_MAX),
	kind_port = RANGE(1, UINT16_MAX),
	kind_peer_id = RANGE(0, 16383),
	kind_file_mode = RANGE(0, 07777),
	kind_workers = RANGE(0, 64),
	kind_depth = RANGE(1, 1024),
	kind_buffer = RANGE(1, 1 << 28),
	kind_rows = RANGE(0, 1 << 20),
	kind_pool_mode = VALUE_WORDS({"session", POOL_SESSION}, {"transaction", POOL_TRANSACTION},
		{"statement", POOL_STATEMENT}),
	kind_session_state = VALUE_WORDS({"ignore", SESSION_STATE_IGNORE}, {"replay", SESSION_STATE_REPLAY},
		{"pin", SESSION_STATE_PIN}, {"reject", SESSION_STATE_REJECT}),
	kind_auto_prepare = VALUE_WORDS({"off", AUTO_PREPARE_OFF}, {"observe", AUTO_PREPARE_OBSERVE},
		{"autocommit", AUTO_PREPARE_AUTOCOMMIT}, {"always", AUTO_PREPARE_ALWAYS}),
	kind_queue_policy = VALUE_WORDS({"fifo", QUEUE_FIFO}, {"fair", QUEUE_FAIR}),
	kind_sslmode = VALUE_WORDS({"disable", SSLMODE_DISABLE}, {"allow", SSLMODE_ALLOW}, {"prefer", SSLMODE_PREFER},
		{"require", SSLMODE_REQUIRE}, {"verify-ca", SSLMODE_VERIFY_CA}, {"verify-full", SSLMODE_VERIFY_FULL}),
	kind_channel_binding = VALUE_WORDS({"disable", CHANNEL_BINDING_DISABLE}, {"prefer", CHANNEL_BINDING_PREFER},
		{"require", CHANNEL_BINDING_REQUIRE}),
	kind_log_format = VALUE_WORDS({"text", LOG_FORMAT_TEXT}, {"json", LOG_FORMAT_JSON}),
	kind_sigterm_mode = VALUE_WORDS({"wait_for_clients", SIGTERM_WAIT_FOR_CLIENTS}, {"drain", SIGTERM_DRAIN}),
	kind_load_balance = VALUE_WORDS({"round-robin", LOAD_BALANCE_ROUND_ROBIN}, {"disable", LOAD_BALANCE_DISABLE}),
	kind_auth_type = VALUE_WORDS({"any", AUTH_TYPE_ANY}, {"trust", AUTH_TYPE_TRUST}, {"plain", AUTH_TYPE_PLAIN},
		{"md5", AUTH_TYPE_MD5}, {"scram-sha-256", AUTH_TYPE_SCRAM}, {"cert", AUTH_TYPE_CERT},
		{"hba", AUTH_TYPE_HBA}, {"ldap", AUTH_TYPE_LDAP}, {"pam", AUTH_TYPE_PAM}),
	kind_session_attrs = VALUE_WORDS({"any", SESSION_ATTRS_ANY}, {"read-write", SESSION_ATTRS_READ_WRITE},
		{"read-only", SESSION_ATTRS_READ_ONLY}, {"primary", SESSION_ATTRS_PRIMARY},
		{"standby", SESSION_ATTRS_STANDBY}, {"prefer-standby", SESSION_ATTRS_PREFER_STANDBY}),
	kind_facility = VALUE_WORDS({"auth", LOG_AUTH}, {"authpriv", LOG_AUTHPRIV}, {"daemon", LOG_DAEMON},
		{"user", LOG_USER}, {"local0", LOG_LOCAL0}, {"local1", LOG_LOCAL1}, {"local2", LOG_LOCAL2},
		{"local3", LOG_LOCAL3}, {"local4", LOG_LOCAL4}, {"local5", LOG_LOCAL5}, {"local6", LOG_LOCAL6},
		{"local7", LOG_LOCAL7});
/* clang-format on */

static const struct value_word flag_words[] = {{"on", 1},  {"off", 0}, {"true", 1}, {"false", 0},
                                               {"yes", 1}, {"no", 0},  {NULL, 0}};

static bool parse_word(const struct value_word *words, const char *text, int64_t *number)
{
	for (; words->word; words++) {
		if (strcasecmp(words->word, text) == 0) {
			*number = words->value;
			return true;
		}
	}
	return false;
}

static bool parse_integer(const char *text, const struct value_kind *kind, int64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoll(text, &end, kind->base);
	return end != text && !*end && !errno && *number >= kind->min && *number <= kind->max;
}

static bool parse_flag(const char *text, int64_t *number)
{
	bool valid = parse_word(flag_words, text, number) || parse_integer(text, &kind_count, number);

	*number = *number != 0;
	return valid;
}

static bool parse_seconds(const char *text, int64_t *number)
{
	char *end;
	double seconds = strtod(text, &end);

	if (end == text || *end || !(seconds >= 0 && seconds <= SECONDS_MAX))
		return false;
	*number = (int64_t)(seconds * (double)USEC_PER_SEC + 0.5);
	if (seconds > 0 && *number == 0)
		*number = 1; /* 0 would mean off */
	return true;
}

static bool parse(const struct value_kind *kind, const char *text, int64_t *number)
{
	*number = 0;
	switch (kind->form) {
	case FORM_FLAG:
		return parse_flag(text, number);
	case FORM_INTEGER:
		return parse_integer(text, kind, number);
	case FORM_SECONDS:
		return parse_seconds(text, number);
	case FORM_WORD:
		return parse_word(kind->words, text, number);
	default:
		return !kind->check || kind->check(text);
	}
}

static const char *hint(const char *text)
{
	if (strpbrk(text, ";#"))
		return " (a comment needs a line of its own)";
	return *text == '"' || *text == '\'' ? " (without quotes)" : "";
}

bool value_parse(const struct value_kind *kind, const char *key, const char *text, int64_t *number, struct error *error)
{
	char expected[256];

	if (parse(kind, text, number))
		return true;
	value_describe(kind, expected, sizeof(expected));
	return error_set(error, "invalid value \"%.200s\" for %s: expected %s%s", text, key, expected, hint(text));
}

static const char *word_of(const struct value_kind *kind, int64_t number)
{
	const struct value_word *entry = kind->words;

	while (entry->word && entry->value != number)
		entry++;
	return entry->word;
}

const char *value_print(const struct value_kind *kind, int64_t number, char text[VALUE_TEXT_MAX])
{
	if (kind->form == FORM_WORD)
		return word_of(kind, number);
	if (kind->form == FORM_SECONDS)
		snprintf(text, VALUE_TEXT_MAX, "%.15g", (double)number / (double)USEC_PER_SEC);
	else
		snprintf(text, VALUE_TEXT_MAX, "%" PRId64, number);
	return text;
}

void value_describe(const struct value_kind *kind, char *text, size_t size)
{
	size_t used = 0;

	if (kind->form == FORM_INTEGER)
		snprintf(text, size, "an integer from %" PRId64 " to %" PRId64, kind->min, kind->max);
	else if (kind->form != FORM_WORD)
		snprintf(text, size, "%s", kind->syntax);
	for (const struct value_word *entry = kind->words; entry && entry->word && used < size; entry++) {
		const char *before = entry == kind->words ? "" : entry[1].word ? ", " : " or ";

		used += (size_t)snprintf(text + used, size - used, "%s%s", before, entry->word);
	}
}

const char *pool_mode_name(enum pool_mode mode)
{
	return word_of(&kind_pool_mode, mode);
}

const char *load_balance_name(enum load_balance balance)
{
	return word_of(&kind_load_balance, balance);
}

const char *session_attrs_name(enum session_attrs attrs)
{
	return word_of(&kind_session_attrs, attrs);
}

const char *auth_type_name(enum auth_type type)
{
	return type == AUTH_TYPE_PEER ? "peer" : type == AUTH_TYPE_REJECT ? "reject" : word_of(&kind_auth_type, type);
}
