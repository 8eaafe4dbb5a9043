/* splice.h: a client's request together with the statements that follow a RESET with the client's login values.
 * In a Query they are spliced into the text, and in a batch they are requests of their own. Either way they succeed,
 * fail and roll back with the client's statement, and the client sees none of their replies except an error.
 * Threads: the server's worker. Ownership: a splice that has been sent belongs to the server. */
#pragma once

#include "link/send.h"
#include "sql/effects.h"

/* For the Query DISCARD ALL, whose ParameterStatus messages are told to the client at its end. Both are called only if
 * it has succeeded and its client is still there. */
struct discard_hooks {
	bool (*before_ready)(struct client *client); /* false without memory */
	void (*finished)(struct client *client);
};

struct splice {
	struct errand errand;
	const struct request *request; /* until it is sent */
	struct sql_dialect dialect;
	struct buf moves;                     /* struct move, in order */
	struct buf sql;                       /* the text of the pooler's statements */
	uint32_t added;                       /* how many those are */
	uint32_t next;                        /* the first move not yet completed */
	uint32_t completed;                   /* CommandComplete messages so far */
	uint32_t owed;                        /* requests not yet finished */
	const struct discard_hooks *discards; /* NULL unless the request is the Query DISCARD ALL */
};

struct splice *splice_new(const struct request *request, const struct params *settings);
void splice_free(struct splice *splice);
/* Adds the statement that was appended to splice->sql since the last call, behind the one that has this effect. */
void splice_add(struct splice *splice, const struct sql_effect *effect);
/* Sends the splice, or frees it if it is empty. */
enum verdict splice_send(struct splice *splice, struct client *client);
/* Whether the request is a DISCARD ALL whose ParameterStatus messages are told to the client at its end. */
bool owed_discards(const struct owed *owed);
