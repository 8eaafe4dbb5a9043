/* wait.h: the PAUSE, SUSPEND and WAIT_CLOSE commands that are not complete yet. Threads: the control thread. */
#pragma once

#include "admin/command.h"

struct console_request;
struct database;
struct event_base;

bool waits_start(struct event_base *base);
/* Fails the commands that are still waiting. */
void waits_stop(void);
/* Answers the request, which is NULL for a signal, at once or later. Takes over the hold on the database, which is NULL
 * for the whole process. */
void wait_begin(struct console_request *request, enum verb verb, struct database *database);
/* Answers those that are complete or were called off, without waiting for the next look. */
void waits_review(void);
/* Fails this client's command, if it has one. Returns whether that was a PAUSE or SUSPEND of the whole process. */
bool wait_cancel(uint64_t client_id);
/* Whether any command is still waiting. */
bool waits_pending(void);
