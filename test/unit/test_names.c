/* A client's statement names and portals mean what they would on the server, whatever becomes of its requests. */
#include "query/portals.h"

#include <setjmp.h>
#include <stdio.h>

#include <cmocka.h>

static struct statement_names names;
static struct definition *first, *second;

static struct definition *define(const char *text)
{
	return definition_new(&(struct request){.text_len = strlen(text)},
	                      statement_private(text, strlen(text) + 1, false), 0);
}

static int set_up(void **state)
{
	(void)state;
	first = define("select 1");
	second = define("select 2");
	return !first || !second;
}

/* Every hold must have been given back. */
static int tear_down(void **state)
{
	(void)state;
	names_free(&names);

	bool held = first->holds != 1 || second->holds != 1;
	definition_drop(first);
	definition_drop(second);
	return held;
}

static struct statement_name *send_change(const char *text, struct definition *definition)
{
	struct statement_name *name = name_hold(names_get(&names, text));

	name_expect_change(name, definition, 0);
	return name;
}

static void answer(struct statement_name *name, struct definition *definition, enum change_outcome outcome)
{
	name_end_change(name, definition, outcome);
	name_drop(name);
}

static void test_a_change_counts_at_once_and_is_undone_if_it_fails(void **state)
{
	(void)state;
	for (enum change_outcome outcome = CHANGE_FAILED; outcome <= CHANGE_SKIPPED; outcome++) {
		struct statement_name *name = send_change("s", first);

		assert_ptr_equal(names_lookup(&names, "s"), first);
		answer(name, first, outcome);
		assert_null(names_lookup(&names, "s"));
		assert_int_equal(names_count(&names), 0);
	}
}

static void test_the_last_change_that_succeeded_stays(void **state)
{
	struct statement_name *name = send_change("s", first);

	(void)state;
	send_change("s", NULL);
	send_change("s", second);
	answer(name, first, CHANGE_SUCCEEDED);
	assert_ptr_equal(names_lookup(&names, "s"), second);
	answer(name, NULL, CHANGE_SKIPPED);
	answer(name, second, CHANGE_SKIPPED);
	assert_ptr_equal(names_lookup(&names, "s"), first);
}

static void test_a_failed_parse_destroys_only_the_unnamed_statement(void **state)
{
	(void)state;
	assert_true(names_define(&names, "", first) && names_define(&names, "s", first));
	answer(send_change("", second), second, CHANGE_SKIPPED);
	assert_ptr_equal(names_lookup(&names, ""), first);
	answer(send_change("", second), second, CHANGE_FAILED);
	answer(send_change("s", second), second, CHANGE_FAILED);
	assert_null(names_lookup(&names, ""));
	assert_ptr_equal(names_lookup(&names, "s"), first);
}

static void test_clearing_spares_the_unnamed_statement_and_later_requests(void **state)
{
	struct statement_name *later = send_change("later", second);

	(void)state;
	assert_true(names_define(&names, "", first) && names_define(&names, "s", first));
	names_clear(&names);
	answer(later, second, CHANGE_SUCCEEDED);
	assert_null(names_lookup(&names, "s"));
	assert_ptr_equal(names_lookup(&names, ""), first);
	assert_ptr_equal(names_lookup(&names, "later"), second);
}

static void test_names_differ_only_in_their_first_63_bytes(void **state)
{
	char defined[NAME_SIGNIFICANT + 2], asked[sizeof defined];

	(void)state;
	snprintf(defined, sizeof defined, "%064d", 1);
	assert_true(names_define(&names, defined, first));
	snprintf(asked, sizeof asked, "%064d", 2);
	assert_ptr_equal(names_lookup(&names, asked), first);
	snprintf(asked, sizeof asked, "%064d", 11);
	assert_null(names_lookup(&names, asked));
}

static void test_a_portal_keeps_its_statement_until_the_transaction_ends(void **state)
{
	(void)state;
	assert_true(names_define(&names, "s", first) && names_bind(&names, "p", first) &&
	            names_bind(&names, "", second));
	names_forget(&names, "s");
	assert_ptr_equal(names_portal(&names, "p"), first);
	assert_false(names_run_portal(&names, "p"));
	assert_true(names_run_portal(&names, "p"));
	assert_true(names_bind(&names, "p", second));
	assert_false(names_run_portal(&names, "p"));
	names_rest(&names);
	assert_null(names_portal(&names, "p"));
	assert_null(names_portal(&names, ""));
}

static void test_a_request_may_outlast_its_client(void **state)
{
	struct statement_name *name = send_change("s", first);

	(void)state;
	names_free(&names);
	answer(name, first, CHANGE_SUCCEEDED);
	assert_int_equal(first->holds, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_a_change_counts_at_once_and_is_undone_if_it_fails),
		TEST(test_the_last_change_that_succeeded_stays),
		TEST(test_a_failed_parse_destroys_only_the_unnamed_statement),
		TEST(test_clearing_spares_the_unnamed_statement_and_later_requests),
		TEST(test_names_differ_only_in_their_first_63_bytes),
		TEST(test_a_portal_keeps_its_statement_until_the_transaction_ends),
		TEST(test_a_request_may_outlast_its_client),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
