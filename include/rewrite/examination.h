/* examination.h: the first round trip of a proof. The server writes the statement's guard, and describes the statement
 * and the client's text, which must have equal columns. A literal whose parameter would be read differently is vetoed.
 * Threads: the server's worker. */
#pragma once

#include "rewrite/question.h"

void examination_send(struct proof *proof, struct server *server);
void examination_reply(struct proof *proof, const struct owed *owed, const struct message *message);
/* After the last reply, unless the proof is settled. It may yet settle it. */
void examination_conclude(struct proof *proof);
void examination_free(struct examination *examination);
