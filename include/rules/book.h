/* book.h: the rules that are in force, from the file and from the console.
 * Threads:   the control thread changes them, and publishes each new set as a book that never changes. Any thread
 * reads. Ownership: counted holds. A rule's state outlasts a new definition under the same name. */
#pragma once

#include "config/config.h"
#include "rules/gate.h"

#define RULE_COUNTERS(X) \
	X(matched, "Statements that a rule has matched") \
	X(queued, "Statements that waited for a rule's max_active") \
	X(refused, "Statements that a rule has refused") \
	X(timed_out, "Statements that a rule's timeout has cancelled")

/* A statement passes the first gate before it takes a server, so that it waits without one. The second is the limit
 * itself. Only those who have a server pass it, so a transaction never waits for a client that waits for its server. */
enum rule_gate { GATE_ADMISSION, GATE_RUNNING, RULE_GATES };

struct rule_state {
	_Atomic unsigned holds;
#define AS_FIELD(name, help) _Atomic uint64_t name;
	RULE_COUNTERS(AS_FIELD)
#undef AS_FIELD
	_Atomic int64_t paid_until; /* for max_rate, in nanoseconds */
	struct gate gates[RULE_GATES];
	char name[];
};

struct rule {
	struct config_rule *written;
	struct rule_state *state; /* held */
	usec_t expires_at;        /* or 0 */
	bool from_console;
};

/* Those with a fingerprint come first, in its order. Then come those with a tag, and then the rest. */
struct rulebook {
	_Atomic unsigned holds;
	uint32_t version;
	size_t with_fingerprint, with_either, count;
	struct rule rules[];
};

/* That of the present book, or 0 if there are no rules. */
extern _Atomic uint32_t rules_version;

/* Held; NULL if there are no rules. */
struct rulebook *rulebook_get(void);
/* Accepts NULL. */
void rulebook_drop(struct rulebook *book);
struct rule_state *rule_state_hold(struct rule_state *state);
void rule_state_drop(struct rule_state *state);

static inline bool rule_has_expired(const struct rule *rule, usec_t now)
{
	return rule->expires_at && now >= rule->expires_at;
}

/* Whether one more statement is within max_rate, which allows a burst of one second's worth. If so, it is counted. */
bool rule_pay(const struct rule *rule, usec_t now);

/* Control thread. */

/* Takes the rules of a file that has been read. Those from the console stay, and go before any of the same name. */
void rules_configure(const struct config *config);
/* Adds a rule or replaces it. It lasts for `lifetime`, or with 0 for as long as its definition says. */
bool rules_set(const char *name, const char *definition, usec_t lifetime, struct error *error);
/* False if there is none of that name. One from the file is back at the next reload. */
bool rules_drop(const char *name);
/* Borrowed; NULL if there is no rule of that name. */
struct rule_state *rules_find(const char *name);
/* Call often: takes out those that have expired. */
void rules_sweep(void);
void rules_stop(void);
