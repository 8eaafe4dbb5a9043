#include "config_files.h"

#include "base/buf.h"

#include <stdio.h>

static void test_table_is_sorted_and_defaults_hold(void **state)
{
	const struct config *config = load_ini("[pgbouncer]");

	(void)state;
	for (size_t i = 0; i < SETTING_COUNT; i++) {
		assert_true(i == 0 || strcmp(setting_table[i - 1].name, setting_table[i].name) < 0);
		assert_ptr_equal(setting_find(setting_table[i].name), &setting_table[i]);
	}
	assert_int_equal(config->settings.listen_port, 6432);
	assert_int_equal(config->settings.unix_socket_mode, 0777);
	assert_int_equal(config->settings.server_lifetime, 3600 * USEC_PER_SEC);
	assert_int_equal(config->settings.auth_type, AUTH_TYPE_MD5);
	assert_int_equal(config->settings.max_packet_size, 2147483647);
	assert_string_equal(config->settings.auth_user, "");
	assert_null(shown(config, "auth_user"));
	assert_string_equal(shown(config, "verbose"), "0");
	assert_string_equal(shown(config, "unix_socket_mode"), "511");
	assert_string_equal(shown(config, "conffile"), "a.ini");
	config_drop(config);
}

static void test_values(void **state)
{
	static const char *const cases[][3] = {
		{"pool_mode = TRANSACTION", "pool_mode", "transaction"},
		{"Auth_Type=SCRAM-SHA-256", "auth_type", "scram-sha-256"},
		{"listen_port = 0x1920", "listen_port", "6432"},
		{"unix_socket_mode = 0660", "unix_socket_mode", "432"},
		{"log_stats = Off", "log_stats", "0"},
		{"syslog = TRUE", "syslog", "1"},
		{"syslog = 2", "syslog", "1"},
		{"query_timeout = .25", "query_timeout", "0.25"},
		{"query_timeout = 1e-9", "query_timeout", "1e-06"},
		{"server_lifetime = 31536000", "server_lifetime", "31536000"},
		{"server_reset_query =", "server_reset_query", ""},
		{"server_reset_query = \"a\"; 'b' # c\t", "server_reset_query", "\"a\"; 'b' # c"},
		{"service_name = x", "job_name", "x"},
		{"'workers' = 2\nworkers = 3", "workers", "3"},
		{"http_listen = [::1]:80", "http_listen", "[::1]:80"},
	};
	char text[256];

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		snprintf(text, sizeof(text), "[pgbouncer]\n%s", cases[i][0]);
		const struct config *config = load_ini(text);
		assert_string_equal(shown(config, cases[i][1]), cases[i][2]);
		config_drop(config);
	}
}

