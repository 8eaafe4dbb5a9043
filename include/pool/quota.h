/* quota.h: the rules by which pools share the limits on server connections. It has no clock, lock or I/O.
 *
 * A quota is the limit of one pool, user, database or host. A slot is one connection's place in a quota of each kind.
 * A claim is one shard's request for slots, which queues while a quota is full.
 *
 * 1. No slot is given out beyond a limit, and a place that comes free goes to the queue at once.
 * 2. A claim asks for as many idle servers of other pools as it lacks, those idle for longest first. While it lacks
 *    more, each server that is released is offered to it. See slot_offer for which offers are taken.
 * 3. The place of a server that closes for a claim goes to that claim, its heir. Otherwise the pool that gave it up
 *    could take it back.
 * 4. A claim that lacks places in several quotas gathers them in the order of their kinds, and keeps each for up to
 *    QUOTA_KEEP. Without that, it might never find room in all of them at once.
 * 5. A claim that gets something goes to the back of the queue.
 *
 * Threads: the caller serialises all calls. Atomic fields may be read at any time, and written where noted. */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "base/list.h"

/* A new connection costs milliseconds, so a server that is in use changes pools no more often than this. */
#define QUOTA_TURN (20 * USEC_PER_MSEC)
/* A pool that has served nobody for so long gets a server even from one that has fewer. */
#define QUOTA_STALL (100 * USEC_PER_MSEC)
#define QUOTA_KEEP USEC_PER_SEC

/* All but the first are shared between pools. */
enum quota_kind { QUOTA_POOL, QUOTA_USER, QUOTA_DATABASE, QUOTA_HOST, QUOTA_KINDS };

struct quota {
	_Atomic int used;
	_Atomic int claim_count;
	int limit;          /* 0 is none. The caller sets it, except for a pool, whose limit comes with each claim */
	int ceiling;        /* a lower limit that the server has shown, or 0; see slot_refused */
	int kept;           /* places that claims keep, by rule 4 */
	int gaining;        /* of a pool: slots that are promised to it, less those that it is giving up */
	usec_t asked_at;    /* when a server that is sure to be given up was last asked for */
	usec_t refused_at;  /* when the ceiling was last confirmed */
	usec_t raised_at;   /* when it was last raised */
	struct list slots;  /* struct slot */
	struct list claims; /* struct claim, next to be served first */
};

struct claim {
	struct quota *quotas[QUOTA_KINDS]; /* the host's may be NULL. Change it only after claim_withdraw */
	/* Tells the owner to offer its idle servers and to repeat its request. Must not call back. */
	void (*wake)(struct claim *claim);
	/* The owner writes these two at any time. */
	_Atomic usec_t since;     /* when its first waiter came */
	_Atomic usec_t served_at; /* when it last gave a waiter a server */

	_Atomic int granted; /* slots that await claim_request */
	int wanted, pool_limit;
	int promised[QUOTA_KINDS], kept[QUOTA_KINDS];
	usec_t kept_at, queued_at;
	struct list links[QUOTA_KINDS];
};

struct slot {
	/* The owner writes these two at any time. */
	struct claim *_Atomic owner;
	_Atomic usec_t idle_since; /* 0 unless the server is idle */

	struct quota *quotas[QUOTA_KINDS];
	struct list links[QUOTA_KINDS];
	usec_t asked_at;
	bool leaving;
	struct claim *heir;
	enum quota_kind heir_lacks;
};

void quota_init(struct quota *quota);
/* Whether the test holds for any slot in the quota, which is of this kind. */
bool quota_any_slot(const struct quota *quota, enum quota_kind kind, bool (*test)(const struct slot *slot));
/* Whether it has room, or an idle server that could make some. */
bool quota_can_yield(const struct quota *quota, enum quota_kind kind);

void claim_init(struct claim *claim, void (*wake)(struct claim *claim));

enum claim_result {
	CLAIM_GRANTED, /* one slot, for slot_open or claim_give_back */
	CLAIM_ASKED,   /* queued, and idle servers were asked for. Repeat it soon, since they may be taken meanwhile */
	CLAIM_QUEUED,  /* repeat it when woken, and several times a second */
};
/* `wanted` is all that the owner lacks, and at least 1. A `pool_limit` of 0 is none. */
enum claim_result claim_request(struct claim *claim, int wanted, int pool_limit, usec_t now);
/* Takes a slot only if there is room, and leaves the claim's place in the queue as it is. */
bool claim_try(struct claim *claim, int pool_limit, usec_t now);
void claim_give_back(struct claim *claim, usec_t now);
/* Leaves the queue, and gives back what was granted or kept. */
void claim_stop(struct claim *claim, usec_t now);
/* As claim_stop. Afterwards nothing points to the claim but the slots that it owns. */
void claim_withdraw(struct claim *claim, usec_t now);

/* Fills in a slot that was granted to the claim. */
void slot_open(struct slot *slot, struct claim *claim);
/* Fills in a slot for a connection that exists already, whatever the limits. With no `owner`, it is never idle. */
void slot_force(struct slot *slot, struct claim *owner, struct quota *const quotas[QUOTA_KINDS]);
/* Moves it to a host's quota. False, with nothing changed, if that one is full. */
bool slot_move(struct slot *slot, struct quota *host, usec_t now);
/* Its connection has gone. */
void slot_close(struct slot *slot, usec_t now);
/* The server has refused the slot's login, for having too many connections of this kind. Unless none of them can be
 * the pooler's, sets a ceiling a little below their number and returns true. The ceiling rises again while claims wait
 * under it, and is forgotten after a minute with no refusal. */
bool slot_refused(struct slot *slot, enum quota_kind kind, usec_t now);

/* Whether slot_offer is worth calling. Needs no serialising, on the owner's thread. */
static inline bool slot_is_claimed(const struct slot *slot)
{
	for (int kind = QUOTA_USER; kind < QUOTA_KINDS; kind++) {
		if (slot->quotas[kind] && slot->quotas[kind]->claim_count)
			return true;
	}
	return false;
}

struct offer {
	usec_t now;
	usec_t ready_at;     /* when the server logged in */
	usec_t waiter_since; /* when the first waiter of the server's own pool came, or 0 */
};
enum offer_result {
	OFFER_TAKEN,    /* close the server */
	OFFER_NOT_YET,  /* offer it again soon, if it stays idle */
	OFFER_UNWANTED, /* no claim lacks its place */
};
/* Offers an idle server to the claims of other pools. It is taken:
 * - by any, if it has been idle for QUOTA_TURN and its own pool has no waiter;
 * - by none, if its own pool has a waiter and it is younger than QUOTA_TURN;
 * - by a pool with no server, unless it is its own pool's last and that has an older waiter;
 * - by a pool with at least two fewer, whose waiter has waited QUOTA_TURN;
 * - by a pool that has served nobody for QUOTA_STALL, unless its own pool has an older waiter. */
enum offer_result slot_offer(struct slot *slot, const struct offer *offer);
