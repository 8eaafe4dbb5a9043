/* splice.h: a client's request together with the statements that the pooler puts around it: those that give the server
 * the client's SQL-level prepared statements, and those that follow a RESET with the client's login values.
 * In a Query they are spliced into the text, and in a batch they are requests of their own. Either way they succeed,
 * fail and roll back with the client's statement, and the client sees none of their replies except an error.
 * Threads: the server's worker. Ownership: a splice that has been sent belongs to the server. */
#pragma once

#include "link/send.h"
#include "prepared/sql_statements.h"
#include "sql/effects.h"

/* What is recorded when a statement has succeeded. */
enum outcome {
	OUTCOME_NONE,
	OUTCOME_PREPARED,
	OUTCOME_DEALLOCATED,
	OUTCOME_ALL_DEALLOCATED,
};

enum placing { PLACE_BEFORE, PLACE_OWN, PLACE_AFTER };

/* For the Query DISCARD ALL, whose ParameterStatus messages are told to the client at its end. Both are called only if
 * it has succeeded and its client is still there. */
struct discard_hooks {
	bool (*before_ready)(struct client *client); /* false without memory */
	void (*finished)(struct client *client);
};

struct splice {
	struct errand errand;
	struct list link;
	const struct request *request; /* until it is sent */
	struct sql_statement *touched; /* until it is sent: names that an earlier statement of the text has settled */
	struct sql_statement *evicted; /* and those that it has removed from the server to make room */
	bool all_touched;
	const char *refusal;                  /* why the request must not be sent, or NULL */
	struct buf moves;                     /* struct move, in order */
	struct buf sql;                       /* the text of the pooler's statements */
	uint32_t added;                       /* how many those are */
	uint32_t next;                        /* the first move not yet completed */
	uint32_t completed;                   /* CommandComplete messages so far */
	uint32_t owed;                        /* requests not yet finished */
	bool premature;                       /* it relies on a Parse or Close that has not been answered */
	bool failed;                          /* memory ran out */
	const struct params *settings;        /* held: the client's, under which the text is read */
	const struct discard_hooks *discards; /* NULL unless the request is the Query DISCARD ALL */
};

struct splice *splice_new(const struct request *request, const struct params *settings);
void splice_free(struct splice *splice);
/* Adds the statement that was appended to splice->sql since the last call, or with PLACE_OWN the client's own. */
void splice_add(struct splice *splice, const struct sql_effect *effect, enum placing placing, enum outcome outcome,
                const char *name, struct statement *definition);
/* Sends the splice, or frees it if it is empty. */
enum verdict splice_send(struct splice *splice, struct client *client);
/* Whether the request is a DISCARD ALL whose ParameterStatus messages are told to the client at its end. */
bool owed_discards(const struct owed *owed);
/* Whether any is under way on the server, and whether the last of them is a DISCARD ALL. */
bool splice_is_running(const struct server *server);
bool splice_is_discarding(const struct server *server);

/* sql.c */
/* Adds what an effect needs for the client's SQL-level statements. `acts` is false for a Parse or Bind. */
void plan_effect(struct splice *splice, struct client *client, const struct sql_effect *effect, bool acts);
/* The request is the Close of a name that PREPARE may have defined. */
void plan_close(struct splice *splice, const char *name);
/* The PREPARE, or the text of the Parse, that a name stands for at this point of the request, or NULL. */
const struct statement *plan_definition(const struct splice *splice, const struct client *client, const char *name);

/* PREPARE and Parse share their names, so a Bind, Describe or Close can reach what any client has prepared in SQL. */
bool prepared_names_sql_statement(const struct client *client, const struct request *request);
/* Fails a Parse of a name that the client has prepared in SQL, or a Bind or Describe of one that only another has.
 * `by_name` is the answer of the function above. */
bool prepared_refuses_name(struct client *client, const struct request *request, bool by_name);
