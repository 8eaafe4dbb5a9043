#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buf.h"
#include "base/log.h"

#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <unistd.h>

enum { FLOOD_LINES = 20000 };

/* The log file is a pipe, so that a test decides when it is read. */
static int ends[2];
static struct buf received;

static void start(struct log_options options)
{
	struct error error;
	char path[32];

	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	snprintf(path, sizeof(path), "/dev/fd/%d", ends[1]);
	options.file = path;
	options.quiet = true;
	log_hold();
	assert_true(log_configure(&options, &error));
	assert_true(log_start(&error));
	close(ends[1]);
}

static void *receive(void *unused)
{
	char bytes[4096];

	buf_free(&received);
	for (ssize_t got; (got = read(ends[0], bytes, sizeof(bytes))) > 0;)
		buf_add(&received, bytes, (size_t)got);
	buf_cache_drain();
	return unused;
}

/* Returns everything that was written. */
static const char *finish(void)
{
	struct error error;
	pthread_t reader;

	assert_int_equal(pthread_create(&reader, NULL, receive, NULL), 0);
	log_stop();
	assert_true(log_configure(&(struct log_options){.quiet = true}, &error));
	pthread_join(reader, NULL);
	close(ends[0]);
	return buf_string(&received);
}

__attribute__((format(printf, 2, 3))) static void log_about(const char *subject, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_vwrite(LEVEL_WARNING, subject, format, args);
	va_end(args);
}

static void test_text_format(void **state)
{
	regex_t line;

	(void)state;
	start((struct log_options){.verbose = 1});
	log_about("C-0x1: d\n/u", "caf\xC3\xA9 \x1B[2J\r\t\xFF\xC2\x9B");
	log_write(LEVEL_NOISE, "hidden");
	log_debug("shown");
	const char *text = finish();
	assert_int_equal(regcomp(&line, "^[0-9-]{10} [0-9:]{8}\\.[0-9]{3} [^ ]+ \\[[0-9]+\\] WARNING C-", REG_EXTENDED),
	                 0);
	assert_int_equal(regexec(&line, text, 0, NULL, 0), 0);
	regfree(&line);
	assert_non_null(strstr(text, "C-0x1: d\\n/u caf\xC3\xA9 \\x1b[2J\\r\\t\\xff\\xc2\\x9b\n"));
	assert_non_null(strstr(text, "] DEBUG shown\n"));
	assert_null(strstr(text, "hidden"));
}

static void test_json_format(void **state)
{
	const char *time, *level, *connection, *message;
	int pid;

	(void)state;
	start((struct log_options){.json = true});
	log_about("C-0x1", "\"a\"\n\xFF");
	const char *text = finish();
	assert_ptr_equal(strchr(text, '\n'), text + strlen(text) - 1);
	json_t *line = json_loads(text, 0, NULL);
	assert_int_equal(json_unpack(line, "{ss si ss ss ss!}", "time", &time, "pid", &pid, "level", &level,
	                             "connection", &connection, "message", &message),
	                 0);
	assert_int_equal(strlen(time), strlen("2000-01-01T00:00:00.000Z"));
	assert_int_equal(pid, getpid());
	assert_string_equal(level, "WARNING");
	assert_string_equal(connection, "C-0x1");
	assert_string_equal(message, "\"a\"\n\xEF\xBF\xBD");
	json_decref(line);
}

static void test_long_message_is_clipped_between_characters(void **state)
{
	(void)state;
	start((struct log_options){0});
	log_info("%08191d\xE2\x82\xAC and more", 7);
	assert_non_null(strstr(finish(), "007...\n"));
}

static void test_blocked_reader_loses_counted_lines(void **state)
{
	uint64_t before = log_dropped();
	uint64_t written = 0;

	(void)state;
	start((struct log_options){0});
	for (int i = 0; i < FLOOD_LINES; i++)
		log_info("line %0100d", i);
	const char *text = finish();
	for (const char *at = text; (at = strchr(at, '\n')); at++)
		written += at[-1] <= '9'; /* only these lines end with a digit */
	assert_true(log_dropped() > before);
	assert_int_equal(written + log_dropped() - before, FLOOD_LINES);
	assert_non_null(strstr(text, " log lines were dropped"));
}

static void test_failed_reopen_keeps_the_log(void **state)
{
	struct error error;

	(void)state;
	start((struct log_options){0});
	assert_false(log_configure(&(struct log_options){.file = "/dev/null/x", .verbose = 1}, &error));
	assert_string_equal(error.text, "could not open logfile \"/dev/null/x\": Not a directory");
	assert_false(log_enabled(LEVEL_DEBUG));
	log_info("still here");
	assert_non_null(strstr(finish(), "LOG still here\n"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_text_format),
		cmocka_unit_test(test_json_format),
		cmocka_unit_test(test_long_message_is_clipped_between_characters),
		cmocka_unit_test(test_blocked_reader_loses_counted_lines),
		cmocka_unit_test(test_failed_reopen_keeps_the_log),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
