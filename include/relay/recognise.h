/* recognise.h: finds out which statement a client's message is about, before it has a server.
 * Threads: the client's worker. */
#pragma once

#include <stdbool.h>

struct client;
struct request;

/* Sets the request's shape, and what follows from it. The message is the one at the front of the client's input.
 * False if its text is being read on a job thread: the client then waits, and the call succeeds when it is repeated. */
bool recognise(struct client *client, struct request *request);
/* Whether any feature needs the text of the client's queries. If none does, nobody may read it. */
bool recognise_reads_text(const struct client *client);
