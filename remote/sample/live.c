/* live.c - raw samples of a live thread: holding one that runs, and reading one that sleeps. */
#include <errno.h>
#include <sched.h>
#include <string.h>

#include "remote/process/kernel.h"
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
	struct caution *caution;

	/* Of the last raw sample. */
	enum {
		FOUND_NOTHING,
		FOUND_TRANSFER, /* and so did not stop the thread */
		FOUND_CUT,      /* the stop cut a transfer short */
		FOUND_SLEEP,    /* in a call that was not known */
	} found;
	struct thread_state stopped_at; /* for the last two */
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

static struct thread_state state_in_call(const struct cpu *cpu, const struct proc_syscall *call)
{
	struct thread_state state = THREAD_STATE_UNKNOWN;

	if (!call)
		return state;
	state.regs.pc = call->pc;
	state.syscall = call->number;
	regs_set(&state.regs, cpu->sp, call->sp);
	return state;
}

static bool may_hold(const struct capture *capture)
{
	const char *obstacle = tracer_obstacle();

	if (capture->capturer->options.nonblocking)
		return false;
	if (obstacle)
		notices_add(&capture->target->catalog->notices,
			    "%s: going on as with --nonblocking", obstacle);
	return !obstacle;
}

/* After the release, sees what the stop has done. */
static void review_stop(struct live_source *live, struct capture *capture,
			const struct thread_state *state, bool is_short)
{
	bool was_cut = is_short && transfer_was_cut(&capture->thread->task, state);

	caution_note_release(live->caution);
	live->stopped_at = *state;
	if (!was_cut)
		return;
	live->found = FOUND_CUT;
	live->sighting->transfers_cut++;
	transfer_note_seen(&live->caution->transfers);
}

static uint64_t count_slices(struct task *task)
{
	struct task_activity activity = { 0 };

	if (kernel_has(KERNEL_SCHEDSTAT))
		task_read_activity(task, &activity);
	return activity.slices;
}

static enum capture_result stop_runner(struct live_source *live, struct capture *capture)
{
	pid_t tid = capture->thread->task.tid;
	bool is_elsewhere = live->sighting->stat.cpu != sched_getcpu();
	AUTO(hold_release) struct hold hold;
	enum hold_result held = hold_take(&hold, live->tracer, tid, is_elsewhere);

	if (held != HOLD_TAKEN)
		return result_of_failed_hold(held);

	bool is_same_thread = hold.tid == tid;
	if (is_elsewhere && hold.was_slow && hold.state.syscall >= 0)
		live->sighting->slices_at_slow_stop = count_slices(&capture->thread->task);
	if (is_same_thread)
		capture_held(capture, &hold.state);

	bool is_short = transfer_is_short(&hold.state, capture->target->space.memory);
	capture->capturer->held_ns += hold_release(&hold);
	if (!is_same_thread)
		return CAPTURE_MOVED;
	live->sighting->call = hold.state.syscall;
	review_stop(live, capture, &hold.state, is_short);
	return CAPTURE_DONE;
}

static enum capture_result take_running(struct live_source *live, struct capture *capture)
{
	const struct space *space = &capture->target->space;
	struct transfer_risk risk = { .forbids_stop = true };

	if (may_hold(capture))
		risk = caution_judge_running(live->caution, &capture->thread->task,
					     &live->sighting->stat, space->memory);
	if (!risk.forbids_stop)
		return stop_runner(live, capture);

	struct thread_state state = state_in_call(space->cpu, risk.call);
	capture_walk_unheld(capture, &state, NULL);
	if (risk.is_inside)
		live->found = FOUND_TRANSFER;

	bool has_left = risk.call &&
			known_calls_find(&live->caution->cut_calls, space->memory) != risk.call;
	return has_left ? CAPTURE_MOVED : CAPTURE_DONE;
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

	bool is_short = transfer_is_short(&hold.state, capture->target->space.memory);
	capture->capturer->held_ns += hold_release(&hold);
	if (!is_there)
		return CAPTURE_MOVED;
	review_stop(live, capture, &hold.state, is_short);
	live->sighting->activity = await_sleep(task, &during);
	return CAPTURE_DONE;
}

static bool has_not_run(struct task *task, const struct task_activity *before)
{
	struct task_activity now;

	return task_read_activity(task, &now) && task_activity_equal(before, &now);
}

/* `call` is NULL if it is not known. */
static bool stop_is_harmless(struct live_source *live, struct task *task,
			     const struct proc_syscall *call)
{
	struct proc_stat stat;

	if (!task_read_stat(task, &stat))
		return false;
	if (stat.state != 'S')
		return stat.state == 'T';
	if (caution_is_blind())
		return caution_allows_blind_stop(live->caution, task, &stat, call,
						 live->sighting->was_just_awake);
	return call ? syscall_survives_stop(task, call) : syscall_channel_survives_stop(task);
}

static enum capture_result take_sleeping(struct live_source *live, struct capture *capture)
{
	const struct space *space = &capture->target->space;
	struct task_activity *activity = &live->sighting->activity;
	struct task *task = &capture->thread->task;
	const struct proc_syscall *call = NULL;
	struct proc_syscall shown;

