#include "config_files.h"

#include "config/hba.h"

static bool check_ldap(const char *options, struct error *error)
{
	return strstr(options, "ldapserver") || error_set(error, "ldapserver is missing");
}

static const struct config *try_hba(const char *rules, const char *maps)
{
	return try_source((struct config_source){.path = "a.ini", .check_ldap = check_ldap},
	                  STRINGS("a.ini", "[pgbouncer]\nauth_type=hba\nauth_hba_file=etc/hba\nauth_ident_file=ident",
	                          "etc/hba", (char *)rules, "ident", (char *)maps, "etc/staff",
	                          "ann, bob # cy\n@more\n", "etc/more", "\"d e\"", "etc/loop", "@loop"),
	                  NULL);
}

static void test_first_matching_line_decides(void **state)
{
	static const struct {
		const char *address, *database, *user;
		bool tls, replication;
		unsigned line;
	} cases[] = {
		{"unix", "pgbouncer", "pgbouncer", false, false, 1},
		{"unix", "a", "x", false, false, 0},
		{"10.1.2.3", "b", "bob", true, false, 3},
		{"10.1.2.3", "b", "d e", true, false, 3},
		{"::ffff:10.1.2.3", "a", "ann", true, false, 3},
		{"10.1.2.3", "b", "cy", true, false, 0},
		{"10.1.2.3", "b", "bob", false, false, 0},
		{"10.2.2.3", "b", "bob", true, false, 0},
		{"192.168.7.1", "x", "x", false, false, 4},
		{"192.168.7.1", "x", "x", true, false, 0},
		{"192.168.7.1", "x", "y", false, false, 0},
		{"fd00::1", "x", "y", false, false, 5},
		{"fd00::1", "x", "y", false, true, 6},
		{"1.1.1.1", "replication", "y", false, false, 0},
		{"1.1.1.1", "all", "y", false, false, 7},
	};
	const struct config *config = loaded(try_hba("local pgbouncer pgbouncer peer\r\n# note\r\n"
	                                             "hostssl a, b @staff 10.1.9.9/16 SCRAM-SHA-256#note\r\n"
	                                             "hostnossl sameuser all 192.168.0.0\t255.255.0.0 password\n"
	                                             "host all all fd00::/8 md5\n"
	                                             "host replication all all trust\n"
	                                             "host \"all\" all 0.0.0.0/0 reject",
	                                             ""));

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		struct hba_login login = {address_of(cases[i].address),
		                          cases[i].tls,
		                          cases[i].replication,
		                          cases[i].database,
		                          cases[i].user,
		                          NULL};
		const struct hba_rule *rule = hba_match(config->hba, &login).rule;

		if ((rule ? rule->line : 0) != cases[i].line)
			fail_msg("case %zu matched line %u", i, rule ? rule->line : 0);
	}
	config_drop(config);
}

static const struct hba_rule *rule_for(const struct config *config, const char *database)
{
	return hba_match(config->hba, &(struct hba_login){address_of("unix"), false, false, database, "u", NULL}).rule;
}

static void test_options_and_maps(void **state)
{
	const struct config *config =
		loaded(try_hba("local a all peer map=\"m 1\"\nlocal b all peer\n"
	                       "local c all ldap ldapserver=s ldapprefix=\"cn=# \" # note",
	                       "\"m 1\" alice app\n\"m 1\" root all\n\"m 1\" bob \"all\"\nm2 eve app"));
	const struct hba_rule *mapped = rule_for(config, "a");

	(void)state;
	assert_int_equal(mapped->method, AUTH_TYPE_PEER);
	assert_true(hba_allows_identity(config->hba, mapped, "alice", "app"));
	assert_true(hba_allows_identity(config->hba, mapped, "root", "anyone"));
	assert_false(hba_allows_identity(config->hba, mapped, "alice", "alice"));
	assert_false(hba_allows_identity(config->hba, mapped, "bob", "app"));
	assert_false(hba_allows_identity(config->hba, mapped, "eve", "app"));
	assert_true(hba_allows_identity(config->hba, rule_for(config, "b"), "alice", "alice"));
	assert_false(hba_allows_identity(config->hba, rule_for(config, "b"), "alice", "app"));
	assert_string_equal(rule_for(config, "c")->options, "ldapserver=s ldapprefix=\"cn=# \"");
	config_drop(config);
}

static void test_bad_lines_are_errors(void **state)
{
	static const char *const cases[][3] = {
		{"local all all trust\nhots all all all md5", "",
	         "etc/hba:2: invalid value \"hots\" for the connection"},
		{"host all", "", "etc/hba:1: the user is missing"},
		{"host all all", "", "the address is missing"},
		{"host all all all", "", "the method is missing"},
		{"host \"a all all md5", "", "no closing quote"},
		{"host all all all gas", "", "invalid value \"gas\" for the method"},
		{"host all all all md5,trust", "", "cannot be a list"},
		{"host all all db.test/8 md5", "", "invalid address \"db.test/8\""},
		{"host all all 10.0.0.1 md5", "", "needs /bits or a mask"},
		{"host all all 10.0.0.0/-1 md5", "", "invalid address"},
		{"host all all ::1 255.0.0.0 md5", "", "invalid mask"},
		{"host all /^a{2,4}$ all reject", "", "a comma ends a regular expression"},
		{"include gone", "", "could not read file \"etc/gone\""},
		{"include hba", "", "nested more than 10 deep"},
		{"include_dir gone", "", "could not read directory \"etc/gone\""},
		{"local all all trust \\\n\nlocal all", "", "etc/hba:3: the user is missing"},
		{"host all @gone all md5", "", "could not read file \"etc/gone\""},
		{"host all @loop all md5", "", "nested more than 10 deep"},
		{"host all all all md5 clientcert=verify-full", "", "clientcert needs a hostssl rule"},
		{"hostssl all all all md5 clientcert=yes", "", "invalid value \"yes\" for clientcert"},
		{"hostssl all all all cert clientname=dn", "", "invalid value \"dn\" for clientname"},
		{"host all all all md5 map=x", "x a b", "option \"map\" is not supported with md5"},
		{"\nhost all all all ldap ldapport=1", "", "etc/hba:2: ldapserver is missing"},
		{"", "m a b\nm a", "ident:2: the database user is missing"},
		{"", "m a b c", "ident:1: unexpected text"},
		{"", "m /^(.*$ b", "ident:1: invalid regular expression"},
	};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++)
		assert_refused(try_hba(cases[i][0], cases[i][1]), cases[i][2]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_first_matching_line_decides),
		cmocka_unit_test(test_options_and_maps),
		cmocka_unit_test(test_bad_lines_are_errors),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
