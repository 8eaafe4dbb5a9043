/* Preloaded into the pooler, this makes allocations fail on its workers.
 * The file named by FAILING_MALLOC holds two 32-bit numbers: one in how many fails (0: none), and how many have. */
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *old, size_t size) __asm__("__libc_realloc");

static struct control {
	_Atomic uint32_t one_in, failed;
} * control;

static void show_crash(int number)
{
	void *frames[32];

	(void)number;
	control->one_in = 0;
	backtrace_symbols_fd(frames, backtrace(frames, 32), STDERR_FILENO);
}

__attribute__((constructor)) static void map_control(void)
{
	const char *path = getenv("FAILING_MALLOC");
	int fd = path ? open(path, O_RDWR) : -1;

	control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (control == MAP_FAILED)
		abort();
	close(fd);
	sigaction(SIGSEGV, &(struct sigaction){.sa_handler = show_crash, .sa_flags = SA_RESETHAND}, NULL);
}

static bool fails(void)
{
	static _Thread_local unsigned seed __attribute__((tls_model("initial-exec")));
	uint32_t one_in = control ? control->one_in : 0;
	char thread[16] = "";

	if (!one_in || (unsigned)rand_r(&seed) % one_in)
		return false;
	prctl(PR_GET_NAME, thread);
	if (strncmp(thread, "worker", strlen("worker")) != 0)
		return false;
	control->failed++;
	errno = ENOMEM;
	return true;
}

void *malloc(size_t size)
{
	return fails() ? NULL : real_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
	return fails() ? NULL : real_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
	return fails() ? NULL : real_realloc(ptr, size);
}