	if (!task_read_activity(task, activity))
		return CAPTURE_MOVED;
	if (caution_is_blind())
		call = caution_recall_sleep(live->caution, space->memory);
	else if (task_read_syscall(task, &shown))
		call = &shown;
	else if (errno != EACCES && errno != EPERM && errno != ENOENT)
		return CAPTURE_MOVED;

	/* A stack that is cut now would stand for the whole sleep. */
	bool is_early =
		!call && live->sighting->caution && caution_awaits_channel(live->caution, task);
	if (is_early)
		return CAPTURE_MOVED;

	struct thread_state state = state_in_call(space->cpu, call);
	capture_walk_unheld(capture, &state, NULL);

	bool lacks_registers = !call || walk_says(&capture->capturer->walk, WALK_UNKNOWN_REGISTER);
	bool is_stopped = lacks_registers && may_hold(capture) &&
			  stop_is_harmless(live, task, call) && has_not_run(task, activity);
	enum capture_result result = is_stopped ? stop_sleeper(live, capture) : CAPTURE_REFUSED;

	if (result == CAPTURE_DONE && caution_is_blind() && !call && live->found == FOUND_NOTHING)
		live->found = FOUND_SLEEP;
	if (result != CAPTURE_REFUSED)
		return result;
	/* What was read belongs together only if the thread has not run meanwhile. */
	return has_not_run(task, activity) ? CAPTURE_DONE : CAPTURE_MOVED;
}

static enum capture_result take(struct source *source, struct capture *capture)
{
	struct live_source *live = CONTAINER_OF(source, struct live_source, source);
	struct sighting *sighting = live->sighting;
	struct task *task = &capture->thread->task;

	live->found = FOUND_NOTHING;
	sighting->call = -1;
	sighting->slices_at_slow_stop = 0;

	/* Never stop a sleeper: look again whenever time has passed. */
	bool is_alive = sighting->has_stat || task_read_stat(task, &sighting->stat);
	sighting->has_stat = false;
	if (!is_alive || live->tracer->spent)
		return CAPTURE_MOVED;

	bool took_time = follow(capture->target, capture->thread, &sighting->stat);
	if (!capture->target->space.modules.count)
		return CAPTURE_REFUSED;
	/* What was learnt of one program does not hold for the next. */
	if (took_time)
		caution_clear(live->caution);
	if (took_time && !task_read_stat(task, &sighting->stat))
		return CAPTURE_MOVED;

	caution_correct_state(live->caution, &sighting->stat);
	source->runs = sighting->stat.state == 'R';
	if (source->runs)
		return take_running(live, capture);
	return live->goal == CAPTURE_IF_RUNNING ? CAPTURE_MOVED : take_sleeping(live, capture);
}

/* The call in which the thread was stopped, with the way to it if the walk found all of that. */
static struct known_call call_of_stop(const struct thread_state *state, const struct walk *walk)
{
	struct known_call known = { .call = { .number = state->syscall, .pc = state->regs.pc } };
	bool is_usable = state->syscall >= 0 && walk->native_status == WALK_OK;

	memcpy(known.call.arguments, state->arguments, sizeof state->arguments);
	regs_get(&state->regs, walk->in.space->cpu->sp, &known.call.sp);
	for (size_t i = 1; is_usable && i < walk->native.count; i++) {
		const struct native_frame *frame = &walk->native.items[i];

		if (!frame->interrupted)
			*VEC_PUSH(known.returns) =
				(struct return_address){ frame->regs.pc, frame->sp };
	}
	return known;
}

static void add_leaf_marker(struct stack *stack, struct target *target, const char *name)
{
	size_t count = stack->frames.count;

	VEC_RESERVE(stack->frames, count + 1);
	memmove(stack->frames.items + 1, stack->frames.items, count * sizeof *stack->frames.items);
	stack->frames.items[0] =
		(struct frame){ .function = functions_marker(target->catalog->functions, name) };
	stack->frames.count++;
}

static void use_findings(struct live_source *live, struct capturer *capturer, struct target *target,
			 const struct task *task)
{
	if (live->found == FOUND_TRANSFER)
		add_leaf_marker(&capturer->stack, target, "[large transfer]");
	if (live->found == FOUND_CUT)
		caution_learn_cut(live->caution, call_of_stop(&live->stopped_at, &capturer->walk));
	if (live->found == FOUND_SLEEP)
		caution_learn_sleep(live->caution, task,
				    call_of_stop(&live->stopped_at, &capturer->walk));
}

enum capture_result capture_live(struct capturer *capturer, struct tracer *tracer,
				 struct target *target, struct thread *thread,
				 enum capture_goal goal, struct sighting *sighting)
{
	struct caution for_once = { 0 };
	struct live_source live = {
		.source = { .take = take,
			    .wants_whole = goal == CAPTURE_WHOLE,
			    .moves_max = moves_max[goal] },
		.tracer = tracer,
		.goal = goal,
		.sighting = sighting,
		.caution = sighting->caution ? sighting->caution : &for_once,
	};
	enum capture_result result = capture_from(capturer, target, thread, &live.source);

	if (result == CAPTURE_DONE)
		use_findings(&live, capturer, target, &thread->task);
	caution_clear(&for_once);
	return result;
}
