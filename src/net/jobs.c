#include "net/jobs.h"

#include <pthread.h>
#include <unistd.h>

#include "base/buf.h"

enum { LANE_THREADS_MAX = 8, LANE_QUEUE_MAX = 16384 };

/* Threads start when there is more work than idle threads, and stay. */
struct lane {
	const char *name;
	int thread_limit; /* 0: one for each loop that submits jobs, so that the lane grows with the workers */
	int niceness;
	pthread_cond_t wanted;
	pthread_t threads[LANE_THREADS_MAX];
	int thread_count, idle, queued, loops;
	struct mail *first, *last;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool stopping;
static struct lane lanes[JOB_LANES] = {
	[JOB_KEYS] = {.name = "keys", .thread_limit = 2, .wanted = PTHREAD_COND_INITIALIZER},
	[JOB_HANDSHAKES] = {.name = "handshakes", .niceness = 10, .wanted = PTHREAD_COND_INITIALIZER},
	[JOB_BLOCKING] = {.name = "blocking", .thread_limit = LANE_THREADS_MAX, .wanted = PTHREAD_COND_INITIALIZER},
	[JOB_SCAN] = {.name = "scan", .thread_limit = 2, .wanted = PTHREAD_COND_INITIALIZER},
};

static struct job *next_job(struct lane *lane)
{
	pthread_mutex_lock(&lock);
	lane->idle++;
	while (!lane->first && !stopping)
		pthread_cond_wait(&lane->wanted, &lock);
	lane->idle--;

	struct mail *mail = lane->first;
	if (mail) {
		lane->first = mail->next;
		lane->queued--;
	}
	pthread_mutex_unlock(&lock);
	return mail ? container_of(mail, struct job, mail) : NULL;
}

static void *run_lane(void *arg)
{
	struct lane *lane = arg;

	pthread_setname_np(pthread_self(), lane->name);
	/* On Linux this is for the calling thread alone. On a busy core, connected clients then go before new ones. */
	(void)!nice(lane->niceness);
	for (struct job *job; (job = next_job(lane));) {
		job->work(job);
		loop_post(job->home, &job->mail);
	}
	buf_cache_drain();
	return NULL;
}

static void on_done(struct mail *mail)
{
	struct job *job = container_of(mail, struct job, mail);

	job->done(job);
}

static int thread_limit_locked(struct lane *lane)
{
	static _Thread_local bool counted[JOB_LANES];

	if (!counted[lane - lanes] && lane->loops < LANE_THREADS_MAX)
		lane->loops++;
	counted[lane - lanes] = true;
	return lane->thread_limit ? lane->thread_limit : lane->loops;
}

static bool submit_locked(struct lane *lane, struct job *job)
{
	int thread_limit = thread_limit_locked(lane);

	if (stopping || lane->queued >= LANE_QUEUE_MAX)
		return false;
	if (lane->queued >= lane->idle && lane->thread_count < thread_limit &&
	    pthread_create(&lane->threads[lane->thread_count], NULL, run_lane, lane) == 0)
		lane->thread_count++;
	if (!lane->thread_count)
		return false;
	*(lane->first ? &lane->last->next : &lane->first) = &job->mail;
	lane->last = &job->mail;
	lane->queued++;
	return true;
}

bool job_submit(enum job_lane lane, struct job *job)
{
	job->mail = (struct mail){.run = on_done};
	job->home = this_loop;
	pthread_mutex_lock(&lock);
	bool taken = submit_locked(&lanes[lane], job);
	pthread_mutex_unlock(&lock);
	pthread_cond_signal(&lanes[lane].wanted);
	return taken;
}

void jobs_stop(void)
{
	pthread_mutex_lock(&lock);
	stopping = true;
	pthread_mutex_unlock(&lock);
	for (struct lane *lane = lanes; lane < lanes + JOB_LANES; lane++) {
		pthread_cond_broadcast(&lane->wanted);
		while (lane->thread_count)
			pthread_join(lane->threads[--lane->thread_count], NULL);
	}
}
