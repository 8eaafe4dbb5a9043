#include "config_files.h"

static const struct config *try_url(const char *url, char *const *environment)
{
	return try_source((struct config_source){.url = url, .environment = environment},
	                  STRINGS("secret", "postgres://u:from-file@h/d\r\n", "size", "33\n"), NULL);
}

static void test_url_is_a_whole_configuration(void **state)
{
	const struct config *config = loaded(try_url("postgres://app:p%40s@s:@db.test:5433/sh'op", NULL));
	const struct config_database *database = config_find_database(config, "sh'op");

	(void)state;
	assert_string_equal(config->settings.listen_addr, "127.0.0.1");
	assert_int_equal(config->settings.listen_port, 6432);
	assert_int_equal(config->settings.pool_mode, POOL_TRANSACTION);
	assert_int_equal(config->settings.session_state, SESSION_STATE_PIN);
	assert_int_equal(config->settings.auth_type, AUTH_TYPE_SCRAM);
	assert_string_equal(config->settings.admin_users, "app");
	assert_string_equal(config_find_secret(config, "app"), "p@s@s:");
	assert_string_equal(database->hosts[0].name, "db.test");
	assert_int_equal(database->port, 5433);
	assert_string_equal(database->dbname, "sh'op");
	assert_null(config_find_database(config, "other"));
	config_drop(config);
}

static void test_url_forms(void **state)
{
	const struct config *config = loaded(try_url(
		"postgresql://a%20b:p@[::1]:1,two,%2Ftmp:3?sslmode=require&target_session_attrs=primary&", NULL));
	const struct config_database *database = config_find_database(config, "anything");

	(void)state;
	assert_true(name_list_has(config->settings.admin_users, "a b"));
	assert_int_equal(config->settings.server_tls_sslmode, SSLMODE_REQUIRE);
	assert_int_equal(database->target_session_attrs, SESSION_ATTRS_PRIMARY);
	assert_string_equal(database->host, "::1,two,/tmp");
	assert_int_equal(database->hosts[1].port, 5432);
	assert_int_equal(database->hosts[2].port, 3);
	config_drop(config);

	config = loaded(try_url("postgres://u:a?b@h?application_name=c@d", NULL));
	assert_string_equal(config_find_secret(config, "u"), "a?b");
	assert_string_equal(config->databases->application_name, "c@d");
	config_drop(config);

	config = loaded(try_url("postgres:///d?host=/run&port=9", STRINGS("PGUSER=u", "PGPASSWORD=p")));
	assert_string_equal(config_find_secret(config, "u"), "p");
	assert_string_equal(config->databases->host, "/run");
	assert_int_equal(config->databases->port, 9);
	config_drop(config);
}

static void test_url_errors_hold_no_password(void **state)
{
	static const char *const cases[][2] = {
		{"mysql://u:hunter2@h/d", "expected postgres://"},
		{"postgres://u:hunter2%zz@h/d", "invalid %-escape"},
		{"postgres://u:hunter2%00@h/d", "invalid %-escape"},
		{"postgres://u:hunter2/x@h/d", "%2F"},
		{"postgres://u:hunter2?x/y@h/d", "%3F"},
		{"postgres://u:hunter2@[::1/d", "IPv6"},
		{"postgres://u:hunter2@h:0/d", "from 1 to 65535"},
		{"postgres://u:hunter2@h/d?sslmod=require", "did you mean \"sslmode\"?"},
		{"postgres://u:hunter2@h/d?sslmode=yes", "invalid value"},
	};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		assert_refused(try_url(cases[i][0], NULL), cases[i][1]);
		assert_null(strstr(load_error.text, "hunter2"));
	}
}

static void test_url_without_password_stays_on_loopback(void **state)
{
	const struct config *config = loaded(try_url("postgres://u@h/d", NULL));

	(void)state;
	assert_int_equal(config->settings.auth_type, AUTH_TYPE_TRUST);
	config_drop(config);
	assert_refused(try_url("postgres://u@h/d", STRINGS("PGTALLY_LISTEN_ADDR=*")), "has no password");
	config = loaded(try_url("postgres://u@h/d", STRINGS("PGTALLY_LISTEN_ADDR=*", "PGTALLY_AUTH_TYPE=any")));
	assert_string_equal(config->databases->user, "u");
	config_drop(config);
}

