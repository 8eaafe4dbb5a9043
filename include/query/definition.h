/* definition.h: what one Parse or PREPARE of a client has made: a text, with the parameters and the columns that the
 * server found for it at that moment. It does no I/O.
 * Threads: the client's worker. Ownership: counted holds, by names, portals and unanswered requests. */
#pragma once

#include "query/params.h"
#include "query/request.h"
#include "wire/statement.h"

struct definition {
	uint32_t holds;
	bool follows : 1;     /* the pooler gives it to each server that needs it. If not, its name passes through */
	bool reads_clock : 1; /* as in struct request */
	bool presumed : 1;    /* no server has parsed it yet: its signature is that of another client's equal text */
	bool bound : 1;
	uint64_t id; /* never 0, and never reused on any thread */
	usec_t parsed;
	struct statement *statement;   /* held. For a PREPARE, its query alone */
	size_t text_len;               /* of the text that starts statement->body */
	struct statement *prepare;     /* held: the whole PREPARE, terminated. NULL for a Parse */
	struct shape *shape;           /* held; may be NULL */
	const struct params *settings; /* held: those under which the text was read */
	struct reach_memo reach;
	struct signature signature;
	uint8_t *types; /* a count and that many types, as in a Parse. NULL if those in `statement` are all there is */
};

/* From a Parse, or a request that stands for the query of a PREPARE. Takes over the hold on `statement`. Returns NULL
 * if that is NULL, or without memory. */
struct definition *definition_new(const struct request *parse, struct statement *statement, usec_t now);
/* For definition_drop. */
void definition_free(struct definition *definition);

/* These three accept NULL. */
static inline struct definition *definition_hold(struct definition *definition)
{
	if (definition)
		definition->holds++;
	return definition;
}

static inline void definition_drop(struct definition *definition)
{
	if (definition && !--definition->holds)
		definition_free(definition);
}

/* Makes *holder hold `definition` in place of what it held. */
static inline void definition_assign(struct definition **holder, struct definition *definition)
{
	struct definition *old = *holder;

	*holder = definition_hold(definition);
	definition_drop(old);
}

/* Takes any reply to a Describe of a copy of the statement, and adds what it says to `seen`. What the definition does
 * not know yet, it learns; what it knows, it keeps. False without memory. */
bool definition_learn(struct definition *definition, struct signature *seen, const struct message *reply);
void definition_forget_signature(struct definition *definition);
/* Whether a copy with its parameter types could still fail definition_matches. */
bool definition_may_mismatch(const struct definition *definition);
/* Whether a copy with this signature would run as the client was told. As in PostgreSQL, the columns of an EXECUTE
 * or a FETCH may change. */
bool definition_matches(const struct definition *definition, struct signature copy);
/* The types to declare when the text is parsed again: a count, and that many. */
struct reader definition_types(const struct definition *definition);
/* Whether the server would read the same characters and strings in its text under these settings. */
bool definition_reads_the_same(const struct definition *definition, const struct params *settings);
