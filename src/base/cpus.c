#include "base/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The file's first or second word as a number. 0 if there is no such file, or the word is "max". */
static long read_number(const char *directory, const char *name, bool second)
{
	char path[2 * PATH_MAX], line[64] = "";

	snprintf(path, sizeof path, "%s/%s", directory, name);
	FILE *file = fopen(path, "re");
	if (!file)
		return 0;
	bool has_line = fgets(line, sizeof line, file) != NULL;
	(void)fclose(file);
	return has_line ? strtol(line + (second ? strcspn(line, " ") : 0), NULL, 10) : 0;
}

/* In a container the hierarchy may be mounted from the group itself, so directories that are missing are passed over.
 */
static unsigned least_quota(const char *root, bool version_1, const char *group)
{
	char directory[PATH_MAX];
	size_t top = (size_t)snprintf(NULL, 0, "%s/sys/fs/cgroup%s", root, version_1 ? "/cpu" : "");
	long least = UINT_MAX;

	snprintf(directory, sizeof directory, "%s/sys/fs/cgroup%s%s", root, version_1 ? "/cpu" : "", group);
	for (char *end = strchr(directory, '\0'); end && end >= directory + top; end = strrchr(directory, '/')) {
		*end = '\0';

		long quota = read_number(directory, version_1 ? "cpu.cfs_quota_us" : "cpu.max", false);
		long period = read_number(directory, version_1 ? "cpu.cfs_period_us" : "cpu.max", !version_1);
		if (quota > 0 && period > 0)
			least = MIN(least, quota / period);
	}
	return (unsigned)least;
}

static bool lists_cpu(char *controllers)
{
	for (const char *name; (name = strsep(&controllers, ","));) {
		if (strcmp(name, "cpu") == 0)
			return true;
	}
	return false;
}

unsigned cpus_usable(const char *root)
{
	cpu_set_t allowed;
	unsigned cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed) : 1;
	char line[PATH_MAX];

	snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
	FILE *file = fopen(line, "re");
	if (!file)
		return cpus;
	/* Each line is "id:controllers:group", with no controllers in version 2; see cgroups(7). */
	while (fgets(line, sizeof line, file)) {
		char *group = line;

		line[strcspn(line, "\n")] = '\0';
		strsep(&group, ":");
		char *controllers = strsep(&group, ":");
		if (group && (!*controllers || lists_cpu(controllers))) {
			unsigned quota = least_quota(root, *controllers != '\0', group);

			cpus = MIN(cpus, quota);
		}
	}
	(void)fclose(file);
	return cpus;
}