static void test_url_beats_service_beats_variables(void **state)
{
	struct config_source source = {.url = "postgres://u@:1,/d?service=s",
	                               .environment = STRINGS("HOME=h", "PGPORT=9", "PGSSLMODE=disable",
	                                                      "PGAPPNAME=job", "PGHOSTADDR=::1,::2")};
	const struct config *config = loaded(try_source(
		source,
		STRINGS("h/.pg_service.conf", "[t]\nsslmode=allow\n[s]\nport=7\nsslmode=require\nsslmode=allow\n",
	                "h/.pgpass", "::1:2:*:*:x\n\\:\\:2:5432:d:u:a\\:b\n"),
		NULL));
	const struct config_host *hosts = config->databases->hosts;

	(void)state;
	assert_int_equal(config->settings.server_tls_sslmode, SSLMODE_REQUIRE);
	assert_string_equal(config->databases->application_name, "job");
	assert_int_equal(hosts[0].port, 1);
	assert_int_equal(hosts[1].port, 5432);
	assert_string_equal(hosts[0].password, "");
	assert_string_equal(hosts[1].password, "a:b");
	assert_string_equal(config_find_secret(config, "u"), "a:b");
	config_drop(config);
}

static void test_a_reload_verifies_no_less_when_a_default_file_has_gone(void **state)
{
	struct config_source source = {.url = "postgres://u:p@h?sslmode=require", .environment = STRINGS("HOME=h")};
	const struct config *running =
		loaded(try_source(source, STRINGS("h/.postgresql/root.crt", "", "h/.postgresql/root.crl", ""), NULL));
	const struct config *config = loaded(try_source(source, NULL, running));

	(void)state;
	assert_true(config->settings.url.verifies_chain);
	assert_string_equal(config->settings.url.crl_file, "h/.postgresql/root.crl");
	config_drop(config);
	config_drop(running);
}

static void test_environment(void **state)
{
	const struct config *config = loaded(
		try_url(NULL, STRINGS("DATABASE_URL_FILE=secret", "PGTALLY_DEFAULT_POOL_SIZE_FILE=size",
	                              "PGTALLY_STATS_FILE=size", "PGTALLY_POOL_MODE=session",
	                              "PGTALLY_WORKERS=", "PGTALLY_PORT=tcp://10.0.0.1:6432", "PGTALLY_TYPO=1")));

	(void)state;
	assert_string_equal(config_find_secret(config, "u"), "from-file");
	assert_int_equal(config->settings.default_pool_size, 33);
	assert_string_equal(config->settings.stats_file, "size");
	assert_int_equal(config->settings.pool_mode, POOL_SESSION);
	config_drop(config);

	assert_refused(try_url("postgres://u:p@h", STRINGS("PGTALLY_SERVER_SSLMODE=require")), "server_tls_sslmode");
	assert_refused(try_url(NULL, STRINGS("DATABASE_URL=")), "no configuration");
	assert_refused(try_url(NULL, STRINGS("DATABASE_URL=x", "DATABASE_URL_FILE=secret")), "both DATABASE_URL and");
	assert_refused(try_url("postgres://u:p@h", STRINGS("PGTALLY_WORKERS=x")), "PGTALLY_WORKERS: invalid value");
	assert_refused(try_url("postgres://u:p@h", STRINGS("PGTALLY_USER_FILE=gone")), "PGTALLY_USER_FILE: could not");
}

static void test_flags_beat_environment_beats_file(void **state)
{
	struct config_source source = {.user = "flag", .verbose = 2};

	(void)state;
	source.environment = STRINGS("PGTALLY_CONFFILE=a.ini", "PGTALLY_LISTEN_PORT=2", "PGTALLY_USER=env",
	                             "DATABASE_URL=postgres://u:p@h/d");
	const struct config *config =
		loaded(try_source(source, STRINGS("a.ini", "[pgbouncer]\nlisten_port=1\nworkers=3"), NULL));
	assert_int_equal(config->settings.listen_port, 2);
	assert_int_equal(config->settings.workers, 3);
	assert_int_equal(config->settings.verbose, 2);
	assert_string_equal(config->settings.user, "flag");
	assert_null(config->databases);
	config_drop(config);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_url_is_a_whole_configuration),
		cmocka_unit_test(test_url_forms),
		cmocka_unit_test(test_url_errors_hold_no_password),
		cmocka_unit_test(test_url_without_password_stays_on_loopback),
		cmocka_unit_test(test_url_beats_service_beats_variables),
		cmocka_unit_test(test_a_reload_verifies_no_less_when_a_default_file_has_gone),
		cmocka_unit_test(test_environment),
		cmocka_unit_test(test_flags_beat_environment_beats_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