static void test_errors_name_file_line_and_cause(void **state)
{
	static char *const cases[][2] = {
		{"", "a.ini: there is no [pgbouncer] section"},
		{"a = 1", "a.ini:1: key \"a\" comes before any section"},
		{"\n[database]", "a.ini:2: unknown section \"database\"; did you mean \"databases\"?"},
		{"[pgbouncer", "a.ini:1: section name has no closing"},
		{"[pgbouncer] x", "a.ini:1: unexpected text"},
		{"[pgbouncer]\r\n\r\npool_mod = x",
	         "a.ini:3: unknown setting \"pool_mod\"; did you mean \"pool_mode\"?"},
		{"[pgbouncer]\npool_size = 1", "did you mean \"default_pool_size\"?"},
		{"[pgbouncer]\nmax_client_connections = 1", "did you mean \"max_"},
		{"[pgbouncer]\npool_mode = x",
	         "a.ini:2: invalid value \"x\" for pool_mode: expected session, transaction or"},
		{"[pgbouncer]\nlisten_port = 65536", "expected an integer from 1 to 65535"},
		{"[pgbouncer]\nlisten_port = 1 ; one", "a comment needs a line of its own"},
		{"[pgbouncer]\nlisten_port =", "invalid value \"\""},
		{"[pgbouncer]\nmax_client_conn = 99999999999999999999", "invalid value"},
		{"[pgbouncer]\nmax_client_conn = -5", "invalid value"},
		{"[pgbouncer]\nquery_timeout = 5s", "with no unit"},
		{"[pgbouncer]\nquery_timeout = nan", "invalid value"},
		{"[pgbouncer]\nquery_timeout = -1", "invalid value"},
		{"[pgbouncer]\nsyslog = maybe", "expected 1 or 0"},
		{"[pgbouncer]\nsyslog", "a.ini:2: expected key = value"},
		{"[pgbouncer]\nhttp_listen = 8080", "expected address:port"},
		{"[pgbouncer]\nproxy_protocol_networks = 10.0.0.0/33", "a list of networks"},
		{"[pgbouncer]\nauto_prepare_exclude = 123", "16 hex digits"},
		{"[pgbouncer]\nauth_type = hba", "a.ini: auth_type = hba needs auth_hba_file"},
		{"[pgbouncer]\nauth_type = cert", "needs client_tls_sslmode"},
		{"[pgbouncer]\nauth_dbname = pgbouncer", "reserved"},
		{"[pgbouncer]\nhttp_tls = 1", "needs client_tls_cert_file"},
		{"[pgbouncer]\nauth_file = gone", "could not read file \"gone\": No such file"},
		{"%include gone", "a.ini:1: could not read file \"gone\""},
		{"%include a.ini", "nested more than 10 deep"},
		{"%inclde a.ini", "expected %include FILE"},
		{"[databases]\nmy db = host=x", "goes in single quotes"},
		{"[databases]\n'a = host=x", "no closing quote"},
		{"[databases]\npgbouncer =", "a.ini:2: database name \"pgbouncer\" is reserved"},
		{"[databases]\na = hots=x", "unknown key \"hots\"; did you mean \"host\"?"},
		{"[databases]\na = host=", "host has no value"},
		{"[databases]\na = host='x", "the value of host has no closing quote"},
		{"[databases]\na = host=x,,y", "empty item"},
		{"[databases]\na = host=x,y,z port=1,2", "2 ports do not match 3 hosts"},
		{"[databases]\na = port=x", "invalid value \"x\" for port"},
		{"[databases]\na = postgres://u:p@h/d?x=y", "not a URL"},
		{"[databases]\na = max_user_connections=1", "unknown key"},
		{"[users]\na = host=x", "unknown key \"host\""},
		{"[peers]\n0 = host=x", "a peer id"},
		{"[peers]\n1 = port=1", "exactly one host"},
	};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++)
		assert_refused(try_files(STRINGS("a.ini", cases[i][0]), NULL), cases[i][1]);
	assert_refused(try_files(STRINGS("a.ini", "[databases]\na = password=open sesame"), NULL), "single quotes");
	assert_null(strstr(load_error.text, "sesame"));
}

static void test_file_as_saved_on_other_systems(void **state)
{
	static const char *const texts[] = {
		"\xEF\xBB\xBF[PgBouncer]\r\n; note\r\n  Listen_Port\t=\t7 \r\n[DATABASES] # x\r\nDb = HOST = h\r\n",
		"[pgbouncer]\rlisten_port=7\r\r[ databases ]\r\"Db\"=host=h",
	};

	(void)state;
	for (size_t i = 0; i < lengthof(texts); i++) {
		const struct config *config = load_ini(texts[i]);

		assert_int_equal(config->settings.listen_port, 7);
		assert_string_equal(config_find_database(config, "Db")->host, "h");
		assert_null(config_find_database(config, "db"));
		config_drop(config);
	}
}

static void test_trailing_comments_are_refused(void **state)
{
	static const char *const refused[] = {
		"admin_users = alice ; was bob",
		"admin_users = alice;bob",
		"admin_users = alice# was bob",
		"admin_users = alice, #bob",
		"stats_users = alice -- bob",
		"admin_users = \"a b\" // bob",
		"admin_users = ; bob",
		"listen_addr = ::1 # not *",
		"auth_user = lookup ; was postgres",
		"auth_file = users.txt\t# old",
		"client_tls_ciphers = HIGH ; not LOW",
		"session_functions = f /* g */",
	};
	static const char *const pairs[] = {"host=h ; user=postgres", "host=h; user=postgres", "host=h #user=postgres",
	                                    "host=h -- user=postgres", "user= ;postgres"};
	char text[256];

	(void)state;
	for (size_t i = 0; i < lengthof(refused); i++) {
		snprintf(text, sizeof(text), "[pgbouncer]\n%s", refused[i]);
		assert_refused(try_files(STRINGS("a.ini", text), NULL), "a comment needs a line of its own");
		assert_non_null(strstr(load_error.text, "a.ini:2: "));
	}
	for (size_t i = 0; i < lengthof(pairs); i++) {
		snprintf(text, sizeof(text), "[pgbouncer]\n[databases]\nd = %s", pairs[i]);
		assert_refused(try_files(STRINGS("a.ini", text), NULL), "a.ini:3: ");
	}

	const struct config *config =
		load_ini("[pgbouncer]\nadmin_users = ann#EXT#@x.test, \"b ; c\"\nlogfile = //a#b");
	assert_true(name_list_has(config->settings.admin_users, "ann#EXT#@x.test"));
	assert_true(name_list_has(config->settings.admin_users, "b ; c"));
	assert_refused(config_set(config, "admin_users", "alice ; was bob", &load_error), "comment");
	config_drop(config);
}

