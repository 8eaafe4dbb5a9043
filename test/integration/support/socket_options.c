/* Preloaded into the pooler, to print each integer socket option that the kernel accepts. */
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int setsockopt(int fd, int level, int name, const void *value, unsigned size);

int setsockopt(int fd, int level, int name, const void *value, unsigned size)
{
	int result = (int)syscall(SYS_setsockopt, fd, level, name, value, size);

	if (result == 0 && size == sizeof(int))
		dprintf(STDOUT_FILENO, "option %d %d %d\n", level, name, *(const int *)value);
	return result;
}
