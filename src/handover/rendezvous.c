#include "handover/rendezvous.h"

#include "handover/handover.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { SOCKET_TYPE = SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, BACKLOG = 8 };

static socklen_t address_for(const struct settings *settings, struct sockaddr_un *address)
{
	uint64_t hash = XXH3_64bits(settings->listen_addr, strlen(settings->listen_addr));

	hash = XXH3_64bits_withSeed(settings->unix_socket_dir, strlen(settings->unix_socket_dir), hash);
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};

	int len = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "pgtally/%d/%016" PRIx64,
	                   settings->listen_port, hash);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)len);
}

int rendezvous_listen(const struct settings *settings, struct error *error)
{
	struct sockaddr_un address;
	socklen_t size = address_for(settings, &address);
	int fd = socket(AF_UNIX, SOCKET_TYPE, 0);

	if (fd >= 0 && bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, BACKLOG) == 0)
		return fd;
	error_set(error, "could not listen on @%s: %s", address.sun_path + 1, strerror(errno));
	if (fd >= 0)
		close(fd);
	return -1;
}

void rendezvous_adopt(int fd)
{
	listen(fd, BACKLOG);
}

static struct ucred peer_of(int fd)
{
	struct ucred peer = {.uid = (uid_t)-1, .gid = (gid_t)-1};

	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
	return peer;
}

bool rendezvous_trusts(int fd)
{
	uid_t uid = peer_of(fd).uid;

	return uid == 0 || uid == geteuid();
}

static bool may_read(struct ucred account, const char *path)
{
	struct stat file;

	if (!path || stat(path, &file) != 0)
		return false;
	return file.st_mode & (file.st_uid == account.uid ? S_IRUSR : file.st_gid == account.gid ? S_IRGRP : S_IROTH);
}

/* Whoever hands over can bring in clients that have given no password. So root trusts another account only if that can
 * read the passwords anyway. */
static bool root_trusts(int fd, const struct settings *settings)
{
	struct ucred peer = peer_of(fd);

	return geteuid() == 0 && may_read(peer, settings->conffile) &&
	       (!settings->auth_file || !*settings->auth_file || may_read(peer, settings->auth_file));
}

int handover_connect(const struct config *config, struct error *error)
{
	struct sockaddr_un address;
	socklen_t size = address_for(&config->settings, &address);
	int fd = socket(AF_UNIX, SOCKET_TYPE, 0);

	*error->text = '\0';
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, size) != 0) {
		if (errno != ECONNREFUSED)
			error_set(error, "could not reach the running pooler: %s", strerror(errno));
	} else if (rendezvous_trusts(fd) || root_trusts(fd, &config->settings)) {
		return fd;
	} else {
		error_set(error, "the running pooler belongs to another account (uid %u); run this as that account",
		          (unsigned)peer_of(fd).uid);
	}
	if (fd >= 0)
		close(fd);
	return -1;
}
