#include "remote/process/stop.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "remote/process/kernel.h"

enum {
	EVENT_SHIFT = 8,
	INTERRUPT_STATUS = PTRACE_EVENT_STOP << EVENT_SHIFT | SIGTRAP,
	SYSCALL_STOP_CODE = SIGTRAP | 0x80,
	/* WNOWAIT leaves a signal with the thread, so that it survives lspy's death. */
	PEEK_FLAGS = WSTOPPED | WEXITED | WNOWAIT,
};

void stop_note_failure(struct stop *stop, const char *call)
{
	if (stop->failed_call)
		return;
	stop->failed_call = call;
	stop->error = errno;
}

/* STOP_NOT_YET stands for any thread that is not stopped, which includes one that has exited. */
static enum stop_kind ask_thread(struct stop *stop)
{
	siginfo_t reason;
	long failed = ptrace(PTRACE_GETSIGINFO, stop->tid, 0L, &reason);

	if (failed && errno == ESRCH)
		return STOP_NOT_YET;
	if (failed) {
		stop_note_failure(stop, "PTRACE_GETSIGINFO");
		return STOP_UNKNOWN;
	}
	if (reason.si_code >> EVENT_SHIFT == PTRACE_EVENT_STOP)
		return reason.si_signo == SIGTRAP ? STOP_INTERRUPT : STOP_JOB_CONTROL;
	if (reason.si_signo == SIGTRAP && reason.si_code == SYSCALL_STOP_CODE)
		return STOP_SYSCALL;
	stop->signal = reason.si_signo;
	return STOP_SIGNAL;
}

/* Returns the id of a thread with news, 0 if there is none, or -1 with errno. */
static pid_t peek(idtype_t type, pid_t id, int flags, bool *is_interrupt)
{
	siginfo_t event = { 0 };

	if (waitid(type, (id_t)id, &event, PEEK_FLAGS | flags))
		return -1;
	*is_interrupt = event.si_code == CLD_TRAPPED && event.si_status == INTERRUPT_STATUS;
	return event.si_pid;
}

static pid_t wait_for_news(pid_t tid, int flags, bool *is_interrupt)
{
	/* On any id, because a thread that execs takes its leader's. */
	if (kernel_has(KERNEL_WAIT_FLAGS))
		return peek(P_ALL, 0, __WALL | __WNOTHREAD | flags, is_interrupt);

	/* Without those flags, waitid sees only a process's first thread.  waitpid sees the
	 * others, but it consumes what it reports, which for a first thread could be the exit
	 * status of lspy's command. */
	pid_t found = peek(P_PID, tid, flags, is_interrupt);
	if (found >= 0 || errno != ECHILD)
		return found;
	return waitpid(tid, NULL, __WALL | flags);
}

/* Keeps errno. */
static bool is_seized(pid_t tid)
{
	int error = errno;
	bool obeys = !ptrace(PTRACE_INTERRUPT, tid, 0L, 0L);

	errno = error;
	return obeys;
}

void stop_poll(struct stop *stop, bool may_block)
{
	bool is_interrupt = false;

	/* The thread is stopping all the same, and must be met there to be released unharmed. */
	if (stop->failed_call) {
		stop->kind = ask_thread(stop);
		return;
	}

	pid_t found = wait_for_news(stop->tid, may_block ? 0 : WNOHANG, &is_interrupt);
	if (found < 0 && errno == ECHILD && !is_seized(stop->tid))
		stop->kind = STOP_GONE;
	else if (found < 0 && errno != EINTR)
		stop_note_failure(stop, "waitid");
	if (found <= 0)
		return;

	/* Only Linux's usual report is taken at its word.  One release of gVisor reports a stop
	 * as a death, and another leaves out the signal. */
	stop->tid = found;
	stop->kind = is_interrupt ? STOP_INTERRUPT : ask_thread(stop);
	if (stop->kind == STOP_NOT_YET)
		stop->kind = STOP_GONE;
}

void stop_ask(struct stop *stop)
{
	stop->kind = ask_thread(stop);
}

void stop_poll_finally(struct stop *stop)
{
	enum stop_kind found = ask_thread(stop);

	if (found == STOP_NOT_YET)
		return;
	stop_poll(stop, false);
	if (stop->kind != STOP_NOT_YET)
		return;
	errno = ETIMEDOUT;
	stop_note_failure(stop, "waitid");
	stop->kind = found;
}

bool stop_peek(pid_t tid, addr_t address, void *buffer, size_t size)
{
	errno = 0;
	for (size_t at = 0; at < size && !errno; at += sizeof(long)) {
		long word = ptrace(PTRACE_PEEKDATA, tid, address + at, 0L);

		memcpy((char *)buffer + at, &word, sizeof word);
	}
	return !errno;
}

bool stop_poke(pid_t tid, addr_t address, const void *buffer, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(long)) {
		long word;

		memcpy(&word, (const char *)buffer + at, sizeof word);
		if (ptrace(PTRACE_POKEDATA, tid, address + at, word))
			return false;
	}
	return true;
}
