/* password.h: server passwords from password_file and password_command. One reading serves all who ask while it runs,
 * and for PASSWORD_LIFETIME afterwards.
 * Threads:   any worker; one mutex guards the readings, which run on job threads.
 * Ownership: a request has its own copy of the password. Every copy is wiped. */
#pragma once

#include "base/clock.h"
#include "dial/password_source.h"

#define PASSWORD_LIFETIME (30 * USEC_PER_SEC)

struct event_base;

/* Start from a zeroed struct with `done` filled in, and always call password_clear. */
struct password_request {
	/* From the loop, with either `password` or `error`. */
	void (*done)(struct password_request *request);
	char *password;
	struct error error;
	struct password_wait *wait; /* not NULL until `done` is called */
	uint64_t reading;           /* the number of the reading that last answered */
};

/* With `again`, the answer comes from a later reading than this request's last. False without memory. */
bool password_ask(struct password_request *request, const struct password_source *source, bool again);
/* Gives up the reading that the request waits for. `done` follows, for all who wait for it. */
void password_time_out(struct password_request *request);
/* Calls off the request, and the reading if nobody else waits for it. */
void password_clear(struct password_request *request);

/* Control thread. */
bool passwords_start(struct event_base *base, struct error *error);
/* Forgets the passwords that have been read. */
void passwords_forget(void);
/* After the job threads have ended. Harmless if passwords_start failed or never ran. */
void passwords_stop(void);