static void test_a_repeated_header_drops_no_protection(void **state)
{
	(void)state;
	assert_refused(try_files(STRINGS("a.ini", "[pgbouncer]\nserver_tls_sslmode=require\n[pgbouncer]"), NULL),
	               "resets server_tls_sslmode");
	config_drop(load_ini("[pgbouncer]\nauth_type=plain\nserver_tls_sslmode=prefer\n[pgbouncer]\nauth_type=plain"));
}

static void test_includes_and_repeated_headers(void **state)
{
	const struct config *config = loaded(try_files(
		STRINGS("a.ini", "[pgtally]\nworkers=2\n[pgbouncer]\nlisten_port=1\n%include b c\nd=\n[pgtally]", "b c",
	                "pool_mode=statement\n[databases]"),
		NULL));

	(void)state;
	assert_int_equal(config->settings.workers, 2);
	assert_int_equal(config->settings.listen_port, 1);
	assert_int_equal(config->settings.pool_mode, POOL_STATEMENT);
	assert_non_null(config_find_database(config, "d"));
	config_drop(config);

	config = load_ini("[pgbouncer]\nlisten_port=1\nauth_user=u\n[pgbouncer]");
	assert_int_equal(config->settings.listen_port, 6432);
	assert_string_equal(config->settings.auth_user, "u");
	config_drop(config);

	assert_refused(try_files(STRINGS("a.ini", "\n%include b", "b", "\n\n[x]"), NULL), "a.ini:2: b:3: unknown");
	assert_refused(try_files(STRINGS("a", "%include b\n%include b\n%include b\n%include b\n%include b", "b",
	                                 "%include c\n%include c\n%include c\n%include c\n%include c", "c",
	                                 "%include d\n%include d\n%include d\n%include d\n%include d", "d",
	                                 "%include e\n%include e\n%include e\n%include e\n%include e", "e",
	                                 "%include f\n%include f\n%include f\n%include f\n%include f", "f",
	                                 "%include g\n%include g\n%include g\n%include g\n%include g", "g", ""),
	                         NULL),
	               "more than 10000 files");
}

static void test_entries(void **state)
{
	const struct config *config =
		load_ini("[pgbouncer]\nunix_socket_dir=/run\n[databases]\nplain = port=1\nplain =\n* = host=any\n"
	                 "'a b' = host='x, ::1,/tmp' port=1,2,3 dbname=d password='it''s' load_balance_hosts=disable "
	                 "target_session_attrs=standby reserve_pool=4\n[peers]\n2 = host=p\n");
	const struct config_database *plain = config_find_database(config, "plain");
	const struct config_database *list = config_find_database(config, "a b");

	(void)state;
	assert_int_equal(HASH_COUNT(config->databases), 3);
	assert_null(plain->host);
	assert_string_equal(plain->hosts[0].name, "/run");
	assert_int_equal(plain->port, 5432);
	assert_string_equal(plain->dbname, "plain");
	assert_int_equal(plain->own.pool_mode, CONFIG_UNSET);
	assert_int_equal(list->host_count, 3);
	assert_string_equal(list->hosts[1].name, "::1");
	assert_int_equal(list->hosts[2].port, 3);
	assert_string_equal(list->password, "it's");
	assert_int_equal(list->load_balance_hosts, LOAD_BALANCE_DISABLE);
	assert_int_equal(list->target_session_attrs, SESSION_ATTRS_STANDBY);
	assert_int_equal(list->own.reserve_pool_size, 4);
	assert_true(config_database_is_fallback(config_find_database(config, "other")));
	assert_null(config_find_database(config, "other")->dbname);
	assert_null(config_find_database(config, "pgbouncer"));
	assert_null(config_find_database(config, "0123456789012345678901234567890123456789012345678901234567890123"));
	assert_int_equal(config_find_peer(config, 2)->port, 6432);
	assert_null(config_find_peer(config, 1));
	config_drop(config);
}

