#include "remote/process/sentinel.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "remote/process/procfs.h"

enum {
	LOOK_EVERY_MS = 50
};

/* So that `pkill -f lspy` does not look like a signal to the group. */
static void change_name(void)
{
	static const char name[] = "sentinel";
	char *title = program_invocation_name;

	prctl(PR_SET_NAME, name);
	if (environ[0] && environ[0] > title + sizeof name && environ[0] - title < 1 << 20) {
		memset(title, 0, environ[0] - title);
		memcpy(title, name, sizeof name);
	}
}

static bool answer(int socket)
{
	unsigned char signal;
	sigset_t wanted;

	if (read(socket, &signal, 1) != 1)
		return false;
	sigemptyset(&wanted);
	sigaddset(&wanted, signal);

	bool pending = sigtimedwait(&wanted, NULL, &(struct timespec){ 0 }) > 0;
	return write(socket, &pending, 1) == 1;
}

static _Noreturn void keep_watch(pid_t lspy, int socket, const atomic_uint *phase)
{
	unsigned before = 0;
	struct proc_stat stat;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	change_name();
	/* Whoever reads lspy's output must not wait for us. */
	for (int fd = 0; fd < socket; fd++)
		close(fd);
	for (;;) {
		if (poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, LOOK_EVERY_MS) > 0 &&
		    !answer(socket))
			_exit(0);

		unsigned now = atomic_load(phase);
		if (now == before && now % 2 && proc_read_stat(lspy, &stat) && stat.state == 'T')
			kill(lspy, SIGCONT);
		before = now;
	}
}

void sentinel_start(struct sentinel *sentinel)
{
	void *shared = mmap(NULL, sizeof *sentinel->phase, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t lspy = getpid();
	int ends[2];

	*sentinel =
		(struct sentinel){ .socket = -1, .phase = shared == MAP_FAILED ? NULL : shared };
	if (!sentinel->phase || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return;
	sentinel->pid = fork();
	if (!sentinel->pid)
		keep_watch(lspy, ends[1], sentinel->phase);
	close(ends[1]);
	sentinel->socket = ends[0];
}

void sentinel_stop(struct sentinel *sentinel)
{
	/* Until it is reaped, its id cannot have gone to another process. */
	if (sentinel->pid > 0 && !kill(sentinel->pid, SIGKILL))
		waitpid(sentinel->pid, NULL, 0);
	if (sentinel->socket >= 0)
		close(sentinel->socket);
	if (sentinel->phase)
		munmap(sentinel->phase, sizeof *sentinel->phase);
	*sentinel = (struct sentinel){ .socket = -1 };
}

bool sentinel_got_signal(struct sentinel *sentinel, int signal)
{
	unsigned char byte = (unsigned char)signal;

	return send(sentinel->socket, &byte, 1, MSG_NOSIGNAL) == 1 &&
	       poll(&(struct pollfd){ sentinel->socket, POLLIN, 0 }, 1, 2000) > 0 &&
	       read(sentinel->socket, &byte, 1) == 1 && byte;
}
