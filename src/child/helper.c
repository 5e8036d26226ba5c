#include "src/child/helper.h"

#include <errno.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* It is held while a helper starts, so that none is seen before its pid is known. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t current;

pid_t helper_start(char *const *arguments, const int *fds, size_t fd_count)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	pid_t pid = 0;

	posix_spawn_file_actions_init(&actions);
	for (size_t i = 0; i < fd_count; i++)
		posix_spawn_file_actions_adddup2(&actions, fds[i], (int)i);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

	pthread_mutex_lock(&lock);
	int failure = posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments, environ);
	current = failure ? 0 : pid;
	pthread_mutex_unlock(&lock);

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	errno = failure;
	return failure ? 0 : pid;
}

void helper_wait(pid_t pid)
{
	waitpid(pid, NULL, 0);
	pthread_mutex_lock(&lock);
	current = 0;
	pthread_mutex_unlock(&lock);
}

bool helper_has_pid(pid_t pid)
{
	pthread_mutex_lock(&lock);
	bool is_helper = pid == current;
	pthread_mutex_unlock(&lock);
	return is_helper;
}
