/* jobs.h: threads for work that would stall a loop. */
#pragma once

#include "net/loop.h"

/* Each lane has its own threads and queue, so that one kind of work cannot starve another. */
enum job_lane {
	JOB_KEYS,       /* key derivation, and TLS handshakes with servers */
	JOB_HANDSHAKES, /* TLS handshakes with clients */
	JOB_BLOCKING,   /* PAM, LDAP and files */
	JOB_SCAN,       /* large SQL texts */
	JOB_LANES
};

struct job {
	void (*work)(struct job *job); /* on a job thread */
	void (*done)(struct job *job); /* afterwards, on the loop that submitted it; may free the job */
	struct mail mail;
	struct loop *home;
};

/* Call on a loop's thread. False if the lane's queue is full; otherwise both callbacks run, once each. */
bool job_submit(enum job_lane lane, struct job *job);
/* Finishes the queued jobs, ends the threads and refuses further jobs. proxy_stop calls it. */
void jobs_stop(void);