static void test_same_destination(void **state)
{
	const struct config *config =
		load_ini("[pgbouncer]\n[databases]\nbase = host=h dbname=d\n"
	                 "same = host=h port=5432 dbname=d pool_size=1 auth_user=u password=p\n"
	                 "1 = host=i dbname=d\n2 = host=h,i dbname=d\n3 = host=h dbname=d port=1\n"
	                 "4 = host=h\n5 = host=h dbname=d user=u\n6 = host=h dbname=d timezone=z\n"
	                 "7 = host=h dbname=d connect_query=q\n");
	const struct config_database *base = config->databases, *same = base->hh.next;

	(void)state;
	assert_true(config_same_destination(base, same));
	for (const struct config_database *other = same->hh.next; other; other = other->hh.next)
		assert_false(config_same_destination(base, other));
	config_drop(config);
}

static void test_user_beats_database_beats_global(void **state)
{
	const struct config *config = load_ini(
		"[databases]\nd = pool_size=2 pool_mode=transaction track_queries=off min_pool_size=-1\n"
		"[users]\nu = pool_size=0 query_timeout=1.5\n[pgbouncer]\ndefault_pool_size=9\nmin_pool_size=3");
	struct pool_settings pool;

	(void)state;
	config_resolve(config, "d", "u", &pool);
	assert_int_equal(pool.pool_size, 0);
	assert_int_equal(pool.pool_mode, POOL_TRANSACTION);
	assert_int_equal(pool.query_timeout, 1500000);
	assert_int_equal(pool.min_pool_size, 3);
	assert_false(pool.track_queries);
	config_resolve(config, "d", "other", &pool);
	assert_int_equal(pool.pool_size, 2);
	config_resolve(config, NULL, NULL, &pool);
	assert_int_equal(pool.pool_size, 9);
	assert_true(pool.track_queries);
	config_drop(config);
}

static void test_lists(void **state)
{
	const struct config *config = load_ini("[pgbouncer]\nproxy_protocol_networks = 10.0.0.0/9, fd00::/8 unix\n"
	                                       "auto_prepare_exclude = 00000000000000ff,FFFFFFFFFFFFFFFE");

	(void)state;
	assert_true(config_expects_proxy_header(config, address_of("10.127.0.1")));
	assert_true(config_expects_proxy_header(config, address_of("::ffff:10.0.0.1")));
	assert_true(config_expects_proxy_header(config, address_of("fd12::1")));
	assert_true(config_expects_proxy_header(config, address_of("unix")));
	assert_false(config_expects_proxy_header(config, address_of("10.128.0.1")));
	assert_true(config_excludes_fingerprint(config, UINT64_MAX - 1));
	assert_false(config_excludes_fingerprint(config, 0));
	assert_true(name_list_has("ab, c  \"d e\"", "d e"));
	assert_false(name_list_has("ab, c", "a"));
	assert_false(name_list_has("ab, c", "abc"));
	assert_false(name_list_has("ab, c", ""));
	assert_false(name_list_has("ab", "AB"));
	assert_true(name_list_has_nocase("ab", "AB"));
	config_drop(config);
}

