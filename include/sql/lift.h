/* lift.h: applies a plan to one text of its shape. Threads: any. Failures to allocate stick to the bufs. */
#pragma once

#include "sql/plan.h"

enum { SQL_OID_UNKNOWN = 705 };

/* Borrows everything. */
struct sql_lift {
	const struct sql_plan *plan;
	const struct sql_span *spans; /* from the scan of `text` */
	const char *text;
	size_t len;
	struct sql_dialect dialect;
};

/* What sql_lift_values met on its way. */
struct sql_lifted {
	uint16_t count;   /* of parameters */
	bool inferred;    /* some parameter is a string, whose type the server chooses */
	bool new_numbers; /* 0x1F or 1_000, which servers before 16 read differently */
};

/* Appends to `key` bytes that are equal for two texts of the shape only if sql_lift_statement is, and to `values` the
 * parameters as Bind has them, each a length and text. False if a literal's value is for the server to work out. */
bool sql_lift_values(const struct sql_lift *lift, struct buf *key, struct buf *values, struct sql_lifted *lifted);
/* Appends the part of Parse after the name: the text with parameters, and their types. */
void sql_lift_statement(const struct sql_lift *lift, struct buf *body);
/* Whether a string that stays in the statement may read the clock. */
bool sql_lift_reads_clock(const struct sql_lift *lift);

/* Whether a comment after the last token may be left out. */
bool sql_comment_is_idle(struct sql_token comment);

/* The hole that became parameter `number` (from 1), or plan->holes. */
uint32_t sql_lift_hole(const struct sql_plan *plan, unsigned long number);
/* Error positions count characters from 1. These give the position in the original text of a parameter (0 if there is
 * no such parameter), and of a position in the statement. */
size_t sql_lift_parameter_position(const struct sql_lift *lift, unsigned long number);
size_t sql_lift_original_position(const struct sql_lift *lift, size_t position);
