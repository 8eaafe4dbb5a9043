#include "base/log_output.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

static const struct {
	const char *name;
	int priority;
} levels[] = {
	[LEVEL_FATAL] = {"FATAL", LOG_CRIT},        [LEVEL_ERROR] = {"ERROR", LOG_ERR},
	[LEVEL_WARNING] = {"WARNING", LOG_WARNING}, [LEVEL_LOG] = {"LOG", LOG_INFO},
	[LEVEL_DEBUG] = {"DEBUG", LOG_DEBUG},       [LEVEL_NOISE] = {"NOISE", LOG_DEBUG},
};

struct stream {
	int fd;       /* -1 for none */
	int failure;  /* the errno of the last write, or 0 */
	bool midline; /* a failed write left part of a line */
};

struct log_output {
	struct stream console, file;
	bool json, journal;
	char *syslog_ident;
	int syslog_facility;
	bool syslog_open;
};

/* Lines that go out in one write. */
struct lines {
	struct buf text;
	time_t second;             /* that of the last line in text format, for which these two hold: */
	char date[32], origin[48]; /* what stands before and after its milliseconds */
};

static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char own[64];

	if (!stream || fstat(STDERR_FILENO, &status) != 0)
		return false;
	snprintf(own, sizeof(own), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return strcmp(stream, own) == 0;
}

struct log_output *log_output_open(const struct log_options *options, struct error *error)
{
	struct log_output *output = calloc(1, sizeof(*output));
	bool wants_file = options->file && *options->file;

	if (!output) {
		error_set(error, "out of memory");
		return NULL;
	}
	output->json = options->json;
	output->journal = !options->quiet && !options->json && stderr_is_journal();
	output->console.fd = options->quiet || output->journal ? -1 : STDERR_FILENO;
	output->syslog_ident = options->syslog_ident ? strdup(options->syslog_ident) : NULL;
	output->syslog_facility = options->syslog_facility;
	/* O_NONBLOCK: opening a FIFO that has no reader fails instead of hanging. */
	output->file.fd = wants_file ? open(options->file,
	                                    O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666)
	                             : -1;
	if (wants_file && output->file.fd < 0)
		error_set(error, "could not open logfile \"%s\": %s", options->file, strerror(errno));
	else if (options->syslog_ident && !output->syslog_ident)
		error_set(error, "out of memory");
	else
		return output;
	log_output_close(output);
	return NULL;
}

void log_output_close(struct log_output *output)
{
	if (!output)
		return;
	if (output->file.fd >= 0)
		close(output->file.fd);
	if (output->syslog_open)
		closelog();
	free(output->syslog_ident);
	free(output);
}

/* How many of the first bytes are whole characters of UTF-8 other than control characters. */
static size_t printable_length(const uint8_t *bytes, size_t size)
{
	size_t at = 0;

	for (size_t length; at < size && bytes[at] >= ' ' && bytes[at] != 0x7F; at += length) {
		length = bytes[at] < 0x80 ? 1 : text_char_length(bytes + at, size - at);
		if (!length || (bytes[at] == 0xC2 && bytes[at + 1] < 0xA0))
			break;
	}
	return at;
}

