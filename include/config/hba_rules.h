/* hba_rules.h: HBA rules and ident maps as hba_file.c builds them and hba.c matches them. Private to src/config. */
#pragma once

#include "config/hba.h"
#include "config/hba_regex.h"
#include "config/network.h"

enum hba_transport { HBA_LOCAL = 1, HBA_PLAIN = 2, HBA_TLS = 4 };

enum hba_name_kind {
	HBA_NAME_EXACT,
	HBA_NAME_REGEX,
	HBA_NAME_ALL,
	HBA_NAME_SAME_AS_USER,
	HBA_NAME_REPLICATION,
	HBA_NAME_MEMBERSHIP, /* +group, samerole and samegroup, which only the server could judge */
};

/* One item of a column of databases, users or system users. */
struct hba_name {
	struct hba_name *next;
	enum hba_name_kind kind;
	const char *text;
	const struct hba_regex *regex;
};

enum hba_address {
	HBA_ADDRESS_ALL,
	HBA_ADDRESS_NETWORK,
	HBA_ADDRESS_SAME_HOST,
	HBA_ADDRESS_SAME_NET,
	HBA_ADDRESS_NAME
};

struct hba_entry {
	struct hba_entry *next;
	struct hba_rule rule;
	unsigned transports;
	struct hba_name *databases, *users;
	enum hba_address address;
	struct network network;
	const char *host_name;   /* a suffix if it starts with a dot */
	const char *unsupported; /* why its method cannot be carried out, or NULL */
};

struct hba_mapping {
	struct hba_mapping *next;
	const char *map;
	struct hba_name identity, user;
	const char *placeholder; /* the \1 in user.text that stands for a part of the identity, or NULL */
};

/* Both lists are in the order of the files. */
struct hba {
	struct hba_entry *entries;
	struct hba_mapping *mappings;
};
