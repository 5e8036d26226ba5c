/* sentinel.h - a tiny second process, for two things that lspy cannot see itself.
 *
 * SIGSTOP cannot be put off.  If it catches lspy holding a thread, the sentinel
 * continues lspy, which lets go and then stops itself again.
 *
 * A signal does not tell whether it was sent to lspy or to its whole process
 * group, which includes the command.  It was if the sentinel has it too. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

/* If it cannot be started, lspy does without. */
struct sentinel {
	pid_t pid;
	int socket;
	atomic_uint *phase; /* shared; odd while threads may be held */
};

void sentinel_start(struct sentinel *sentinel);
void sentinel_stop(struct sentinel *sentinel);

/* Call before and after the work that holds threads. */
static inline void sentinel_toggle(struct sentinel *sentinel)
{
	if (sentinel->phase)
		atomic_fetch_add(sentinel->phase, 1);
}

bool sentinel_got_signal(struct sentinel *sentinel, int signal);