/* Nothing that a client sends can end a line or steer a terminal. */
static void add_escaped(struct buf *out, const char *text, size_t size)
{
	const uint8_t *bytes = (const uint8_t *)text;

	for (size_t at = 0, length; at < size; at += length) {
		uint8_t c = bytes[at];

		length = printable_length(bytes + at, size - at);
		if (length) {
			buf_add(out, bytes + at, length);
			continue;
		}
		length = 1;
		if (c == '\n' || c == '\r' || c == '\t')
			buf_add_text(out, c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t");
		else
			buf_printf(out, "\\x%02x", c);
	}
}

static void add_message(struct buf *out, const struct log_record *record, const char *text)
{
	add_escaped(out, text, record->subject_length);
	if (record->subject_length)
		buf_add_text(out, " ");
	add_escaped(out, text + record->subject_length, record->message_length);
}

static void add_text_line(struct lines *lines, const struct log_record *record, const char *text)
{
	time_t second = (time_t)(record->time / USEC_PER_SEC);
	struct tm tm;

	if (second != lines->second || !*lines->date) {
		lines->second = second;
		strftime(lines->date, sizeof(lines->date), "%F %T", localtime_r(&second, &tm));
		snprintf(lines->origin, sizeof(lines->origin), "%s [%d]", tm.tm_zone, (int)getpid());
	}
	buf_printf(&lines->text, "%s.%03d %s %s ", lines->date, (int)(record->time % USEC_PER_SEC / USEC_PER_MSEC),
	           lines->origin, levels[record->level].name);
	add_message(&lines->text, record, text);
	buf_add_text(&lines->text, "\n");
}

static json_t *json_text(const char *text, size_t size)
{
	struct buf repaired = {0};

	text_add_utf8(&repaired, text, size);
	json_t *string = json_string(buf_string(&repaired));
	buf_free(&repaired);
	return string;
}

static int add_json_bytes(const char *bytes, size_t size, void *out)
{
	buf_add(out, bytes, size);
	return 0;
}

static void add_json_line(struct buf *out, const struct log_record *record, const char *text)
{
	time_t seconds = (time_t)(record->time / USEC_PER_SEC);
	char date[32];
	struct tm tm;

	strftime(date, sizeof(date), "%FT%T", gmtime_r(&seconds, &tm));
	json_t *line = json_pack("{so si ss so* so}", "time",
	                         json_sprintf("%s.%03dZ", date, (int)(record->time % USEC_PER_SEC / USEC_PER_MSEC)),
	                         "pid", (int)getpid(), "level", levels[record->level].name, "connection",
	                         record->subject_length ? json_text(text, record->subject_length) : NULL, "message",
	                         json_text(text + record->subject_length, record->message_length));
	if (!line || json_dump_callback(line, add_json_bytes, out, JSON_COMPACT) != 0)
		out->failed = true;
	json_decref(line);
	buf_add_text(out, "\n");
}

static void send_to_system(struct log_output *output, const struct log_record *record, const char *text)
{
	int priority = levels[record->level].priority;
	struct buf message = {0};

	add_message(&message, record, text);
	const char *string = buf_string(&message);
	if (string && output->journal)
		sd_journal_print(priority, "%s", string);
	if (string && output->syslog_ident) {
		if (!output->syslog_open)
			openlog(output->syslog_ident, LOG_PID, output->syslog_facility);
		output->syslog_open = true;
		syslog(priority, "%s", string);
	}
	buf_free(&message);
}

/* Returns how much was written. */
static size_t write_all(struct stream *stream, const char *bytes, size_t size)
{
	size_t done = 0;

	stream->failure = 0;
	while (done < size && !stream->failure) {
		ssize_t wrote = write(stream->fd, bytes + done, size - done);

		if (wrote > 0)
			done += (size_t)wrote;
		else if (wrote < 0 && errno == EAGAIN)
			poll(&(struct pollfd){.fd = stream->fd, .events = POLLOUT}, 1, -1);
		else if (wrote == 0 || errno != EINTR)
			stream->failure = wrote ? errno : EIO;
	}
	if (done)
		stream->midline = bytes[done - 1] != '\n';
	return done;
}

/* Returns how many of the lines in these bytes were lost. */
static uint64_t write_lines(struct stream *stream, const char *bytes, size_t size)
{
	uint64_t lost = 0;

	if (stream->fd < 0 || !size)
		return 0;
	for (size_t at = stream->midline && !write_all(stream, "\n", 1) ? 0 : write_all(stream, bytes, size); at < size;
	     at++)
		lost += bytes[at] == '\n';
	return lost;
}

/* Writes the first `size` bytes of the text, which are whole lines. Returns how many a destination lost. */
static uint64_t flush(struct log_output *output, struct buf *text, size_t size)
{
	uint64_t on_file = write_lines(&output->file, (const char *)buf_bytes(text), size);
	uint64_t on_console = write_lines(&output->console, (const char *)buf_bytes(text), size);

	buf_consume(text, size);
	return MAX(on_file, on_console);
}

/* A write holds one line, or several that come to at most PIPE_BUF. That keeps lines whole where several processes
 * share a pipe or a file. Returns how many lines were lost. */
static uint64_t add_record(struct log_output *output, struct lines *lines, const struct log_record *record,
                           const char *text)
{
	size_t earlier = buf_len(&lines->text);

	if (output->journal || output->syslog_ident)
		send_to_system(output, record, text);
	if (output->json)
		add_json_line(&lines->text, record, text);
	else
		add_text_line(lines, record, text);
	if (!lines->text.failed)
		return buf_len(&lines->text) > PIPE_BUF ? flush(output, &lines->text, earlier) : 0;

	uint64_t lost = flush(output, &lines->text, earlier) + 1;
	buf_clear(&lines->text);
	return lost;
}

static void report_file_failure(struct log_output *output, struct lines *lines)
{
	struct log_record record = {.time = clock_read(CLOCK_REALTIME), .level = LEVEL_WARNING};
	char text[256];

	snprintf(text, sizeof(text), "could not write to logfile: %s", strerror(output->file.failure));
	record.message_length = (uint16_t)strlen(text);
	add_record(output, lines, &record, text);
	flush(output, &lines->text, buf_len(&lines->text));
}

uint64_t log_output_write(struct log_output *output, const char *records, size_t size)
{
	struct log_output plain = {.console.fd = STDERR_FILENO, .file.fd = -1};
	struct lines lines = {0};
	struct log_record record;
	uint64_t lost = 0;

	if (!output)
		output = &plain;

	bool file_worked = !output->file.failure;
	for (size_t at = 0; at < size; at += sizeof(record) + record.subject_length + record.message_length) {
		memcpy(&record, records + at, sizeof(record));
		lost += add_record(output, &lines, &record, records + at + sizeof(record));
	}
	lost += flush(output, &lines.text, buf_len(&lines.text));
	if (file_worked && output->file.failure)
		report_file_failure(output, &lines);
	buf_free(&lines.text);
	return lost;
}
