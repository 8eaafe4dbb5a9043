/* rehearsal.h: the second round trip of a proof. The server plans the statement without its values, and runs its guard,
 * so that neither fails for the first time in front of a client. With `auto_prepare = observe` it also times what
 * rewriting would save. Threads: the server's worker. */
#pragma once

#include "rewrite/question.h"

void rehearsal_send(struct proof *proof, struct server *server);
void rehearsal_reply(struct proof *proof, const struct owed *owed, const struct message *message);
/* After the last reply, unless the proof is settled. */
void rehearsal_conclude(struct proof *proof);
