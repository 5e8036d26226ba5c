/* live.c - raw samples of a live thread: holding one that runs, and reading one that sleeps. */
#include <errno.h>
#include <sched.h>

#include "remote/process/syscalls.h"
#include "remote/sample/source.h"

enum {
	SETTLING_LOOKS = 20,
	SETTLING_LOOK_US = 50,
};

/* How often a thread may fall asleep or wake up under us before we give up. */
static const int moves_max[] = {
	[CAPTURE_IF_RUNNING] = 0,
	[CAPTURE_ANY_STATE] = 3,
	[CAPTURE_WHOLE] = 31,
};

struct live_source {
	struct source source;
	struct tracer *tracer;
	enum capture_goal goal;
	struct sighting *sighting;
};

/* Catches up with the process before the thread is held.  True if that took time. */
static bool follow(struct target *target, struct thread *thread, const struct proc_stat *stat)
{
	struct task *task = &thread->task;
	bool has_execed = stat->stack_start && stat->stack_start != target->space.stack_start;

	target->live.tid = task->tid;
	if (has_execed || !target->space.modules.count)
		target_restart(target);
	if (thread->generation == target->generation)
		return false;

	AUTO(free) char *status = proc_read_file("%d/task/%d/status", task->pid, task->tid);
	thread->inner_tid = proc_inner_id(status ? status : "", task->tid);
	thread->generation = target->generation;
	thread->thread_pointer = 0;
	return true;
}

static enum capture_result result_of_failed_hold(enum hold_result held)
{
	return held == HOLD_REFUSED && errno != ESRCH ? CAPTURE_REFUSED : CAPTURE_MOVED;
}

static enum capture_result take_running(struct live_source *live, struct capture *capture)
{
	if (capture->capturer->options.nonblocking) {
		capture_walk_unheld(capture, &THREAD_STATE_UNKNOWN, 0);
		return CAPTURE_DONE;
	}

	pid_t tid = capture->thread->task.tid;
	bool is_elsewhere = live->sighting->stat.cpu != sched_getcpu();
	AUTO(hold_release) struct hold hold;
	enum hold_result held = hold_take(&hold, live->tracer, tid, is_elsewhere);

	if (held != HOLD_TAKEN)
		return result_of_failed_hold(held);

	bool is_same_thread = hold.tid == tid;
	if (is_same_thread)
		capture_held(capture, &hold.state);
	capture->capturer->held_ns += hold_release(&hold);
	return is_same_thread ? CAPTURE_DONE : CAPTURE_MOVED;
}

static struct thread_state state_of_sleeper(const struct cpu *cpu, const struct proc_syscall *call)
{
	struct thread_state state = THREAD_STATE_UNKNOWN;

	state.regs.pc = call->pc;
	state.syscall = call->number;
	regs_set(&state.regs, cpu->sp, call->sp);
	return state;
}

/* After a stop the thread runs once more, just to go back to sleep.  If it has done no more than
 * that since `during`, its stack still holds, and this returns its new activity. */
static struct task_activity await_sleep(struct task *task, const struct task_activity *during)
{
	struct task_activity after;
	struct proc_stat stat;

	for (int look = 0; look < SETTLING_LOOKS; look++) {
		if (!task_read_stat(task, &stat) || stat.state != 'R')
			break;
		usleep(SETTLING_LOOK_US);
	}
	if (!task_read_activity(task, &after) || after.slices > during->slices + 1)
		return *during;
	return after;
}

static enum capture_result stop_sleeper(struct live_source *live, struct capture *capture)
{
	struct task *task = &capture->thread->task;
	struct task_activity during;
	AUTO(hold_release) struct hold hold;
	enum hold_result held = hold_take(&hold, live->tracer, task->tid, false);

	if (held != HOLD_TAKEN)
		return result_of_failed_hold(held);

	bool is_there = hold.tid == task->tid && task_read_activity(task, &during);
	if (is_there)
		capture_walk_held(capture, &hold.state);
	capture->capturer->held_ns += hold_release(&hold);
	if (!is_there)
		return CAPTURE_MOVED;
	live->sighting->activity = await_sleep(task, &during);
	return CAPTURE_DONE;
}

static bool has_not_run(struct task *task, const struct task_activity *before)
{
	struct task_activity now;

	return task_read_activity(task, &now) && task_activity_equal(before, &now);
}

/* `call` is NULL if /proc does not show it. */
static bool stop_is_harmless(struct task *task, const struct proc_syscall *call)
{
	struct proc_stat stat;

	if (!task_read_stat(task, &stat))
		return false;
	if (stat.state != 'S')
		return stat.state == 'T';
	return call ? syscall_survives_stop(task, call) : syscall_channel_survives_stop(task);
}

static enum capture_result take_sleeping(struct live_source *live, struct capture *capture)
{
	const struct capturer *capturer = capture->capturer;
	struct task_activity *activity = &live->sighting->activity;
	struct task *task = &capture->thread->task;
	struct thread_state state = THREAD_STATE_UNKNOWN;
	struct proc_syscall call;

	if (!task_read_activity(task, activity))
		return CAPTURE_MOVED;

	bool has_call = task_read_syscall(task, &call);
	if (has_call)
		state = state_of_sleeper(capture->target->space.cpu, &call);
	else if (errno != EACCES && errno != EPERM && errno != ENOENT)
		return CAPTURE_MOVED;
	capture_walk_unheld(capture, &state, 0);

	bool lacks_registers = !has_call || walk_says(&capturer->walk, WALK_UNKNOWN_REGISTER);
	if (lacks_registers && !capturer->options.nonblocking &&
	    stop_is_harmless(task, has_call ? &call : NULL) && has_not_run(task, activity)) {
		enum capture_result result = stop_sleeper(live, capture);

		if (result != CAPTURE_REFUSED)
			return result;
	}
	/* What was read belongs together only if the thread has not run meanwhile. */
	return has_not_run(task, activity) ? CAPTURE_DONE : CAPTURE_MOVED;
}

static enum capture_result take(struct source *source, struct capture *capture)
{
	struct live_source *live = CONTAINER_OF(source, struct live_source, source);
	struct sighting *sighting = live->sighting;
	struct task *task = &capture->thread->task;

	/* Never stop a sleeper: look again whenever time has passed. */
	bool is_alive = sighting->has_stat || task_read_stat(task, &sighting->stat);
	sighting->has_stat = false;
	if (!is_alive || live->tracer->spent)
		return CAPTURE_MOVED;

	bool took_time = follow(capture->target, capture->thread, &sighting->stat);
	if (!capture->target->space.modules.count)
		return CAPTURE_REFUSED;
	if (took_time && !task_read_stat(task, &sighting->stat))
		return CAPTURE_MOVED;

	source->runs = sighting->stat.state == 'R';
	if (source->runs)
		return take_running(live, capture);
	return live->goal == CAPTURE_IF_RUNNING ? CAPTURE_MOVED : take_sleeping(live, capture);
}

enum capture_result capture_live(struct capturer *capturer, struct tracer *tracer,
				 struct target *target, struct thread *thread,
				 enum capture_goal goal, struct sighting *sighting)
{
	struct live_source live = {
		.source = { .take = take,
			    .wants_whole = goal == CAPTURE_WHOLE,
			    .moves_max = moves_max[goal] },
		.tracer = tracer,
		.goal = goal,
		.sighting = sighting,
	};

	return capture_from(capturer, target, thread, &live.source);
}
