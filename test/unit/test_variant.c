#include "pool/worker.h"
#include "rewrite/rewrite.h"
#include "rewrite/variant.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static struct worker worker;
static struct shape shape;

static struct variant *with_key(struct variant *(*action)(struct rewrite_shape *, const struct buf *), uint64_t context)
{
	struct variant_scope scope = {.state = shape.rewrite, .context = context};
	struct buf key = {0};

	buf_add(&key, &scope, sizeof scope);

	struct variant *variant = action(shape.rewrite, &key);
	buf_free(&key);
	return variant;
}

static int kept(void)
{
	int count = 0;

	list_each(link, &shape.rewrite->variants)
		count++;
	return count;
}

static int set_up(void **unused)
{
	(void)unused;
	this_worker = &worker;
	shape = (struct shape){.holds = 1};
	return !rewrite_shape_get(&shape);
}

static int tear_down(void **unused)
{
	(void)unused;
	rewrite_shape_free(&shape);
	return 0;
}

static void a_trickle_of_one_offs_is_kept_for_a_minute(void **unused)
{
	(void)unused;
	with_key(variant_add, 0);
	for (uint64_t second = 1; second <= 600; second++) {
		worker.loop.now += USEC_PER_SEC;
		assert_non_null(with_key(variant_find, 0));
		assert_non_null(with_key(variant_add, second));
	}
	assert_int_equal(kept(), 61);
	assert_null(with_key(variant_find, 540));
	assert_non_null(with_key(variant_find, 541));
}

static void a_burst_stops_at_the_limit(void **unused)
{
	(void)unused;
	for (uint64_t context = 0; context <= VARIANTS_MAX; context++)
		with_key(variant_add, context);
	assert_int_equal(kept(), VARIANTS_MAX);
	assert_null(with_key(variant_find, 0));
	assert_non_null(with_key(variant_find, 1));
}

static void one_that_is_held_outlasts_its_minute(void **unused)
{
	struct variant *held = with_key(variant_add, 0);

	(void)unused;
	variant_hold(held);
	with_key(variant_add, 1);
	worker.loop.now += VARIANT_IDLE;
	with_key(variant_add, 2);
	assert_null(with_key(variant_find, 1));
	assert_ptr_equal(with_key(variant_find, 0), held);
	variant_drop(held);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_trickle_of_one_offs_is_kept_for_a_minute, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_burst_stops_at_the_limit, set_up, tear_down),
		cmocka_unit_test_setup_teardown(one_that_is_held_outlasts_its_minute, set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
