/* question.h: what the two round trips of a proof have in common. Threads: the server's worker. */
#pragma once

#include "link/send.h"
#include "rewrite/variant.h"

/* The statement that is being proved, and any other. Both are closed at the end of each round trip. */
#define PROOF_SUBJECT STATEMENT_PREFIX "PROOF"
#define PROOF_QUESTION STATEMENT_PREFIX "QUESTION"

struct proof {
	struct errand errand;
	struct proof *next;
	struct variant *variant; /* held */
	struct buf original;     /* the client's text as a Parse body */
	usec_t began, sent;      /* its first round trip, and its latest */
	uint32_t vetoes;
	bool rehearses; /* it is in its second round trip */
	bool settled;   /* it has failed, and the consequence is drawn */

	struct examination {
		struct buf columns; /* the statement's RowDescription or NoData */
		struct buf types;   /* the body of its ParameterDescription */
		struct buf guard;   /* as a Parse body */
		uint8_t finding;    /* enum sql_guard_finding */
		bool columns_differ;
	} examination;
	struct rehearsal {
		struct statement *statement; /* held: the variant's, when it was sent */
		usec_t clock;                /* the server's, when last read */
		usec_t least[2];             /* of its times to run the statement's two ways, by enum way */
	} rehearsal;
};

/* Requests are sent for the proof's errand, and have `step` as their owed->marks. */
void question_parse(struct proof *proof, struct server *server, uint16_t step, const char *name, const void *body,
                    size_t len);
/* Binds to the unnamed portal, which is free outside a transaction. NULL stands for no arguments. */
void question_bind(struct proof *proof, struct server *server, uint16_t step, const char *name,
                   const struct buf *arguments);
/* The same, and executes. */
void question_run(struct proof *proof, struct server *server, uint16_t step, const char *name,
                  const struct buf *arguments);
/* Parses and runs a text that has no parameters, as PROOF_QUESTION. */
void question_ask(struct proof *proof, struct server *server, uint16_t step, const char *sql);

/* The next column of a row, which is a whole number that is not negative. */
int64_t question_read_number(struct reader *row);

/* These two settle the proof. The first is for a finding that lasts until the schema changes. */
void question_refuse(struct proof *proof, const char *reason);
/* For a failure that may say nothing about the statement, such as a bad value or a lock that was not free. */
void question_postpone(struct proof *proof);
