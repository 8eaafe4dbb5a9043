#include "dial/password.h"

#include "auth/secret.h"
#include "base/buf.h"
#include "base/hash.h"
#include "net/jobs.h"

#include <event2/event.h>
#include <pthread.h>
#include <signal.h>

#define SWEEP_SECONDS 5

/* It is in the table until it fails, expires, is replaced or has no waiter left, and is freed once its job is over too.
 */
struct reading {
	UT_hash_handle hh;
	struct job job;
	struct list waits;
	uint64_t number;
	char *password; /* NULL while it runs */
	usec_t expires;
	bool listed, running;
	atomic_bool unwanted;
	struct password_source source; /* points into `key` */
	char key[];
};

/* On the heap, since its mail may outlive the request. */
struct password_wait {
	struct list node;
	struct reading *reading; /* NULL once the mail is posted; locked */
	struct mail mail;
	struct loop *home;
	struct password_request *owner; /* NULL once called off */
	uint64_t number;
	char *password;
	struct error error;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct reading *readings;
static uint64_t readings_made;
static struct event *sweeper;

static void unlist_locked(struct reading *reading)
{
	if (reading->listed)
		HASH_DEL(readings, reading);
	reading->listed = false;
	reading->unwanted = true;
	if (reading->running)
		return;
	secret_free(reading->password);
	free(reading);
}

/* `cause` is used if the reading has no password. */
static void answer_locked(struct reading *reading, const char *cause)
{
	for (struct list *node; (node = list_pop(&reading->waits));) {
		struct password_wait *wait = container_of(node, struct password_wait, node);

		wait->reading = NULL;
		wait->number = reading->number;
		wait->password = reading->password ? strdup(reading->password) : NULL;
		error_set(&wait->error, "could not get the server password: %s",
		          reading->password ? "out of memory" : cause);
		loop_post(wait->home, &wait->mail);
	}
}

static void on_answer(struct mail *mail)
{
	struct password_wait *wait = container_of(mail, struct password_wait, mail);
	struct password_request *request = wait->owner;

	if (request) {
		*request = (struct password_request){request->done, wait->password, wait->error, NULL, wait->number};
		wait->password = NULL;
	}
	secret_free(wait->password);
	free(wait);
	if (request)
		request->done(request);
}

static void run_reading(struct job *job)
{
	struct reading *reading = container_of(job, struct reading, job);
	struct error error;
	char *password = password_source_read(&reading->source, &reading->unwanted, &error);

	pthread_mutex_lock(&lock);
	reading->password = password;
	reading->expires = clock_now() + PASSWORD_LIFETIME;
	answer_locked(reading, error.text);
	if (!password)
		unlist_locked(reading);
	pthread_mutex_unlock(&lock);
}

static void end_reading(struct job *job)
{
	struct reading *reading = container_of(job, struct reading, job);

	pthread_mutex_lock(&lock);
	reading->running = false;
	if (!reading->listed)
		unlist_locked(reading);
	pthread_mutex_unlock(&lock);
}

static const char *copy_text(char **cursor, const char *text)
{
	const char *copy = *cursor;

	*cursor = stpcpy(*cursor, text) + 1;
	return copy;
}

/* A file has one password for all logins, and a command one for each host, database and user. NULL without memory. */
static struct reading *new_reading(const struct password_source *source, size_t *key_size)
{
	size_t room = source->file ? strlen(source->file) + 1
	                           : strlen(source->command) + strlen(source->host) + strlen(source->dbname) +
	                                     strlen(source->user) + 4 + sizeof source->port;
	struct reading *reading = calloc(1, sizeof *reading + room);

	if (!reading)
		return NULL;

