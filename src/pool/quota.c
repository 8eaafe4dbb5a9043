#include "pool/quota.h"

#include <limits.h>
#include <sys/param.h>

/* How long the owner of an idle server is given to answer, before others are turned to. */
#define ANSWER_TIME (5 * USEC_PER_MSEC)
/* A refused backend keeps its place on the server for a moment, and may cause further refusals for so long. */
#define REFUSAL_ECHO (100 * USEC_PER_MSEC)
#define CEILING_HOLD USEC_PER_SEC
#define CEILING_STEP_TIME (200 * USEC_PER_MSEC)
#define CEILING_LIFE (60 * USEC_PER_SEC)
/* Places on a full host that are left for others, such as its administrator. */
enum { HOST_HEADROOM = 3 };

#define each_kind(kind) for (enum quota_kind kind = QUOTA_POOL; (kind) < QUOTA_KINDS; (kind)++)
#define each_shared_kind(kind) for (enum quota_kind kind = QUOTA_USER; (kind) < QUOTA_KINDS; (kind)++)

static struct claim *claim_at(struct list *link, enum quota_kind kind)
{
	return container_of(link - kind, struct claim, links);
}

static struct slot *slot_at(struct list *link, enum quota_kind kind)
{
	return container_of(link - kind, struct slot, links);
}

void quota_init(struct quota *quota)
{
	list_init(&quota->slots);
	list_init(&quota->claims);
}

bool quota_any_slot(const struct quota *quota, enum quota_kind kind, bool (*test)(const struct slot *slot))
{
	list_each(link, &quota->slots) {
		if (test(slot_at(link, kind)))
			return true;
	}
	return false;
}

void claim_init(struct claim *claim, void (*wake)(struct claim *claim))
{
	claim->wake = wake;
	each_kind(kind) list_init(&claim->links[kind]);
}

static int or_unlimited(int limit)
{
	return limit ? limit : INT_MAX;
}

static int limit_of(const struct quota *quota)
{
	return quota ? MIN(or_unlimited(quota->limit), or_unlimited(quota->ceiling)) : INT_MAX;
}

/* Places that are neither used nor kept. Negative after a limit was lowered. */
static int vacant(const struct quota *quota)
{
	return quota ? limit_of(quota) - quota->used - quota->kept : INT_MAX;
}

static bool is_idle(const struct slot *slot)
{
	return slot->idle_since;
}

bool quota_can_yield(const struct quota *quota, enum quota_kind kind)
{
	return vacant(quota) > 0 || quota_any_slot(quota, kind, is_idle);
}

/* Places of this kind that the claim could use now. */
static int room(const struct claim *claim, enum quota_kind kind)
{
	const struct quota *quota = claim->quotas[kind];

	if (kind == QUOTA_POOL)
		return or_unlimited(claim->pool_limit) - quota->used;
	return MAX(0, vacant(quota) + claim->kept[kind]);
}

/* How many of the wanted slots the kinds before this one have room for. */
static int room_before(const struct claim *claim, enum quota_kind end)
{
	int slots = claim->wanted;

	for (enum quota_kind kind = QUOTA_POOL; kind < end; kind++)
		slots = MIN(slots, room(claim, kind));
	return slots;
}

/* How many more servers must close for the claim, in its quota of this kind. */
static int lack(const struct claim *claim, enum quota_kind kind)
{
	if (vacant(claim->quotas[kind]) > 0)
		return 0;
	return room_before(claim, kind) - room(claim, kind) - claim->promised[kind];
}

/* With `to_back`, or where it is new, it goes to the back of each queue in which it belongs. */
static void requeue(struct claim *claim, bool to_back, usec_t now)
{
	each_shared_kind(kind)
	{
		struct quota *quota = claim->quotas[kind];
		struct list *link = &claim->links[kind];
		bool was_in = !list_empty(link), belongs = claim->wanted && limit_of(quota) < INT_MAX;

		if (was_in == belongs && !(belongs && to_back))
			continue;
		list_remove(link);
		quota->claim_count += belongs - was_in;
		if (belongs) {
			list_append(&quota->claims, link);
			claim->queued_at = now;
		}
	}
}

