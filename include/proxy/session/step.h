/* step.h: a client's request together with the statements that the pooler puts around it: those that give the server
 * the client's SQL-level prepared statements, and those that follow a RESET with the client's login values.
 * In a Query they are spliced into the text, and in a batch they are requests of their own. Either way they succeed,
 * fail and roll back with the client's statement, and the client sees none of their replies except an error.
 * Threads: the server's worker. Ownership: a step that has been sent belongs to the server's work. */
#pragma once

#include "proxy/errand.h"
#include "proxy/session/statements.h"
#include "proxy/session/work.h"

/* What is recorded when a statement has succeeded. */
enum outcome {
	OUTCOME_NONE,
	OUTCOME_PREPARED,
	OUTCOME_DEALLOCATED,
	OUTCOME_ALL_DEALLOCATED,
};

enum placing { PLACE_BEFORE, PLACE_OWN, PLACE_AFTER };

struct step {
	struct errand errand;
	struct list link;
	const struct request *request; /* until it is sent */
	struct sql_statement *touched; /* until it is sent: names that an earlier statement of the text has settled */
	struct sql_statement *evicted; /* and those that it has removed from the server to make room */
	bool all_touched;
	const char *refusal; /* why the request must not be sent, or NULL */
	struct buf moves;    /* struct move, in order */
	struct buf sql;      /* the text of the pooler's statements */
	uint32_t added;      /* how many those are */
	uint32_t next;       /* the first move not yet completed */
	uint32_t completed;  /* CommandComplete messages so far */
	uint32_t owed;       /* requests not yet finished */
	bool premature;      /* it relies on a Parse or Close that has not been answered */
	bool failed;         /* memory ran out */
	bool discards;       /* the request is the Query DISCARD ALL */
};

struct step *step_new(const struct request *request);
void step_free(struct step *step);
/* Adds the statement that was appended to step->sql since the last call, or with PLACE_OWN the client's own. */
void step_add(struct step *step, const struct sql_effect *effect, enum placing placing, enum outcome outcome,
              const char *name, struct statement *definition);
/* Sends the step, or frees it if it is empty. */
enum verdict step_send(struct step *step, struct client *client);
/* Whether the request is a DISCARD ALL whose ParameterStatus messages are told to the client at its end. */
bool owed_discards(const struct owed *owed);

/* plan.c: adds what an effect needs. `acts` is false for a Parse or Bind. */
void plan_effect(struct step *step, struct client *client, const struct sql_effect *effect, bool acts);
/* The request is the Close of a name that PREPARE may have defined. */
void plan_close(struct step *step, const char *name);
/* The PREPARE, or the text of the Parse, that a name stands for at this point of the request, or NULL. */
const struct statement *plan_definition(const struct step *step, const struct client *client, const char *name);