	char *cursor = reading->key;
	if (source->file) {
		reading->source.file = copy_text(&cursor, source->file);
	} else {
		reading->source.command = copy_text(&cursor, source->command);
		reading->source.host = copy_text(&cursor, source->host);
		reading->source.dbname = copy_text(&cursor, source->dbname);
		reading->source.user = copy_text(&cursor, source->user);
		reading->source.port = source->port;
		memcpy(cursor, &source->port, sizeof source->port);
	}
	reading->job = (struct job){.work = run_reading, .done = end_reading};
	list_init(&reading->waits);
	*key_size = room;
	return reading;
}

/* Takes `fresh`. Returns it, or an equal reading whose number is above `after`, or NULL after a failure. */
static struct reading *find_or_start_locked(struct reading *fresh, size_t key_size, uint64_t after)
{
	struct reading *known;

	HASH_FIND(hh, readings, fresh->key, key_size, known);
	if (known && (!known->password || (known->number > after && clock_now() < known->expires))) {
		free(fresh);
		return known;
	}
	if (known)
		unlist_locked(known);
	HASH_ADD_KEYPTR(hh, readings, fresh->key, key_size, fresh);
	fresh->number = ++readings_made;
	fresh->listed = fresh->hh.tbl != NULL;
	fresh->running = fresh->listed && job_submit(JOB_BLOCKING, &fresh->job);
	if (fresh->running)
		return fresh;
	unlist_locked(fresh);
	return NULL;
}

bool password_ask(struct password_request *request, const struct password_source *source, bool again)
{
	size_t key_size;
	struct password_wait *wait = malloc(sizeof *wait);
	struct reading *reading = wait ? new_reading(source, &key_size) : NULL;

	password_clear(request);
	pthread_mutex_lock(&lock);
	reading = reading ? find_or_start_locked(reading, key_size, again ? request->reading : 0) : NULL;
	if (reading) {
		*wait = (struct password_wait){
			.reading = reading, .mail.run = on_answer, .home = this_loop, .owner = request};
		request->wait = wait;
		list_append(&reading->waits, &wait->node);
		if (reading->password)
			answer_locked(reading, "");
	}
	pthread_mutex_unlock(&lock);
	if (!request->wait)
		free(wait);
	return request->wait != NULL;
}

void password_time_out(struct password_request *request)
{
	pthread_mutex_lock(&lock);
	struct reading *reading = request->wait->reading;
	if (reading) {
		answer_locked(reading, reading->source.file ? "password_file timed out" : "password_command timed out");
		unlist_locked(reading);
	}
	pthread_mutex_unlock(&lock);
}

void password_clear(struct password_request *request)
{
	struct password_wait *wait = request->wait;

	secret_free(request->password);
	request->password = NULL;
	request->wait = NULL;
	if (!wait)
		return;
	wait->owner = NULL;
	pthread_mutex_lock(&lock);
	struct reading *reading = wait->reading;
	if (reading) {
		list_remove(&wait->node);
		free(wait);
		if (list_empty(&reading->waits))
			unlist_locked(reading);
	}
	pthread_mutex_unlock(&lock);
}

static void forget_expiring(usec_t by)
{
	struct reading *reading, *next;

	pthread_mutex_lock(&lock);
	HASH_ITER(hh, readings, reading, next) {
		if (reading->password && reading->expires <= by)
			unlist_locked(reading);
	}
	pthread_mutex_unlock(&lock);
}

static void on_sweep(evutil_socket_t fd, short what, void *arg)
{
	(void)fd, (void)what, (void)arg;
	forget_expiring(clock_now());
}

bool passwords_start(struct event_base *base, struct error *error)
{
	/* If the parent left it ignored, the kernel would discard a command's exit status. */
	(void)signal(SIGCHLD, SIG_DFL);
	sweeper = event_new(base, -1, EV_PERSIST, on_sweep, NULL);
	return (sweeper && event_add(sweeper, &(struct timeval){.tv_sec = SWEEP_SECONDS}) == 0) ||
	       error_set(error, "out of memory");
}

void passwords_forget(void)
{
	forget_expiring(INT64_MAX);
}

void passwords_stop(void)
{
	if (sweeper)
		event_free(sweeper);
	sweeper = NULL;
	passwords_forget();
}
