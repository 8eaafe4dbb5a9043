/* cancels.h: carries a CancelRequest to the process that has its client. Threads: the control thread. */
#pragma once

#include "handover/channel.h"

/* One of the processes that a client may be in. Embed it. */
struct partner {
	struct channel channel;
	struct list link;
};

void cancels_add_partner(struct partner *partner);
/* Call before its channel is closed. Harmless if it was never added, once `link` is initialised. */
void cancels_remove_partner(struct partner *partner);
/* Acts on a RECORD_CANCEL or a RECORD_CANCELED. False if it is neither, or malformed. */
bool cancels_take(struct partner *partner, const struct record *record);
