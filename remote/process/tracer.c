#include "remote/process/tracer.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/job.h"
#include "base/signal_stack.h"
#include "remote/process/kernel.h"
#include "remote/process/sentinel.h"

/* Ignored by default, so one that comes from outside changes nothing. */
#define ALARM_SIGNAL SIGURG

#define TIME_SLICE_NS (500 * NS_PER_US)

/* The longest that a repair can overlook a stop whose report the main thread has taken. */
#define REPAIR_ALARM_NS (20 * NS_PER_MS)

/* glibc names this field only from 2.41 on. */
#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

/* The semaphores hand all of this back and forth, so only one thread uses it at a time. */
static struct {
	struct tracer tracer;
	pid_t tid; /* 0 if there is no thread */
	bool has_thread, stays_behind;
	sem_t job_given, job_done;

	void (*run)(struct tracer *tracer, void *context);
	void *context;

	bool has_given_up;
	char obstacle[160];
} shared;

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

	long failed = syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0);
	if (failed || attributes.policy != SCHED_OTHER)
		return;
	attributes.slice_ns = TIME_SLICE_NS;
	syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void tracer_move_to_other_cpu(void)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof allowed, &allowed))
		return;

	cpu_set_t others = allowed;
	CPU_CLR(sched_getcpu(), &others);
	if (!sched_setaffinity(0, sizeof others, &others))
		sched_setaffinity(0, sizeof allowed, &allowed);
}

static void create_alarm(struct tracer *tracer)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = ALARM_SIGNAL };
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, ALARM_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
	event.sigev_notify_thread_id = shared.tid;
	tracer->has_alarm = !timer_create(CLOCK_MONOTONIC, &event, &tracer->alarm);
}

/* It repeats, in case it first rings just before the wait begins. */
bool tracer_set_alarm(const struct tracer *tracer, int64_t interval_ns)
{
	struct itimerspec times = { clock_timespec(interval_ns), clock_timespec(interval_ns) };

	return tracer->has_alarm && !timer_settime(tracer->alarm, 0, &times, NULL);
}

void tracer_read_activity(struct tracer *tracer)
{
	if (kernel_has(KERNEL_SCHEDSTAT))
		task_read_activity(&tracer->self, &tracer->activity);
	tracer->arrived_at = 0;
}

int64_t tracer_arrival(struct tracer *tracer)
{
	struct task_switches own;

	/* The kernel moves `last_ran` on whenever it books the time of a running thread. */
	if (!tracer->arrived_at && task_read_switches(&tracer->self, &own))
		tracer->arrived_at = own.last_ran - (own.run_ns - tracer->activity.run_ns);
	return tracer->arrived_at;
}

int64_t tracer_take_cpu_time(struct tracer *tracer)
{
	int64_t before = tracer->cpu_ns;

	tracer->cpu_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	return tracer->cpu_ns - before;
}

static void stay_behind(void)
{
	const struct tracer own = shared.tracer;
	struct repair *repair = sentinel_add_repair(own.unreleased);

	shared.stays_behind = true;
	sem_post(&shared.job_done);

	tracer_set_alarm(&own, REPAIR_ALARM_NS);
	repair_see_through(repair);
	if (own.has_alarm)
		timer_delete(own.alarm);
	sentinel_stop_again();
}

static void *serve(void *unused)
{
	static struct signal_stack signal_stack;
	struct tracer *tracer = &shared.tracer;

	(void)unused;
	shared.tid = (pid_t)syscall(SYS_gettid);
	signal_stack_use(&signal_stack);
	prctl(PR_SET_NAME, REPAIR_THREAD_NAME);
	tracer->cpu_ns = 0;
	tracer->activity = (struct task_activity){ 0 };
	create_alarm(tracer);
	task_init(&tracer->self, getpid(), shared.tid);
	ask_for_punctual_wakeups();
	for (bool is_last_job = false; !is_last_job;) {
		job_await(&shared.job_given);
		shared.run(tracer, shared.context);
		is_last_job = tracer->spent;
		if (tracer->unreleased)
			stay_behind();
		else
			sem_post(&shared.job_done);
	}
	return NULL;
}

