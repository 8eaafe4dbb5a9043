#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>

#include "wire/statement.h"

static struct statement *intern(uint64_t context, const char *text)
{
	return statement_intern(context, text, strlen(text) + 1);
}

static void test_only_equal_bytes_in_an_equal_context_are_shared(void **state)
{
	(void)state;
	struct statement *original = intern(1, "a"), *twin = intern(1, "a");
	struct statement *others[] = {intern(2, "a"), intern(1, "b"), statement_intern(1, "a\0\0\1", 4),
	                              statement_private("a", 2, true)};

	assert_ptr_equal(original, twin);
	for (size_t i = 0; i < lengthof(others); i++) {
		assert_ptr_not_equal(original, others[i]);
		assert_string_not_equal(original->name, others[i]->name);
		statement_drop(others[i]);
	}
	statement_drop(twin);
	assert_string_equal((const char *)original->body, "a");
	statement_drop(original);
}

static void test_a_name_is_never_given_twice(void **state)
{
	(void)state;
	struct statement *first = intern(0, "a");
	char name[sizeof first->name];

	memcpy(name, first->name, sizeof name);
	statement_drop(first);
	struct statement *second = intern(0, "a");
	assert_string_not_equal(second->name, name);
	statement_drop(second);
}

static void test_cache_evicts_the_least_recently_used(void **state)
{
	(void)state;
	struct statement *statements[] = {intern(0, "a"), intern(0, "b"), intern(0, "c")};
	struct statement_cache cache;

	statement_cache_init(&cache);
	for (size_t i = 0; i < 4; i++)
		assert_non_null(statement_cache_use(&cache, statements[i % 3]));
	assert_int_equal(cache.count, 3);
	assert_non_null(statement_cache_find(&cache, statements[1]));

	struct statement *evicted = statement_cache_evict(&cache);
	assert_ptr_equal(evicted, statements[1]);
	assert_null(statement_cache_find(&cache, evicted));
	statement_drop(evicted);

	statement_cache_clear(&cache);
	for (size_t i = 0; i < 3; i++) {
		assert_int_equal(statements[i]->refs, 1);
		statement_drop(statements[i]);
	}
}

static void *intern_and_drop(void *mismatches)
{
	for (int i = 0; i < 20000; i++) {
		struct statement *first = intern(0, "shared"), *second = intern(0, "shared");

		*(int *)mismatches += first != second;
		statement_drop(first);
		statement_drop(second);
	}
	return NULL;
}

static void test_threads_race_for_the_last_reference(void **state)
{
	(void)state;
	pthread_t threads[4];
	int mismatches[lengthof(threads)] = {0};

	for (size_t i = 0; i < lengthof(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, intern_and_drop, &mismatches[i]), 0);
	for (size_t i = 0; i < lengthof(threads); i++) {
		pthread_join(threads[i], NULL);
		assert_int_equal(mismatches[i], 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_only_equal_bytes_in_an_equal_context_are_shared),
		cmocka_unit_test(test_a_name_is_never_given_twice),
		cmocka_unit_test(test_cache_evicts_the_least_recently_used),
		cmocka_unit_test(test_threads_race_for_the_last_reference),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
