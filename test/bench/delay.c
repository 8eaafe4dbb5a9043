/* delay.c: a loopback TCP relay that makes a server seem far away. Usage: delay PORT TARGET_PORT MICROSECONDS
 * What goes to the target is held for the whole delay and replies pass at once, so a round trip needs one timer.
 * Writes block, which suits small messages only. Each byte on stdin is answered on stdout with three totals: round
 * trips, pieces held, and nanoseconds for which they were held. The end of stdin ends the program. */
#include <arpa/inet.h>
#include <err.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

enum { DESCRIPTORS_MAX = 4096, EVENTS_MAX = 64, NANOSECONDS = 1000000000 };

/* Bytes on their way to the target. A piece with none stands for the end of its connection. */
struct piece {
	STAILQ_ENTRY(piece) link;
	int64_t arrived;
	int to;
	size_t size;
	char bytes[];
};

static STAILQ_HEAD(, piece) held = STAILQ_HEAD_INITIALIZER(held);
static struct end {
	int other;
	bool is_target;
	bool answered; /* a reply has passed since the last request, so the next request starts a round trip */
} ends[DESCRIPTORS_MAX];
static int poller;
static int64_t round_trips, pieces, time_held;

static int must(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * NANOSECONDS + time.tv_nsec;
}

static struct sockaddr_in loopback(const char *port)
{
	return (struct sockaddr_in){.sin_family = AF_INET,
	                            .sin_port = htons((uint16_t)strtol(port, NULL, 10)),
	                            .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void watch(int fd)
{
	must(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN, .data.fd = fd}),
	     "epoll_ctl");
}

static void add_end(int fd, struct end end)
{
	if (fd >= DESCRIPTORS_MAX)
		errx(1, "too many connections");
	ends[fd] = end;
	must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "setsockopt");
	watch(fd);
}

static void accept_one(int listener, const struct sockaddr_in *address)
{
	int source = must(accept(listener, NULL, NULL), "accept");
	int target = must(socket(AF_INET, SOCK_STREAM, 0), "socket");

	must(connect(target, (const struct sockaddr *)address, sizeof *address), "connect");
	add_end(source, (struct end){.other = target, .answered = true});
	add_end(target, (struct end){.other = source, .is_target = true});
}

static void hold(int to, const char *bytes, size_t size)
{
	struct piece *piece = malloc(sizeof *piece + size);

	if (!piece)
		err(1, "malloc");
	*piece = (struct piece){.arrived = now(), .to = to, .size = size};
	memcpy(piece->bytes, bytes, size);
	STAILQ_INSERT_TAIL(&held, piece, link);
}

/* A failed write needs no handling: the reader of that socket then finds its end. */
static void relay(int fd)
{
	static char bytes[65536];
	struct end *end = &ends[fd];
	ssize_t got = recv(fd, bytes, sizeof bytes, 0);
	size_t size = got > 0 ? (size_t)got : 0;

	if (!size)
		must(epoll_ctl(poller, EPOLL_CTL_DEL, fd, NULL), "epoll_ctl");
	if (!end->is_target) {
		round_trips += size && end->answered;
		end->answered = false;
		hold(end->other, bytes, size);
	} else if (size) {
		ends[end->other].answered = true;
		send(end->other, bytes, size, MSG_NOSIGNAL);
	} else {
		shutdown(end->other, SHUT_RDWR);
	}
}

/* Returns the nanoseconds until the next piece is due, or -1 if none is held. */
static int64_t release_due(int64_t delay)
{
	for (struct piece *piece; (piece = STAILQ_FIRST(&held));) {
		int64_t age = now() - piece->arrived;

		if (age < delay)
			return delay - age;
		STAILQ_REMOVE_HEAD(&held, link);
		pieces++;
		time_held += age;
		if (piece->size) {
			send(piece->to, piece->bytes, piece->size, MSG_NOSIGNAL);
		} else {
			close(ends[piece->to].other);
			close(piece->to);
		}
		free(piece);
	}
	return -1;
}

static void report(void)
{
	char request;

	if (read(STDIN_FILENO, &request, 1) != 1)
		exit(0);
	printf("%" PRId64 " %" PRId64 " %" PRId64 "\n", round_trips, pieces, time_held);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: delay PORT TARGET_PORT MICROSECONDS");

	struct sockaddr_in own = loopback(argv[1]), target = loopback(argv[2]);
	int64_t delay = strtol(argv[3], NULL, 10) * 1000;
	int listener = must(socket(AF_INET, SOCK_STREAM, 0), "socket");

	must(prctl(PR_SET_TIMERSLACK, 1UL), "prctl"); /* by default a timer may be 50 microseconds late */
	must(bind(listener, (const struct sockaddr *)&own, sizeof own), "bind");
	must(listen(listener, SOMAXCONN), "listen");
	poller = must(epoll_create1(0), "epoll_create1");
	watch(listener);
	watch(STDIN_FILENO);
	for (;;) {
		struct epoll_event events[EVENTS_MAX];
		int64_t wait = release_due(delay);
		struct timespec timeout = {wait / NANOSECONDS, wait % NANOSECONDS};
		int count = epoll_pwait2(poller, events, EVENTS_MAX, wait < 0 ? NULL : &timeout, NULL);

		for (int i = 0; i < count; i++) {
			if (events[i].data.fd == listener)
				accept_one(listener, &target);
			else if (events[i].data.fd == STDIN_FILENO)
				report();
			else
				relay(events[i].data.fd);
		}
	}
}