/* Returns an error number. */
static int start_thread(void)
{
	pthread_t thread;

	sigaction(ALARM_SIGNAL, &(struct sigaction){ .sa_handler = interrupt_wait }, NULL);
	/* No signal for each stop. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP },
		  NULL);
	sem_init(&shared.job_given, 0, 0);
	sem_init(&shared.job_done, 0, 0);

	int error = job_start_thread(&thread, serve, NULL);
	if (!error)
		pthread_detach(thread);
	return error;
}

static void part_with_thread(void)
{
	struct tracer *tracer = &shared.tracer;

	/* A join would return a moment before the kernel lets go of the tracee. */
	while (!shared.stays_behind && !syscall(SYS_tgkill, getpid(), shared.tid, 0))
		usleep(1);
	sentinel_hold_is_over();
	task_deinit(&tracer->self);
	if (tracer->has_alarm && !shared.stays_behind)
		timer_delete(tracer->alarm);
	tracer->has_alarm = tracer->spent = shared.has_thread = shared.stays_behind = false;
	tracer->unreleased = 0;
	tracer->hold = NULL;
	shared.tid = 0;
}

static void hand_over_job(void)
{
	sem_post(&shared.job_given);
	job_await(&shared.job_done);
	if (shared.tracer.spent)
		part_with_thread();
}

static void run_without_thread(int error)
{
	struct tracer *tracer = &shared.tracer;

	if (!shared.has_given_up)
		snprintf(shared.obstacle, sizeof shared.obstacle,
			 "lspy cannot start a thread, at a process or memory limit (%s)",
			 strerror(error));
	task_init(&tracer->self, getpid(), getpid());
	tracer_take_cpu_time(tracer);
	shared.run(tracer, shared.context);
	task_deinit(&tracer->self);
}

void tracer_run(void (*run)(struct tracer *tracer, void *context), void *context)
{
	sigset_t job_control, before;

	sentinel_start(SENTINEL_APART);

	/* If lspy were suspended during a hold, the target would freeze with it. */
	sigemptyset(&job_control);
	sigaddset(&job_control, SIGTSTP);
	sigaddset(&job_control, SIGTTIN);
	sigaddset(&job_control, SIGTTOU);
	pthread_sigmask(SIG_BLOCK, &job_control, &before);
	shared.tracer.asleep = before;
	shared.run = run;
	shared.context = context;

	int error = shared.has_thread ? 0 : start_thread();
	shared.has_thread = !error;
	if (shared.has_thread && !shared.has_given_up)
		shared.obstacle[0] = '\0';
	if (shared.has_thread)
		hand_over_job();
	else
		run_without_thread(error);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

const char *tracer_obstacle(void)
{
	return shared.obstacle[0] ? shared.obstacle : NULL;
}

bool tracer_has_just_failed(void)
{
	return shared.tracer.failures_in_a_row;
}

void tracer_note_failure(struct tracer *tracer, const char *call, int error)
{
	tracer->failures_in_a_row++;
	if (tracer->failures_in_a_row != TRACER_FAILURES_IN_A_ROW_MAX)
		return;
	shared.has_given_up = true;
	snprintf(shared.obstacle, sizeof shared.obstacle,
		 "%d attempts in a row to stop a thread failed (%s: %s)",
		 TRACER_FAILURES_IN_A_ROW_MAX, call, strerror(error));
}

struct tracer *tracer_of_this_thread(void)
{
	return syscall(SYS_gettid) == shared.tid ? &shared.tracer : NULL;
}

_Noreturn void tracer_abandon(void)
{
	shared.tracer.spent = true;
	sem_post(&shared.job_done);
	for (;;)
		syscall(SYS_exit, 0);
}

static void retire(struct tracer *tracer, void *unused)
{
	(void)unused;
	tracer->spent = true;
}

void tracer_end(void)
{
	shared.run = retire;
	if (shared.has_thread)
		hand_over_job();
}
