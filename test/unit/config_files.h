/* Loads configurations from files that exist only in memory. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/list.h"
#include "config/config.h"
#include "config/network.h"

#include <netinet/in.h>

#define STRINGS(...) ((char *const[]){__VA_ARGS__, NULL})

static char *const *memory_files; /* name, content, name, content, ... */
static struct error load_error;

static inline const void *read_memory_file(const char *path, size_t *size)
{
	for (char *const *file = memory_files; file && *file; file += 2) {
		if (strcmp(*file, path) == 0) {
			*size = strlen(file[1]);
			return file[1];
		}
	}
	return NULL;
}

static inline const struct config *try_source(struct config_source source, char *const *files,
                                              const struct config *running)
{
	memory_files = files;
	source.read_file = read_memory_file;
	load_error.text[0] = '\0';
	const struct config *config = config_load(&source, running, &load_error);
	memory_files = NULL;
	return config;
}

/* The first file is the main one. */
static inline const struct config *try_files(char *const *files, const struct config *running)
{
	return try_source((struct config_source){.path = files[0]}, files, running);
}

static inline const struct config *loaded(const struct config *config)
{
	if (!config) {
		fail_msg("%s", load_error.text);
		__builtin_trap();
	}
	return config;
}

static inline const struct config *load_ini(const char *text)
{
	return loaded(try_files(STRINGS("a.ini", (char *)text), NULL));
}

static inline void assert_refused(const struct config *config, const char *expected)
{
	if (config || !strstr(load_error.text, expected))
		fail_msg("expected \"%s\", got \"%s\"", expected, load_error.text);
}

static inline const char *shown(const struct config *config, const char *name)
{
	return config_show(config, setting_find(name));
}

/* "unix" or an IP address. Valid until the next call. */
static inline const struct sockaddr *address_of(const char *text)
{
	static union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address;
	struct network network = {.family = AF_UNIX};

	assert_true(strcmp(text, "unix") == 0 || network_parse(&network, text));
	address.any.sa_family = (sa_family_t)network.family;
	if (network.family == AF_INET)
		memcpy(&address.v4.sin_addr, network.address, sizeof(address.v4.sin_addr));
	else
		memcpy(&address.v6.sin6_addr, network.address, sizeof(address.v6.sin6_addr));
	return &address.any;
}
