#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "auth/ldap_options.h"
#include "base/list.h"

static void assert_built(const char *text, void (*build)(const struct ldap_options *, const char *, struct buf *),
                         const char *user, const char *expected)
{
	struct ldap_options options;
	struct error error;
	struct buf out = {0};

	assert_true(ldap_options_parse(&options, text, &error));
	if (build)
		build(&options, user, &out);
	else
		ldap_options_uris(&options, &out);
	assert_string_equal(buf_string(&out), expected);
	buf_free(&out);
	ldap_options_free(&options);
}

static void test_a_user_name_stays_one_value(void **state)
{
	(void)state;
	assert_built("ldapprefix=\"cn=\" ldapsuffix=\", dc=x\"", ldap_options_bind_name, "a,ou=b",
	             "cn=a\\2cou\\3db, dc=x");
	assert_built("ldapprefix=CORP\\", ldap_options_bind_name, "a b", "CORP\\a b");
	assert_built("", ldap_options_filter, "*)(x", "(uid=\\2a\\29\\28x)");
	assert_built("ldapsearchattribute=mail", ldap_options_filter, "a", "(mail=a)");
	assert_built("ldapsearchfilter=(|(a=$username)(b=$username))", ldap_options_filter, "$username\\",
	             "(|(a=$username\\5c)(b=$username\\5c))");
}

static void test_quotes_commas_and_comments(void **state)
{
	(void)state;
	assert_built("ldapprefix=cn=, ldapsuffix=,dc=x,dc=y # ldapother", ldap_options_bind_name, "a",
	             "cn=a,dc=x,dc=y");
	assert_built("ldapprefix=cn= ,ldapsuffix=@x , ldapport=1", ldap_options_bind_name, "a", "cn=a@x");
	assert_built("ldapprefix=cn=,,\"ldapsuffix=@x\", # note", ldap_options_bind_name, "a", "cn=a@x");
	assert_built("ldapsuffix=\"#\"\"\"", ldap_options_bind_name, "a", "a#\"");
	assert_built("ldapserver=\"a b:1 ::1 [::2]\" ldapport=2 ldapscheme=ldaps", NULL, NULL,
	             "ldaps://a:2 ldaps://b:1 ldaps://[::1]:2 ldaps://[::2]:2 ");
}

static void test_errors_name_the_cause(void **state)
{
	static const char *const cases[][2] = {
		{"", "ldapserver"},
		{"ldapserver=\"a", "unclosed quote"},
		{"ldapserver", "name=value"},
		{"ldapsever=a", "ldapsever"},
		{"ldapserver=a", "needs ldapbasedn"},
		{"ldapserver=a ldapport=65536", "ldapport"},
		{"ldapserver=a ldapscheme=http", "ldapscheme"},
		{"ldapserver=a ldaptls=yes", "ldaptls"},
		{"ldapserver=a ldapprefix=b ldapbasedn=c", "cannot be combined"},
		{"ldapserver=a ldapbasedn=b ldapsearchattribute=c ldapsearchfilter=d", "ldapsearchfilter"},
	};

	(void)state;
	for (size_t i = 0; i < lengthof(cases); i++) {
		struct ldap_options options;
		struct error error;

		assert_false(ldap_options_parse(&options, cases[i][0], &error) && ldap_options_check(&options, &error));
		assert_non_null(strstr(error.text, cases[i][1]));
		ldap_options_free(&options);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_user_name_stays_one_value),
		cmocka_unit_test(test_quotes_commas_and_comments),
		cmocka_unit_test(test_errors_name_the_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