static void occupy(struct claim *claim)
{
	each_kind(kind)
	{
		struct quota *quota = claim->quotas[kind];

		if (quota)
			quota->used++;
		if (quota && claim->kept[kind]) {
			claim->kept[kind]--;
			quota->kept--;
		}
	}
}

static bool grant(struct claim *claim, usec_t now)
{
	if (room_before(claim, QUOTA_KINDS) <= 0)
		return false;
	occupy(claim);
	claim->granted++;
	claim->wanted--;
	requeue(claim, true, now);
	return true;
}

/* Gives the vacant places of a quota that was full to its queue. */
static void hand_out(struct quota *quota, enum quota_kind kind, usec_t now)
{
	struct list *link = quota->claims.next;

	while (link != &quota->claims && vacant(quota) > 0) {
		struct claim *claim = claim_at(link, kind);
		struct list *before = link->prev;

		if (grant(claim, now))
			claim->wake(claim);
		else
			before = link;
		link = before->next;
	}
	/* The first that is left lacks a place of another kind, which it may only now ask for. */
	if (vacant(quota) > 0 && !list_empty(&quota->claims))
		claim_at(quota->claims.next, kind)->wake(claim_at(quota->claims.next, kind));
}

/* For a quota in which one place has just come free. If it had room before, no claim waits for it. */
static void hand_out_one(struct quota *quota, enum quota_kind kind, usec_t now)
{
	if (vacant(quota) == 1)
		hand_out(quota, kind, now);
}

/* Gives back the places that the claim keeps beyond so many. */
static void keep_at_most(struct claim *claim, int places, usec_t now)
{
	each_shared_kind(kind)
	{
		while (claim->kept[kind] > places) {
			claim->kept[kind]--;
			claim->quotas[kind]->kept--;
			hand_out_one(claim->quotas[kind], kind, now);
		}
	}
}

static void inherit(struct claim *heir, enum quota_kind kind, usec_t now)
{
	if (!heir->wanted)
		return;
	if (!grant(heir, now) && vacant(heir->quotas[kind]) > 0 && room_before(heir, kind) > heir->kept[kind]) {
		if (!heir->kept[kind]++)
			heir->kept_at = now;
		heir->quotas[kind]->kept++;
		requeue(heir, true, now);
	}
	heir->wake(heir);
}

static int servers_of(const struct quota *pool)
{
	return pool->used + pool->gaining;
}

static bool is_spare(const struct slot *slot, const struct offer *offer)
{
	return !offer->waiter_since && offer->now - slot->idle_since >= QUOTA_TURN;
}

static bool deserves(const struct claim *claim, enum quota_kind kind, const struct slot *slot,
                     const struct offer *offer)
{
	int own = servers_of(slot->quotas[QUOTA_POOL]), theirs = servers_of(claim->quotas[QUOTA_POOL]);
	usec_t now = offer->now, since = claim->since, served_at = claim->served_at;
	bool came_first = !offer->waiter_since || since < offer->waiter_since;

	if (is_spare(slot, offer))
		return true;
	if (now - slot->quotas[kind]->asked_at < ANSWER_TIME)
		return false;
	if (offer->waiter_since && now - offer->ready_at < QUOTA_TURN)
		return false;
	if (theirs <= 0)
		return own > 1 || came_first;
	if (own >= theirs + 2 && now - since >= QUOTA_TURN)
		return true;
	return came_first && now - MAX(since, served_at) >= QUOTA_STALL;
}

/* Finds the claim whose turn it is, of those that lack one of the slot's places. With no offer, the server has closed
 * anyway, and any such claim may have it. */
static enum offer_result choose_heir(struct slot *slot, const struct offer *offer)
{
	bool lacked = false;