static void test_set_and_reload(void **state)
{
	char *const *files = STRINGS("a.ini", "[databases]\nd=\n[pgbouncer]\nlisten_port=1\nauth_file=u\nauth_user=x",
	                             "u", "\"a\" \"b\"");
	const struct config *first = loaded(try_files(files, NULL));
	const struct config *set = loaded(config_set(first, "Default_Pool_Size", "7", &load_error));

	(void)state;
	assert_refused(config_set(first, "listen_port", "2", &load_error), "only be changed by a restart");
	assert_refused(config_set(first, "pool_mode", "x", &load_error), "invalid value");
	assert_refused(config_set(first, "auth_type", "hba", &load_error), "needs auth_hba_file");
	assert_refused(config_set(first, "auth_file", "gone", &load_error), "could not read file");
	assert_refused(config_set(first, "zzz", "1", &load_error), "unknown setting");
	assert_int_equal(first->settings.default_pool_size, 20);
	assert_true(set->generation > first->generation);
	config_drop(first);
	assert_int_equal(set->settings.default_pool_size, 7);
	assert_string_equal(config_find_secret(set, "a"), "b");
	assert_non_null(config_find_database(set, "d"));

	const struct config *moved = loaded(config_set(set, "conffile", "b.ini", &load_error));
	const struct config *next =
		loaded(try_files(STRINGS("a.ini", "bad", "b.ini", "[pgbouncer]\nlisten_port=2\nauth_file="), moved));
	assert_int_equal(next->settings.listen_port, 1);
	assert_int_equal(next->settings.default_pool_size, 20);
	assert_string_equal(next->settings.auth_user, "x");
	assert_null(config_find_secret(next, "a"));
	assert_null(config_find_database(next, "d"));
	config_drop(set);
	config_drop(moved);
	config_drop(next);
}

static const struct config *try_auth_file(const char *text)
{
	return try_files(STRINGS("a.ini", "[pgbouncer]\nauth_file=u", "u", (char *)text), NULL);
}

static void test_auth_file(void **state)
{
	const struct config *config = loaded(try_auth_file("\xEF\xBB\xBF\"a\" \"old\"\r\n# note\n; note\n\n "
	                                                   "\"q\"\"x\"\t\"p \"\"\" rest\n\"e\" \"\"\n\"a\" \"new\""));

	(void)state;
	assert_int_equal(HASH_COUNT(config->secrets), 3);
	assert_string_equal(config_find_secret(config, "a"), "new");
	assert_string_equal(config_find_secret(config, "q\"x"), "p \"");
	assert_string_equal(config_find_secret(config, "e"), "");
	assert_null(config_find_secret(config, "A"));
	config_drop(config);
	assert_refused(try_auth_file("\"a\" \"b\"\n\"c\" \"hunter2"), "u:2: the secret has no closing quote");
	assert_refused(try_auth_file("\"a\" hunter2"), "u:1: expected the secret in double quotes");
	assert_refused(try_auth_file("a b"), "u:1: expected the user name in double quotes");
}

static void test_auth_file_limits(void **state)
{
	struct buf text = {0};

	(void)state;
	for (int i = 0; i < 50000; i++)
		buf_printf(&text, "\"user%d\" \"%d\"\n", i, i);
	buf_printf(&text, "\"%0*d\" \"%0*d\"\n", CONFIG_USER_NAME_MAX, 0, CONFIG_SECRET_MAX, 0);
	const struct config *config = loaded(try_auth_file(buf_string(&text)));
	assert_string_equal(config_find_secret(config, "user49999"), "49999");
	config_drop(config);
	buf_printf(&text, "\"a\" \"%0*d\"\n", CONFIG_SECRET_MAX + 1, 0);
	assert_refused(try_auth_file(buf_string(&text)), "u:50002: the secret exceeds");
	buf_clear(&text);
	buf_printf(&text, "\"%0*d\" \"\"\n", CONFIG_USER_NAME_MAX + 1, 0);
	assert_refused(try_auth_file(buf_string(&text)), "u:1: the user name exceeds");
	buf_free(&text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_table_is_sorted_and_defaults_hold),
		cmocka_unit_test(test_values),
		cmocka_unit_test(test_errors_name_file_line_and_cause),
		cmocka_unit_test(test_file_as_saved_on_other_systems),
		cmocka_unit_test(test_trailing_comments_are_refused),
		cmocka_unit_test(test_a_repeated_header_drops_no_protection),
		cmocka_unit_test(test_includes_and_repeated_headers),
		cmocka_unit_test(test_entries),
		cmocka_unit_test(test_same_destination),
		cmocka_unit_test(test_user_beats_database_beats_global),
		cmocka_unit_test(test_lists),
		cmocka_unit_test(test_set_and_reload),
		cmocka_unit_test(test_auth_file),
		cmocka_unit_test(test_auth_file_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
