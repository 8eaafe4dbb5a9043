#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/cpus.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#define FILES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define SERVICE "sys/fs/cgroup/system.slice/pgtally.service"

static void write_file(const char *root, const char *name, const char *content)
{
	char path[PATH_MAX];

	snprintf(path, sizeof path, "%s/%s", root, name);
	for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, S_IRWXU);
	}

	FILE *file = fopen(path, "we");
	assert_true(file && fputs(content, file) >= 0 && fclose(file) == 0);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

/* `files` has names and contents in turn. */
static unsigned cpus_with(const char *groups, const char *const *files)
{
	char root[] = "/tmp/pgtally-cpus-XXXXXX";

	assert_non_null(mkdtemp(root));
	write_file(root, "proc/self/cgroup", groups);
	for (; *files; files += 2)
		write_file(root, files[0], files[1]);

	unsigned cpus = cpus_usable(root);
	assert_int_equal(nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS), 0);
	return cpus;
}

static void test_quota_of_a_service_or_its_slice(void **state)
{
	const char *groups = "0::/system.slice/pgtally.service\n";
	unsigned all = cpus_usable("/nonexistent");

	(void)state;
	assert_int_equal(cpus_with(groups, FILES(SERVICE "/cpu.max", "max 100000\n")), all);
	assert_int_equal(cpus_with(groups, FILES(SERVICE "/cpu.max", "250000 100000\n")), MIN(all, 2));
	assert_int_equal(cpus_with(groups, FILES(SERVICE "/cpu.max", "150000 100000\n")), 1);
	assert_int_equal(cpus_with(groups, FILES((SERVICE "/cpu.max"), "400000 100000\n",
	                                         "sys/fs/cgroup/system.slice/cpu.max", "50000 100000\n")),
	                 0);
}

static void test_quota_of_a_container(void **state)
{
	(void)state;
	assert_int_equal(cpus_with("0::/\n", FILES("sys/fs/cgroup/cpu.max", "50000 100000\n")), 0);
	assert_int_equal(cpus_with("5:cpuset:/x\n4:cpu,cpuacct:/docker/1f\n0::/\n",
	                           FILES("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n",
	                                 "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n")),
	                 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_quota_of_a_service_or_its_slice),
		cmocka_unit_test(test_quota_of_a_container),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
