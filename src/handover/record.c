#include "handover/record.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* A longer body goes in a file in memory, whose descriptor comes after the record's own. */
enum { INLINE_MAX = 32 * 1024, PATIENCE_MSEC = 60 * 1000 };

struct header {
	uint8_t type, in_file;
};

union rights {
	struct cmsghdr aligned;
	char bytes[CMSG_SPACE((RECORD_FDS_MAX + 1) * sizeof(int))];
};

struct record *record_new(enum record_type type)
{
	struct record *record = malloc(sizeof *record);

	if (record) {
		*record = (struct record){.type = (uint8_t)type, .fds = {-1, -1}};
		list_init(&record->link);
	}
	return record;
}

void record_free(struct record *record)
{
	if (!record)
		return;
	for (size_t i = 0; i < RECORD_FDS_MAX; i++) {
		if (record->fds[i] >= 0)
			close(record->fds[i]);
	}
	if (record->body.data)
		explicit_bzero(record->body.data, record->body.tail);
	buf_free(&record->body);
	free(record);
}

int record_take_fd(struct record *record, size_t index)
{
	int fd = record->fds[index];

	record->fds[index] = -1;
	return fd;
}

static int file_of(const struct buf *body)
{
	int fd = memfd_create("record", MFD_CLOEXEC);

	for (size_t done = 0; fd >= 0 && done < buf_len(body);) {
		ssize_t written = write(fd, buf_bytes(body) + done, buf_len(body) - done);

		if (written <= 0) {
			close(fd);
			return -1;
		}
		done += (size_t)written;
	}
	return fd;
}

int record_send(int fd, const struct record *record)
{
	struct header header = {record->type, buf_len(&record->body) > INLINE_MAX};
	struct iovec parts[] = {{&header, sizeof header},
	                        {buf_bytes(&record->body), header.in_file ? 0 : buf_len(&record->body)}};
	union rights rights = {.bytes = {0}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = lengthof(parts)};
	int fds[RECORD_FDS_MAX + 1], file = header.in_file ? file_of(&record->body) : -1;
	size_t count = 0;

	for (; count < RECORD_FDS_MAX && record->fds[count] >= 0; count++)
		fds[count] = record->fds[count];
	if (header.in_file)
		fds[count++] = file;
	if (count) {
		rights.aligned = (struct cmsghdr){
			.cmsg_len = CMSG_LEN(count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
		memcpy(rights.bytes + CMSG_LEN(0), fds, count * sizeof(int));
		message.msg_control = rights.bytes;
		message.msg_controllen = CMSG_SPACE(count * sizeof(int));
	}

	int result = header.in_file && file < 0 ? ENOMEM : sendmsg(fd, &message, MSG_NOSIGNAL) < 0 ? errno : 0;
	if (file >= 0)
		close(file);
	return result == ECONNRESET ? EPIPE : result;
}

static void read_file(int fd, struct buf *body)
{
	struct stat status;
	size_t size = fstat(fd, &status) == 0 && status.st_size > 0 ? (size_t)status.st_size : 0;
	uint8_t *room = size ? buf_reserve(body, size) : NULL;

	if (room && pread(fd, room, size, 0) == (ssize_t)size)
		body->tail += (uint32_t)size;
	else
		body->failed = true;
}

static void take_descriptors(struct record *record, const struct msghdr *message, bool in_file)
{
	const struct cmsghdr *rights = CMSG_FIRSTHDR(message);
	size_t count = rights && rights->cmsg_type == SCM_RIGHTS ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;

	for (size_t i = 0; i < count; i++) {
		int fd;

		memcpy(&fd, CMSG_DATA(rights) + i * sizeof fd, sizeof fd);
		if (in_file && i == count - 1)
			read_file(fd, &record->body);
		else if (i < RECORD_FDS_MAX)
			record->fds[i] = fd;
		if (i >= RECORD_FDS_MAX || record->fds[i] != fd)
			close(fd);
	}
}

/* A record whose descriptors or body were lost comes with an empty body, which no reader accepts. */
int record_receive(int fd, struct record **out)
{
	struct record *record = record_new(0);
	struct header header;
	uint8_t body[INLINE_MAX];
	struct iovec parts[] = {{&header, sizeof header}, {body, sizeof body}};
	union rights rights;
	struct msghdr message = {.msg_iov = parts,
	                         .msg_iovlen = lengthof(parts),
	                         .msg_control = &rights,
	                         .msg_controllen = sizeof rights};
	ssize_t len;

	if (!record)
		return ENOMEM;
	/* A reset is reported ahead of the records that are still to be read. */
	do
		len = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
	while (len < 0 && (errno == ECONNRESET || errno == EINTR));

	int failure = len < 0 ? errno : (size_t)len < sizeof header ? EPIPE : 0;
	if (len > 0)
		take_descriptors(record, &message, !failure && header.in_file);
	if (failure) {
		record_free(record);
		return failure;
	}
	record->type = header.type;
	buf_add(&record->body, body, (size_t)len - sizeof header);
	explicit_bzero(body, (size_t)len - sizeof header);
	if (record->body.failed || message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))
		buf_clear(&record->body);
	*out = record;
	return 0;
}

static bool becomes_ready(int fd, short events)
{
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = fd, .events = events}, 1, PATIENCE_MSEC)) > 0;
}

bool record_send_now(int fd, struct record *record, struct error *error)
{
	int failure = !record || record->body.failed ? ENOMEM
	              : becomes_ready(fd, POLLOUT)   ? record_send(fd, record)
	                                             : ETIMEDOUT;

	record_free(record);
	/* A peer that has gone may have said why. */
	return !failure || failure == EPIPE ||
	       error_set(error, "could not write to the running pooler: %s", strerror(failure));
}

struct record *record_await(int fd, struct error *error)
{
	struct record *record = NULL;
	int failure = becomes_ready(fd, POLLIN) ? record_receive(fd, &record) : ETIMEDOUT;

	if (!record) {
		error_set(error, "the running pooler did not answer: %s",
		          failure == EPIPE ? "it closed the connection" : strerror(failure));
	} else if (record->type == RECORD_REFUSED) {
		struct reader body = record_body(record);

		error_set(error, "the running pooler goes on serving: %s", read_string(&body));
		record_free(record);
		record = NULL;
	}
	return record;
}
