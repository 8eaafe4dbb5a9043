/* startup.h: the untyped packets that open a connection. No I/O; results point into the caller's bytes. */
#pragma once

#include "base/buf.h"
#include "wire/reader.h"

enum {
	STARTUP_PACKET_MAX = 10000 /* PostgreSQL's figure, which there leaves out the length */,
	STARTUP_CANCEL_KEY_MAX = 256
};

enum startup_kind {
	STARTUP_PARTIAL,
	STARTUP_BAD_LENGTH,
	STARTUP_MALFORMED,
	STARTUP_OLD_PROTOCOL,
	STARTUP_UNKNOWN_PROTOCOL,
	STARTUP_TLS_HANDSHAKE, /* no packet: the client starts TLS directly */
	STARTUP_SSL_REQUEST,
	STARTUP_GSS_REQUEST,
	STARTUP_CANCEL_REQUEST,
	STARTUP_LOGIN,
};

struct startup {
	size_t size;
	struct reader body; /* after the code: process id and key of a CancelRequest, or the parameters */
	/* The rest is for STARTUP_LOGIN. A parameter that was not sent is NULL; of two, the last counts. */
	uint16_t minor;
	uint32_t extensions; /* how many "_pq_." names there are */
	const char *user, *database, *options, *replication;
};

enum startup_kind startup_parse(struct startup *startup, const uint8_t *bytes, size_t len);
/* Steps through a copy of `body`, leaving out extensions and the four parameters above. False at the end. */
bool startup_next_parameter(struct reader *cursor, const char **name, const char **value);
/* Appends NegotiateProtocolVersion if the client asked for more than we speak. Returns the minor version in use. */
uint16_t startup_negotiate(const struct startup *startup, struct buf *out);

enum startup_option { STARTUP_OPTION_SETTING, STARTUP_OPTION_END, STARTUP_OPTION_UNSUPPORTED };

/* Steps through a writable copy of `options`, which holds "-c name=value", "-cname=value" and "--name=value" with
 * backslash escapes. A dash in a name becomes an underscore. */
enum startup_option startup_next_option(char **cursor, const char **name, const char **value);
