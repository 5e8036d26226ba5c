#include "remote/process/hold.h"

#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "remote/process/syscalls.h"

#define SPIN_NS (100 * NS_PER_US)
#define DEADLINE_NS (100 * NS_PER_MS)

/* Ignored by default, so one that comes from outside changes nothing. */
#define ALARM_SIGNAL SIGURG

struct job {
	void (*run)(struct tracer *tracer, void *context);
	void *context;
	struct tracer tracer;
};

static void interrupt_wait(int signal)
{
	(void)signal;
}

/* A short time slice lets a thread preempt others as soon as it wakes (Linux 6.12).
 * Otherwise it would get a busy CPU only at places of the target's choosing. */
static void ask_for_punctual_wakeups(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t slice_ns, deadline, period;
	} attributes;

	prctl(PR_SET_TIMERSLACK, 1L);
	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) ||
	    attributes.policy != SCHED_OTHER)
		return;
	attributes.slice_ns = 500 * NS_PER_US;
	syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *tracer_main(void *argument)
{
	struct job *job = argument;
	pid_t tid = (pid_t)syscall(SYS_gettid);
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = ALARM_SIGNAL };
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, ALARM_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
	event._sigev_un._tid = tid;
	job->tracer.has_alarm = !timer_create(CLOCK_MONOTONIC, &event, &job->tracer.alarm);
	task_init(&job->tracer.self, getpid(), tid);
	ask_for_punctual_wakeups();
	job->run(&job->tracer, job->context);
	task_deinit(&job->tracer.self);
	if (job->tracer.has_alarm)
		timer_delete(job->tracer.alarm);
	return NULL;
}

void tracer_run(void (*run)(struct tracer *tracer, void *context), void *context)
{
	struct job job = { .run = run, .context = context };
	sigset_t job_control;
	pthread_t thread;

	sigaction(ALARM_SIGNAL, &(struct sigaction){ .sa_handler = interrupt_wait }, NULL);
	/* No signal for each stop. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP },
		  NULL);

	/* If lspy were suspended during a hold, the target would freeze with it. */
	sigemptyset(&job_control);
	sigaddset(&job_control, SIGTSTP);
	sigaddset(&job_control, SIGTTIN);
	sigaddset(&job_control, SIGTTOU);
	pthread_sigmask(SIG_BLOCK, &job_control, &job.tracer.asleep);
	if (pthread_create(&thread, NULL, tracer_main, &job))
		out_of_memory();
	pthread_join(thread, NULL);
	/* The join returns a moment before the kernel lets go of the tracee. */
	while (job.tracer.spent && !syscall(SYS_tgkill, getpid(), job.tracer.self.tid, 0))
		usleep(1);
	pthread_sigmask(SIG_SETMASK, &job.tracer.asleep, NULL);
}

/* It repeats, in case it first rings just before the wait begins. */
static void set_alarm(struct hold *hold, int64_t ns)
{
	struct itimerspec times = { clock_timespec(ns), clock_timespec(ns) };

	hold->alarm_set = !timer_settime(hold->tracer->alarm, 0, &times, NULL) && ns;
}

/* Waits on any id, because a thread that execs takes its leader's.  WNOWAIT
 * leaves a signal with the thread, so that it survives lspy's death. */
static bool poll_stop(siginfo_t *event, int flags)
{
	event->si_pid = 0;
	return !waitid(P_ALL, 0, event,
		       WSTOPPED | WEXITED | WNOWAIT | __WALL | __WNOTHREAD | flags) &&
	       event->si_pid;
}

static bool await_stop(struct hold *hold, siginfo_t *event, bool elsewhere)
{
	int64_t start = hold->since;

	while (elsewhere && clock_now() - start < SPIN_NS)
		if (poll_stop(event, WNOHANG))
			return true;
	if (hold->tracer->has_alarm)
		set_alarm(hold, DEADLINE_NS);

	while (!poll_stop(event, hold->alarm_set ? 0 : WNOHANG)) {
		if (clock_now() - start >= DEADLINE_NS)
			return false;
		if (!hold->alarm_set)
			usleep(1);
	}
	/* Until now it was waiting for a CPU, which it would have done anyway. */
	hold->since = clock_now();
	return true;
}

enum hold_result hold_take(struct hold *hold, struct tracer *tracer, pid_t tid, bool elsewhere)
{
	siginfo_t event;

	*hold = (struct hold){ .tracer = tracer };
	if (tracer->spent)
		return HOLD_MISSED;
	if (ptrace(PTRACE_SEIZE, tid, 0L, 0L))
		return HOLD_REFUSED;
	hold->since = clock_now();
	if (ptrace(PTRACE_INTERRUPT, tid, 0L, 0L) || !await_stop(hold, &event, elsewhere) ||
	    event.si_code != CLD_TRAPPED) {
		tracer->spent = true;
		return HOLD_MISSED;
	}

	bool is_event = event.si_status >> 8 == PTRACE_EVENT_STOP;
	bool is_job_control = is_event && (event.si_status & 0xff) != SIGTRAP;
	hold->tid = event.si_pid;
	hold->signal = is_event ? 0 : event.si_status;
	if (!registers_read(hold->tid, &hold->state)) {
		hold_release(hold);
		return HOLD_MISSED;
	}
	/* It has only just entered the call, since it was seen running. */
	hold->restart = !is_job_control && hold->state.failed_with_eintr &&
			syscall_needs_restart(hold->state.syscall);
	return HOLD_TAKEN;
}

int64_t hold_release(struct hold *hold)
{
	if (!hold->tid)
		return 0;

	if (hold->restart)
		registers_restart_syscall(hold->tid, &hold->state, hold->signal);

	/* Measured first: the thread may well take our CPU as soon as it is free. */
	int64_t held = clock_now() - hold->since;
	/* A thread killed meanwhile is hidden from its parent until the tracer ends. */
	if (ptrace(PTRACE_DETACH, hold->tid, 0L, (long)hold->signal))
		hold->tracer->spent = true;
	hold->tid = 0;
	if (hold->alarm_set)
		set_alarm(hold, 0);
	return held;
}
