/* copies.h: gives a server the copy of a statement that a client's Bind or Describe needs, and checks that it means
 * what the client was told. Threads: the client's worker. */
#pragma once

#include "prepared/state.h"

/* Identifies the pool and the settings of a request. Only statements that have it in common are shared. */
static inline uint64_t sharing_context(const struct client *client, const struct request *request)
{
	return request->context ^ client->shard->pool->id * UINT64_C(0x9e3779b97f4a7c15);
}

/* What a Parse makes. `body` is its text, terminator and types. NULL without memory. */
struct definition *copies_define(const struct client *client, const struct request *parse, const void *body, size_t len,
                                 bool follows);
/* Follows the client's own Parse with a Describe, from which the definition learns its signature. */
void copies_describe(struct server *server, struct definition *definition);

enum copy_state {
	COPY_READY,   /* the request may follow now, under the name of definition->statement */
	COPY_BLANK,   /* it is a Describe of a statement without rows, which an empty one can answer */
	COPY_AWAITED, /* it must wait for the replies so far */
	COPY_CHANGED, /* the statement's columns have changed */
	COPY_MISREAD, /* its text would now be read under other rules */
};
/* For a Bind or a Describe of a statement that follows its client, or of the unnamed one. This may give the definition
 * another `statement`, after which request->text is not valid. */
enum copy_state copies_provide(struct client *client, const struct request *request, struct statement_name *name);
/* Whether that would send nothing and return COPY_READY. For a named statement. */
bool copies_ready(const struct client *client, const struct server *server, const struct request *request,
                  const struct definition *definition);

/* `types` is a count, and that many. */
struct owed *send_parse_with_types(struct server *server, const char *name, const void *text, size_t len,
                                   struct reader types, struct errand *errand);
/* Parses the definition's text under this name, with the parameter types that its client was told. */
struct owed *send_typed_parse(struct server *server, const char *name, const struct definition *definition,
                              struct errand *errand);
/* Parses an empty text with these types. The server does so even in a failed transaction. */
void send_blank_parse(struct server *server, const char *name, struct reader types, struct errand *errand);

struct bind_formats {
	uint16_t parameters;
	bool binary_parameters, binary_results; /* also if the message is malformed, or has not all arrived */
};
struct bind_formats bind_formats(const struct message *bind);