	each_shared_kind(kind)
	{
		if (vacant(slot->quotas[kind]) > 0)
			continue;
		list_each(link, &slot->quotas[kind]->claims) {
			struct claim *claim = claim_at(link, kind);

			if (lack(claim, kind) <= 0 || (offer && claim->quotas[QUOTA_POOL] == slot->quotas[QUOTA_POOL]))
				continue;
			lacked = true;
			if (offer && !deserves(claim, kind, slot, offer))
				continue;
			if (!slot->heir || claim->queued_at < slot->heir->queued_at) {
				slot->heir = claim;
				slot->heir_lacks = kind;
			}
			break;
		}
	}
	if (!slot->heir)
		return lacked ? OFFER_NOT_YET : OFFER_UNWANTED;
	slot->heir->promised[slot->heir_lacks]++;
	slot->heir->quotas[QUOTA_POOL]->gaining++;
	return OFFER_TAKEN;
}

static void forget_heir(struct slot *slot)
{
	slot->heir->promised[slot->heir_lacks]--;
	slot->heir->quotas[QUOTA_POOL]->gaining--;
	slot->heir = NULL;
}

enum offer_result slot_offer(struct slot *slot, const struct offer *offer)
{
	enum offer_result result = choose_heir(slot, offer);

	if (result == OFFER_TAKEN) {
		slot->leaving = true;
		slot->quotas[QUOTA_POOL]->gaining--;
		requeue(slot->heir, true, offer->now);
	}
	return result;
}

/* Wakes the owner of the longest idle server of another pool, of those not yet asked for. False if there is none. */
static bool ask_for_one(const struct claim *claim, enum quota_kind kind, usec_t now)
{
	struct quota *quota = claim->quotas[kind];
	struct slot *found = NULL;
	usec_t oldest = INT64_MAX;

	list_each(link, &quota->slots) {
		struct slot *slot = slot_at(link, kind);
		usec_t since = slot->idle_since;

		if (since && since < oldest && now - slot->asked_at >= ANSWER_TIME &&
		    slot->quotas[QUOTA_POOL] != claim->quotas[QUOTA_POOL]) {
			oldest = since;
			found = slot;
		}
	}
	if (!found)
		return false;
	found->asked_at = now;
	if (now - oldest >= QUOTA_TURN)
		quota->asked_at = now;

	struct claim *owner = found->owner;
	owner->wake(owner);
	return true;
}

/* The server does not say when it has room again, so a ceiling under which a claim waits is raised step by step. */
static void review_ceiling(const struct claim *claim, enum quota_kind kind, usec_t now)
{
	struct quota *quota = claim->quotas[kind];

	if (!quota || !quota->ceiling || now - quota->refused_at < CEILING_HOLD)
		return;
	if (now - quota->refused_at >= CEILING_LIFE) {
		quota->ceiling = 0;
	} else if (lack(claim, kind) > 0 && quota->ceiling < or_unlimited(quota->limit) &&
	           now - MAX(claim->since, quota->raised_at) >= CEILING_STEP_TIME) {
		quota->ceiling += 1 + quota->ceiling / 8;
		quota->raised_at = now;
	} else {
		return;
	}
	hand_out(quota, kind, now);
}

enum claim_result claim_request(struct claim *claim, int wanted, int pool_limit, usec_t now)
{
	bool asked = false;

	claim->pool_limit = pool_limit;
	claim->wanted = MAX(0, wanted - claim->granted);
	each_shared_kind(kind) review_ceiling(claim, kind, now);
	if (claim->granted || grant(claim, now)) {
		claim->granted--;
		requeue(claim, false, now);
		keep_at_most(claim, claim->wanted, now);
		return CLAIM_GRANTED;
	}
	requeue(claim, false, now);
	keep_at_most(claim, now - claim->kept_at < QUOTA_KEEP ? claim->wanted : 0, now);
	each_shared_kind(kind)
	{
		for (int count = lack(claim, kind); count > 0 && ask_for_one(claim, kind, now); count--)
			asked = true;
	}
	return asked ? CLAIM_ASKED : CLAIM_QUEUED;
}

