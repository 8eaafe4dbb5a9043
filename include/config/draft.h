/* draft.h: a snapshot while it is being built, and the readers that fill it. Private to src/config.
 * A function that returns false has set draft->error, and the draft is then thrown away. */
#pragma once

#include "config/arena.h"
#include "config/config.h"
#include "config/network.h"

#define POSTGRES_SOCKET_DIR "/var/run/postgresql"

enum { POSTGRES_PORT = 5432, PASSWD_ROOM = 4096 /* for the texts of a struct passwd */ };

/* A snapshot's memory is in three parts, so that the snapshot made by a SET can share two of them. */
struct config_store {
	struct arena *own;     /* the snapshot itself and its settings */
	struct arena *entries; /* databases, users, peers, rules and the URL's account */
	struct arena *access;  /* secrets, HBA rules and ident maps */
	struct config_source source;
	const char *shown[SETTING_COUNT];
	const char *url_password; /* NULL without a URL */
	struct network *proxy_networks;
	size_t proxy_network_count;
	uint64_t *excluded;
	size_t excluded_count;
};

struct draft {
	struct config *config;
	struct config_store *store;
	const struct config *running; /* during a reload, else NULL */
	struct conninfo *conninfo;    /* NULL without a URL */
	struct error *error;
	bool given[SETTING_COUNT]; /* by the file or the environment */
	size_t files_read, bytes_read;
};

/* draft.c */
bool draft_begin(struct draft *draft, const struct config_source *source, struct error *error);
bool draft_out_of_memory(struct draft *draft);
/* Puts "context: " before the error. Returns false. */
bool draft_fail_in(struct draft *draft, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* NULL unsets a setting that has no default. */
bool draft_assign(struct draft *draft, const struct setting *setting, const char *text);
/* NULL, with the nearest name in the error, if there is no such setting. */
const struct setting *draft_find_setting(struct draft *draft, const char *name);
/* For a value that someone wrote. */
bool draft_set(struct draft *draft, const char *name, const char *text);

/* comment.c */
/* False if the value, as someone wrote it, ends in what was meant as a comment. */
bool check_no_comment(const struct setting *setting, const char *text, struct error *error);
/* Whether the name may stand in a list of names without quotes. */
bool name_is_bare(const char *name);

/* ini.c */
bool ini_read(struct draft *draft, const char *path);

/* entries.c. `pairs` is a list of key=value, and is overwritten. A later entry replaces one of the same name. */
bool entry_add_database(struct draft *draft, const char *name, char *pairs);
bool entry_add_user(struct draft *draft, const char *name, char *pairs);
bool entry_add_peer(struct draft *draft, const char *name, char *pairs);
bool entry_check_host(struct draft *draft, const char *host);
/* Gives databases without a host their socket directory, once the settings are final. */
bool entry_finish_databases(struct draft *draft);

/* rules.c. A later rule replaces one of the same name. */
bool rule_add(struct draft *draft, const char *name, char *definition);

/* url.c */
bool url_read(struct draft *draft, const char *url);
/* Once the environment's settings have been read, since they go before the URL's. */
bool url_settle_tls(struct draft *draft);
/* Settles how the URL's account logs in, once the settings are final. */
bool url_finish(struct draft *draft);

/* environment.c */
/* NULL if it is unset or empty. */
const char *environment_variable(const struct draft *draft, const char *name);
/* The value of NAME, or the content of the file named by NAME_FILE, or NULL. */
bool environment_get(struct draft *draft, const char *name, const char **value);
bool environment_read_settings(struct draft *draft);

/* auth_file.c */
bool auth_file_read(struct draft *draft, const char *path);
bool auth_file_add(struct draft *draft, const char *user, const char *secret);

/* hba_file.c */
bool hba_read(struct draft *draft, const char *hba_path, const char *ident_path);
