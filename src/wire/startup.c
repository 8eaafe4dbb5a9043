#include "wire/startup.h"

#include "wire/build.h"

#define BLANKS " \t\n\v\f\r"

enum {
	TLS_HANDSHAKE_RECORD = 0x16,
	STARTUP_HEADER = 8,
	CANCEL_CODE = 1234 << 16 | 5678,
	SSL_CODE = 1234 << 16 | 5679,
	GSS_CODE = 1234 << 16 | 5680,
	MAJOR_VERSION = 3,
	NEWEST_MINOR_VERSION = 2,
};

static bool is_extension(const char *name)
{
	return !strncmp(name, "_pq_.", 5);
}

static const char **field_named(struct startup *startup, const char *name)
{
	if (!strcmp(name, "user"))
		return &startup->user;
	if (!strcmp(name, "database"))
		return &startup->database;
	if (!strcmp(name, "options"))
		return &startup->options;
	return strcmp(name, "replication") ? NULL : &startup->replication;
}

static bool next_pair(struct reader *cursor, const char **name, const char **value)
{
	*name = read_string(cursor);
	if (!**name)
		return false;
	*value = read_string(cursor);
	return !cursor->failed;
}

static enum startup_kind parse_login(struct startup *startup)
{
	struct reader cursor = startup->body;

	for (const char *name, *value; next_pair(&cursor, &name, &value);) {
		const char **field = field_named(startup, name);

		if (field)
			*field = value;
		startup->extensions += is_extension(name);
	}
	return read_done(&cursor) ? STARTUP_LOGIN : STARTUP_MALFORMED;
}

enum startup_kind startup_parse(struct startup *startup, const uint8_t *bytes, size_t len)
{
	*startup = (struct startup){0};
	if (len && bytes[0] == TLS_HANDSHAKE_RECORD)
		return STARTUP_TLS_HANDSHAKE;
	if (len < sizeof(uint32_t))
		return STARTUP_PARTIAL;
	startup->size = load_u32(bytes);
	if (startup->size < STARTUP_HEADER || startup->size > STARTUP_PACKET_MAX)
		return STARTUP_BAD_LENGTH;
	if (len < startup->size)
		return STARTUP_PARTIAL;

	uint32_t code = load_u32(bytes + sizeof(uint32_t));
	size_t left = startup->size - STARTUP_HEADER;

	startup->body = (struct reader){bytes + STARTUP_HEADER, left, false};
	if (code == SSL_CODE)
		return left ? STARTUP_MALFORMED : STARTUP_SSL_REQUEST;
	if (code == GSS_CODE)
		return left ? STARTUP_MALFORMED : STARTUP_GSS_REQUEST;
	if (code == CANCEL_CODE)
		return left < 8 || left > 4 + STARTUP_CANCEL_KEY_MAX ? STARTUP_MALFORMED : STARTUP_CANCEL_REQUEST;
	if (code >> 16 != MAJOR_VERSION)
		return code >> 16 == MAJOR_VERSION - 1 ? STARTUP_OLD_PROTOCOL : STARTUP_UNKNOWN_PROTOCOL;
	startup->minor = (uint16_t)code;
	return parse_login(startup);
}

bool startup_next_parameter(struct reader *cursor, const char **name, const char **value)
{
	struct startup unused;

	while (next_pair(cursor, name, value)) {
		if (!is_extension(*name) && !field_named(&unused, *name))
			return true;
	}
	return false;
}

uint16_t startup_negotiate(const struct startup *startup, struct buf *out)
{
	uint16_t minor = startup->minor < NEWEST_MINOR_VERSION ? startup->minor : NEWEST_MINOR_VERSION;
	struct reader cursor = startup->body;

	if (minor == startup->minor && !startup->extensions)
		return minor;

	size_t mark = message_begin(out, 'v');
	put_u32(out, (uint32_t)MAJOR_VERSION << 16 | minor);
	put_u32(out, startup->extensions);
	for (const char *name, *value; next_pair(&cursor, &name, &value);) {
		if (is_extension(name))
			put_string(out, name);
	}
	message_end(out, mark);
	return minor;
}

/* Removes the escapes of the next word in place and terminates it. NULL at the end. */
static char *next_word(char **cursor)
{
	char *word = *cursor + strspn(*cursor, BLANKS), *in = word, *out = word;

	if (!*word)
		return NULL;
	while (*in && !strchr(BLANKS, *in)) {
		in += *in == '\\';
		if (*in)
			*out++ = *in++;
	}
	*cursor = in + (*in != 0);
	*out = 0;
	return word;
}

enum startup_option startup_next_option(char **cursor, const char **name, const char **value)
{
	char *word = next_word(cursor);

	if (!word)
		return STARTUP_OPTION_END;
	if (word[0] != '-' || (word[1] != 'c' && word[1] != '-'))
		return STARTUP_OPTION_UNSUPPORTED;

	char *setting = strcmp(word, "-c") ? word + 2 : next_word(cursor);
	char *equals = setting ? strchr(setting, '=') : NULL;
	if (!equals || equals == setting)
		return STARTUP_OPTION_UNSUPPORTED;
	*equals = 0;
	for (char *dash = setting; (dash = strchr(dash, '-'));)
		*dash = '_';
	*name = setting;
	*value = equals + 1;
	return STARTUP_OPTION_SETTING;
}
