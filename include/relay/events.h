/* events.h: what each feature does when something happens to a client, a server, a pool or a shape. */
#pragma once

#include "link/events.h"
#include "pool/events.h"

struct shape;

extern const struct link_events relay_link_events;
extern const struct pool_events relay_pool_events;

/* For shapes_start. */
void shape_freeing(struct shape *shape);
