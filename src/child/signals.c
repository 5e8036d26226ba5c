#include "src/child/signals.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/guard.h"
#include "base/interrupt.h"
#include "remote/process/sentinel.h"

static const int faults[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS };

void signals_get_faults(sigset_t *set)
{
	sigemptyset(set);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigaddset(set, faults[i]);
}

static bool is_ignored(int signal)
{
	struct sigaction action;

	return !sigaction(signal, NULL, &action) && action.sa_handler == SIG_IGN;
}

void signals_init(struct signals *signals, bool has_command)
{
	static const int attached[] = { SIGINT,   SIGTERM, SIGHUP,  SIGUSR1,
					SIGWINCH, SIGCONT, SIGPIPE, SIGXFSZ };
	sigset_t taken;

	sigemptyset(&taken);
	for (size_t i = 0; i < ARRAY_SIZE(attached); i++)
		sigaddset(&taken, attached[i]);
	if (has_command)
		sigfillset(&taken);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&taken, faults[i]);

	*signals = (struct signals){ .terminal = -1 };
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (isatty(fd))
			signals->terminal = fd;
	sigprocmask(SIG_BLOCK, &taken, &signals->inherited_mask);
	signals->fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* The mask stays: a late signal must not cut the last words short. */
void signals_deinit(struct signals *signals)
{
	close_guard(&signals->fd);
}

/* As a container's first process, or with -s, lspy also inherits orphans. */
static void reap(struct signals *signals)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		/* The stops of a thread that is being repaired are reported here too. */
		if (WIFSTOPPED(status))
			continue;
		sentinel_note_reaped(pid);
		if (pid != signals->child)
			continue;
		signals->child = 0;
		signals->child_status =
			WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	}
}

static void suspend(int signal)
{
	sigset_t only, before;

	sigemptyset(&only);
	sigaddset(&only, signal);
	raise(signal);
	pthread_sigmask(SIG_UNBLOCK, &only, &before);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* An editor stops itself on Ctrl-Z, and the shell is waiting for lspy to stop. */
static void follow_child_stop(const struct signals *signals)
{
	siginfo_t stop = { 0 };

	if (signals->child && !waitid(P_PID, signals->child, &stop, WSTOPPED | WNOHANG) &&
	    stop.si_code == CLD_STOPPED && tcgetpgrp(signals->terminal) == getpgrp())
		suspend(SIGTSTP);
}

static void pass_on(struct signals *signals, const struct signalfd_siginfo *info)
{
	int signal = (int)info->ssi_signo;
	bool to_group = signals->child && sentinel_got_signal(signal);

	if (signals->child && (!to_group || getpgid(signals->child) != getpgrp())) {
		if (info->ssi_code == SI_QUEUE)
			sigqueue(signals->child, signal,
				 (union sigval){ .sival_ptr = (void *)(uintptr_t)info->ssi_ptr });
		else
			kill(signals->child, signal);
	}
	/* The shell waits for lspy to stop.  Sent singly, TTIN and TTOU are commands to a server.
	 */
	if (signal == SIGTSTP || (to_group && (signal == SIGTTIN || signal == SIGTTOU)))
		suspend(signal);
}

static unsigned handle(struct signals *signals, const struct signalfd_siginfo *info)
{
	int signal = (int)info->ssi_signo;
	bool wraps = signals->child;

	/* A failed write of our own raises SIGPIPE or SIGXFSZ, and is reported where it failed. */
	if (signal == SIGCHLD || (pid_t)info->ssi_pid == getpid())
		return 0;
	if (signal == SIGCONT && sentinel_pid() && (pid_t)info->ssi_pid == sentinel_pid())
		return 0;
	if (wraps || signal == SIGTSTP)
		pass_on(signals, info);
	/* nohup means it, but a shell ignores SIGINT for any command with `&`. */
	if (signal == SIGINT || signal == SIGTERM || (signal == SIGHUP && !is_ignored(SIGHUP))) {
		interrupt_note();
		signals->end_is_due = wraps && signals->command_decides;
		/* The command may take its time, and lspy be killed with it meanwhile. */
		return signals->end_is_due ? SIGNALS_SAVE : SIGNALS_END;
	}
	if (signal == SIGUSR1 && !wraps)
		return SIGNALS_SAVE;
	return signal == SIGWINCH || signal == SIGCONT ? SIGNALS_REDRAW : 0;
}

unsigned signals_handle(struct signals *signals)
{
	struct signalfd_siginfo info;
	unsigned requests = 0;

	while (read(signals->fd, &info, sizeof info) == sizeof info)
		requests |= handle(signals, &info);
	reap(signals);
	follow_child_stop(signals);
	if (signals->end_is_due && !signals->child)
		requests |= SIGNALS_END;
	return requests;
}

void signals_await_child(struct signals *signals)
{
	for (signals_handle(signals); signals->child; signals_handle(signals))
		poll(&(struct pollfd){ signals->fd, POLLIN, 0 }, 1, 250);
}
