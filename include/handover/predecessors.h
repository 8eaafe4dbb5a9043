/* predecessors.h: the old processes that still have connections to hand over. There are several if this one took over
 * from one that had not finished taking over itself. Threads: the control thread. */
#pragma once

#include "handover/cancels.h"
#include "handover/holdings.h"

struct predecessor {
	struct partner partner;
	struct holdings holdings;
	struct buf pools; /* see state_take */
	struct list link;
	uint32_t pid;
	bool done; /* it has said that it has nothing left */
};

/* Takes the socket, which is read once the loop runs. NULL without memory. */
struct predecessor *predecessor_new(int fd, uint32_t pid);
/* Acts on the records, and takes them out of the list. False if any was malformed. */
bool predecessor_take(struct predecessor *predecessor, struct list *records);

/* Whether all that was written to them has been sent. */
bool predecessors_are_quiet(void);
/* From now on, they hand over to the process at the other end of this channel. */
void predecessors_pass_on(struct channel *successor);
/* This process is ending. If it has been the pooler, they are told not to take its place. */
void predecessors_close(bool release);
