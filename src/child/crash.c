#include "src/child/crash.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/signal_stack.h"
#include "remote/process/hold.h"
#include "remote/process/sentinel.h"
#include "src/cli/terminal.h"

enum {
	/* Address space that is given back after a crash, in case that was for lack of it. */
	RESERVE_SIZE = 8 << 20,
	/* A crash inside malloc leaves a lock that the saving would wait on for ever. */
	SAVING_SECONDS_MAX = 10,
	WATCHDOG_SIGNAL = SIGBUS,
};

static struct {
	struct signals *signals;
	void *reserve;
	timer_t watchdog;
	bool has_watchdog;
	volatile sig_atomic_t signal; /* of the crash */
} guard;

static void set_watchdog(time_t seconds)
{
	if (guard.has_watchdog)
		timer_settime(guard.watchdog, 0, &(struct itimerspec){ .it_value.tv_sec = seconds },
			      NULL);
}

static _Noreturn void see_command_out(void)
{
	static const char message[] =
		"lspy: crashed, and cannot save the profile; the command runs on\n";

	set_watchdog(0);
	terminal_leave();

	ssize_t written = write(STDERR_FILENO, message, strlen(message));
	(void)written;
	signals_await_child(guard.signals);
	sentinel_stop();
	_exit(guard.signals->child_status);
}

static void end_sampling(int signal)
{
	if (guard.signal)
		return;
	guard.signal = signal;
	if (guard.reserve != MAP_FAILED)
		munmap(guard.reserve, RESERVE_SIZE);
	set_watchdog(SAVING_SECONDS_MAX);
}

static void on_crash(int signal, siginfo_t *info, void *context)
{
	struct tracer *tracer = tracer_of_this_thread();
	bool is_sent =
		info->si_code == SI_USER || info->si_code == SI_QUEUE || info->si_code == SI_TKILL;

	(void)context;
	/* Nothing is broken if another process has merely sent the signal. */
	if (is_sent && info->si_pid != getpid()) {
		end_sampling(signal);
		return;
	}
	if (tracer) {
		if (tracer->hold)
			hold_release(tracer->hold);
		end_sampling(signal);
		tracer_abandon();
	}
	if (syscall(SYS_gettid) == getpid())
		see_command_out();

	/* The main thread would wait for this one for ever, so it is given the crash. */
	syscall(SYS_tgkill, getpid(), getpid(), WATCHDOG_SIGNAL);
	syscall(SYS_exit, 0);
}

void crash_guard(struct signals *signals)
{
	static struct signal_stack signal_stack;
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = WATCHDOG_SIGNAL };
	struct sigaction action = { .sa_sigaction = on_crash,
				    .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART };
	sigset_t faults;

	guard.signals = signals;
	guard.reserve = mmap(NULL, RESERVE_SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	guard.has_watchdog = !timer_create(CLOCK_MONOTONIC, &event, &guard.watchdog);
	signal_stack_use(&signal_stack);

	signals_get_faults(&faults);
	for (int signal = 1; signal < SIGRTMIN; signal++)
		if (sigismember(&faults, signal) == 1 || signal == SIGABRT)
			sigaction(signal, &action, NULL);
	sigprocmask(SIG_UNBLOCK, &faults, NULL);
}

const char *crash_cause(void)
{
	if (!guard.signal)
		return NULL;
	return alloc_has_failed() ? "out of memory" : strsignal(guard.signal);
}

void crash_note_saved(void)
{
	set_watchdog(0);
}
