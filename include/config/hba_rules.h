/* hba_rules.h: HBA rules and ident maps as hba_file.c builds them and hba.c matches them. Private to src/config. */
#pragma once

#include "config/hba.h"
#include "config/network.h"

enum hba_transport { HBA_LOCAL = 1, HBA_PLAIN = 2, HBA_TLS = 4 };

struct hba_name {
	struct hba_name *next;
	const char *name;
};

/* A database or user column. */
struct hba_names {
	bool all, sameuser, replication;
	struct hba_name *names;
};

struct hba_entry {
	struct hba_entry *next;
	struct hba_rule rule;
	unsigned transports;
	struct hba_names databases, users;
	bool any_address;
	struct network network;
};

struct hba_mapping {
	struct hba_mapping *next;
	const char *map, *identity;
	const char *user; /* NULL for all */
};

struct hba {
	struct hba_entry *entries;
	struct hba_mapping *mappings;
};