bool claim_try(struct claim *claim, int pool_limit, usec_t now)
{
	each_shared_kind(kind) review_ceiling(claim, kind, now);
	if (claim->quotas[QUOTA_POOL]->used >= or_unlimited(pool_limit))
		return false;
	each_shared_kind(kind)
	{
		if (room(claim, kind) <= 0)
			return false;
	}
	occupy(claim);
	return true;
}

void claim_give_back(struct claim *claim, usec_t now)
{
	struct slot slot;

	slot_open(&slot, claim);
	slot_close(&slot, now);
}

void claim_stop(struct claim *claim, usec_t now)
{
	claim->wanted = 0;
	requeue(claim, false, now);
	keep_at_most(claim, 0, now);
	for (; claim->granted; claim->granted--)
		claim_give_back(claim, now);
}

void claim_withdraw(struct claim *claim, usec_t now)
{
	claim_stop(claim, now);
	each_shared_kind(kind)
	{
		if (!claim->promised[kind])
			continue;
		list_each(link, &claim->quotas[kind]->slots) {
			if (slot_at(link, kind)->heir == claim)
				forget_heir(slot_at(link, kind));
		}
	}
}

static void link_slot(struct slot *slot, struct claim *owner, struct quota *const quotas[QUOTA_KINDS])
{
	*slot = (struct slot){.owner = owner};
	each_kind(kind)
	{
		slot->quotas[kind] = quotas[kind];
		list_init(&slot->links[kind]);
		if (slot->quotas[kind])
			list_append(&slot->quotas[kind]->slots, &slot->links[kind]);
	}
}

void slot_open(struct slot *slot, struct claim *claim)
{
	link_slot(slot, claim, claim->quotas);
}

void slot_force(struct slot *slot, struct claim *owner, struct quota *const quotas[QUOTA_KINDS])
{
	link_slot(slot, owner, quotas);
	each_kind(kind)
	{
		if (quotas[kind])
			quotas[kind]->used++;
	}
}

bool slot_move(struct slot *slot, struct quota *host, usec_t now)
{
	struct quota *old = slot->quotas[QUOTA_HOST];

	if (host == old)
		return true;
	if (vacant(host) <= 0)
		return false;
	slot->quotas[QUOTA_HOST] = host;
	list_remove(&slot->links[QUOTA_HOST]);
	list_append(&host->slots, &slot->links[QUOTA_HOST]);
	host->used++;
	if (old) {
		old->used--;
		hand_out_one(old, QUOTA_HOST, now);
	}
	return true;
}

void slot_close(struct slot *slot, usec_t now)
{
	if (slot->heir && !slot->heir->wanted)
		forget_heir(slot);
	if (!slot->heir)
		choose_heir(slot, NULL);
	slot->quotas[QUOTA_POOL]->gaining += slot->leaving;
	each_kind(kind)
	{
		list_remove(&slot->links[kind]);
		if (slot->quotas[kind])
			slot->quotas[kind]->used--;
	}

	struct claim *heir = slot->heir;
	if (heir) {
		forget_heir(slot);
		inherit(heir, slot->heir_lacks, now);
	}
	each_shared_kind(kind) hand_out_one(slot->quotas[kind], kind, now);
}

bool slot_refused(struct slot *slot, enum quota_kind kind, usec_t now)
{
	struct quota *quota = slot->quotas[kind];
	int others = quota->used - 1;

	if (!others)
		return now - quota->refused_at < REFUSAL_ECHO;
	if (kind == QUOTA_HOST)
		others -= MIN(HOST_HEADROOM, others / 4);
	quota->ceiling = MIN(or_unlimited(quota->ceiling), others);
	quota->refused_at = now;
	return true;
}
