/* The queue between the threads that log and the one thread that writes. The lock covers `queue` and is never held
 * during a write while that thread runs, so a blocked reader or a full disk costs lines, not time. */
#include "base/log.h"

#include "base/log_output.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

enum { QUEUE_BYTES = 512 * 1024, SUBJECT_MAX = 512, MESSAGE_MAX = 8192, STOP_SECONDS = 2 };
/* To wake the writer costs more than to write a line. So once it has been woken BURST_BATCHES times in quick
 * succession, it lets lines gather, and writes them every GATHER_USEC or when they fill GATHER_BYTES.
 * Warnings and errors wake it at once. */
enum { BURST_BATCHES = 50, GATHER_USEC = 20000, GATHER_BYTES = QUEUE_BYTES / 8 };

struct entry {
	size_t size;
	char bytes[sizeof(struct log_record) + SUBJECT_MAX + MESSAGE_MAX + sizeof("...")];
};

/* Callers fill one half while the writer empties the other. */
static char halves[2][QUEUE_BYTES];

static struct {
	pthread_mutex_t lock;
	pthread_cond_t wake;
	int half;
	size_t used;
	struct log_output *next_output; /* for the writer to take over */
	bool threaded, stopping;
	bool gathering; /* the writer will wake by itself */
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

static pthread_t writer;
static bool writer_started;
static struct log_output *output; /* the writer's; without one, under the lock */
static atomic_int verbosity;
static _Atomic uint64_t dropped;

bool log_enabled(enum log_level level)
{
	return (int)level - LEVEL_LOG <= atomic_load_explicit(&verbosity, memory_order_relaxed);
}

uint64_t log_dropped(void)
{
	return atomic_load(&dropped);
}

__attribute__((format(printf, 4, 0))) static void compose(struct entry *entry, enum log_level level,
                                                          const char *subject, const char *format, va_list args)
{
	struct log_record record = {.time = clock_read(CLOCK_REALTIME), .level = level};
	char *message = entry->bytes + sizeof(record);

	if (subject) {
		record.subject_length = (uint16_t)text_clip(subject, strlen(subject), SUBJECT_MAX);
		message = mempcpy(message, subject, record.subject_length);
	}
	int wanted = vsnprintf(message, MESSAGE_MAX + sizeof("..."), format, args);
	size_t length = wanted < 0 ? 0 : (size_t)wanted;
	if (length > MESSAGE_MAX) {
		length = strlen(message);
		length = (size_t)(stpcpy(message + text_clip(message, length, MESSAGE_MAX), "...") - message);
	}
	record.message_length = (uint16_t)length;
	memcpy(entry->bytes, &record, sizeof(record));
	entry->size = (size_t)(message + length - entry->bytes);
}

void log_vwrite(enum log_level level, const char *subject, const char *format, va_list args)
{
	int saved_errno = errno;
	struct entry entry;

	if (!log_enabled(level))
		return;
	compose(&entry, level, subject, format, args);
	pthread_mutex_lock(&queue.lock);
	if (!queue.threaded) {
		dropped += log_output_write(output, entry.bytes, entry.size);
	} else if (entry.size > QUEUE_BYTES - queue.used) {
		dropped++;
	} else {
		memcpy(halves[queue.half] + queue.used, entry.bytes, entry.size);
		queue.used += entry.size;
	}

	bool wake = !queue.gathering || queue.used >= GATHER_BYTES || level < LEVEL_LOG;
	pthread_mutex_unlock(&queue.lock);
	if (wake)
		pthread_cond_signal(&queue.wake);
	errno = saved_errno;
}

void log_write(enum log_level level, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_vwrite(level, NULL, format, args);
	va_end(args);
}

__attribute__((format(printf, 1, 2))) static bool write_warning_now(const char *format, ...)
{
	struct entry entry;
	va_list args;

	va_start(args, format);
	compose(&entry, LEVEL_WARNING, NULL, format, args);
	va_end(args);
	return log_output_write(output, entry.bytes, entry.size) == 0;
}

/* Losses are reported once the log works again. */
static void write_batch(const char *records, size_t size)
{
	static uint64_t reported;
	uint64_t lost = log_output_write(output, records, size);
	uint64_t total = atomic_fetch_add(&dropped, lost) + lost;

	if (!lost && total > reported &&
	    write_warning_now("%" PRIu64 " log lines were dropped because the log could not take them",
	                      total - reported))
		reported = total;
}

static void adopt(struct log_output *next)
{
	log_output_close(output);
	output = next;
}

static void gather_locked(void)
{
	static usec_t next_due; /* each batch moves it on by GATHER_USEC */
	usec_t now = clock_now();

	next_due = MAX(next_due, now - (usec_t)BURST_BATCHES * GATHER_USEC) + GATHER_USEC;
	next_due = MIN(next_due, now + GATHER_USEC);
	if (next_due <= now || queue.used >= GATHER_BYTES || queue.next_output || queue.stopping)
		return;
	queue.gathering = true;
	pthread_cond_clockwait(&queue.wake, &queue.lock, CLOCK_MONOTONIC,
	                       &(struct timespec){next_due / USEC_PER_SEC, next_due % USEC_PER_SEC * 1000});
	queue.gathering = false;
}

static void *run_writer(void *unused)
{
	pthread_mutex_lock(&queue.lock);
	while (queue.used || queue.next_output || !queue.stopping) {
		const char *records = halves[queue.half];
		struct log_output *next = queue.next_output;
		size_t size = queue.used;

		if (!size && !next) {
			pthread_cond_wait(&queue.wake, &queue.lock);
			continue;
		}
		queue.half = !queue.half;
		queue.used = 0;
		queue.next_output = NULL;
		pthread_mutex_unlock(&queue.lock);
		if (next)
			adopt(next);
		if (size)
			write_batch(records, size);
		pthread_mutex_lock(&queue.lock);
		gather_locked();
	}
	queue.threaded = false;
	pthread_mutex_unlock(&queue.lock);
	buf_cache_drain();
	return unused;
}

void log_switch(struct log_output *next, int verbose)
{
	atomic_store(&verbosity, verbose);
	pthread_mutex_lock(&queue.lock);
	struct log_output *never_used = queue.next_output;
	if (queue.threaded)
		queue.next_output = next;
	else
		adopt(next);
	pthread_mutex_unlock(&queue.lock);
	pthread_cond_signal(&queue.wake);
	log_output_close(never_used);
}

bool log_configure(const struct log_options *options, struct error *error)
{
	struct log_output *next = log_output_open(options, error);

	if (next)
		log_switch(next, options->verbose);
	return next != NULL;
}

void log_hold(void)
{
	pthread_mutex_lock(&queue.lock);
	queue.threaded = true;
	queue.stopping = false;
	pthread_mutex_unlock(&queue.lock);
}

bool log_start(struct error *error)
{
	log_hold();
	int cause = pthread_create(&writer, NULL, run_writer, NULL);
	if (cause)
		return error_set(error, "could not start the log thread: %s", strerror(cause));
	writer_started = true;
	pthread_setname_np(writer, "pgtally-log");
	return true;
}

void log_stop(void)
{
	struct timespec deadline;

	pthread_mutex_lock(&queue.lock);
	queue.stopping = true;
	pthread_mutex_unlock(&queue.lock);
	if (!writer_started) {
		run_writer(NULL);
		return;
	}
	pthread_cond_signal(&queue.wake);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += STOP_SECONDS;
	if (pthread_timedjoin_np(writer, NULL, &deadline) == 0)
		writer_started = false;
}
