/* answer.h: how a console request is answered. Threads: the control thread. */
#pragma once

#include "console/console.h"

/* Each of these three ends the statement. A NULL request stands for a signal, whose answer goes to the log. */
void answer_tag(struct console_request *request, const char *tag);
/* A NULL sqlstate is the pooler's usual one. */
void answer_error(struct console_request *request, const char *sqlstate, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void answer_invalid(struct console_request *request);

void answer_notice(struct console_request *request, const char *text);
