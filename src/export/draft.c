#include "src/export/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/random.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/guard.h"

static _Thread_local const char *volatile current_path;

int draft_create(struct draft *draft, const char *folder, const char *prefix, const char *suffix)
{
	uint32_t tag = (uint32_t)clock_now();

	if (getrandom(&tag, sizeof tag, GRND_NONBLOCK) < 0)
		tag ^= (uint32_t)getpid();

	AUTO(free) char *path = xasprintf("%s/%s%08x%s", folder, prefix, tag, suffix);

	/* A signal may come just as the file is created. */
	current_path = path;

	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd >= 0)
		draft->path = TAKE(path);
	else
		current_path = NULL;
	return fd;
}

void draft_guard(struct draft *draft)
{
	int failure = errno;

	if (draft->path && !draft->kept)
		unlink(draft->path);
	current_path = NULL;
	free(draft->path);
	errno = failure;
}

static void remove_and_end(int number)
{
	if (current_path)
		unlink(current_path);
	signal(number, SIG_DFL);
	raise(number);
}

void draft_remove_on_signals(void)
{
	/* Running out of memory raises SIGABRT. */
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGABRT, SIGXCPU };

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (signal(endings[i], remove_and_end) == SIG_IGN)
			signal(endings[i], SIG_IGN);
}
