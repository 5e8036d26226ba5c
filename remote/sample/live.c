#include "remote/sample/live.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

#include "remote/native/write_loop.h"
#include "remote/process/kernel.h"
#include "remote/process/syscalls.h"
#include "remote/sample/source.h"

/* How often lspy looks whether another tracer has let go. */
#define OTHER_TRACER_LOOK_NS (2 * NS_PER_MS)

enum {
	SETTLING_LOOKS = 20,
	SETTLING_LOOK_US = 50,
};

static const struct goal {
	int moves_max;       /* how often the thread may fall asleep or wake up under us */
	int64_t patience_ns; /* for a stop; a throttled thread can owe its cgroup some seconds */
	int64_t other_tracer_ns;
} goals[] = {
	[CAPTURE_IF_RUNNING] = { 0, 100 * NS_PER_MS, 0 },
	[CAPTURE_ANY_STATE] = { 3, 100 * NS_PER_MS, 0 },
	[CAPTURE_WHOLE] = { 31, 10 * NS_PER_SECOND, 2 * NS_PER_SECOND },
};

/* Methods that send the rest of a short write by themselves, by a way too long to run on paper. */
static const char *const write_loops[] = { "IO#write", "IO#flush", "IO.copy_stream" };

struct live_source {
	struct source source;
	struct tracer *tracer;
	struct live_capture *live;
	int64_t waits_for_tracer_until;

	/* The last one.  If it needs a repair, it lasts until the stack is named. */
	struct hold hold;

	/* Of the last raw sample. */
	enum {
		FOUND_NOTHING,
		FOUND_TRANSFER, /* and so did not stop the thread */
		FOUND_SLEEP,    /* in a call that was not known */
	} found;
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
	stop_history_clear(&thread->history);
	return true;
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

static bool may_hold(const struct live_source *source, const struct capture *capture)
{
	const char *obstacle = tracer_obstacle();

	if (capture->capturer->options.nonblocking || !source->live->hold_max_ns)
		return false;
	if (obstacle)
		notices_add(&capture->target->catalog->notices,
			    "%s: going on as with --nonblocking", obstacle);
	return !obstacle;
}

static enum capture_result begin_hold(struct live_source *source, pid_t tid, bool is_elsewhere)
{
	enum hold_result held = hold_take(&source->hold, source->tracer, tid, is_elsewhere,
					  goals[source->live->goal].patience_ns);

	source->live->waited_ns += source->hold.waited_ns;
	if (held == HOLD_TAKEN)
		return CAPTURE_DONE;
	return held == HOLD_REFUSED && errno != ESRCH ? CAPTURE_REFUSED : CAPTURE_MOVED;
}

static void release(struct live_source *source, struct capturer *capturer, struct thread *thread)
{
	capturer->held_ns += hold_release(&source->hold);
	thread->history.released_at = clock_now();
}

/* A thread whose transfer was cut stays held: only its stack tells whether it wants a repair. */
static void end_hold(struct live_source *source, struct capture *capture)
{
	struct hold *hold = &source->hold;
	struct transfer transfer;

	hold->needs_repair =
		transfer_find_cut(hold->tid, &hold->state, &transfer) &&
		!write_loop_sends_rest(hold->tid, &transfer, capture->target->space.memory);
	if (hold->needs_repair)
		source->source.runs = false;
	else
		release(source, capture->capturer, capture->thread);
}

static uint64_t count_slices(struct task *task)
{
	struct task_activity activity = { 0 };

	if (kernel_has(KERNEL_SCHEDSTAT))
		task_read_activity(task, &activity);
	return activity.slices;
}

static enum capture_result stop_runner(struct live_source *source, struct capture *capture)
{
	struct live_capture *live = source->live;
	struct task *task = &capture->thread->task;
	const struct hold *hold = &source->hold;
	bool is_elsewhere = live->stat.cpu != sched_getcpu();
	enum capture_result result = begin_hold(source, task->tid, is_elsewhere);

	if (result != CAPTURE_DONE)
		return result;

	bool has_execed = hold->tid != task->tid;
	live->call = hold->state.syscall;
	if (is_elsewhere && hold->was_slow && live->call >= 0)
		live->slices_at_slow_stop = count_slices(task);
	if (!has_execed)
		capture_held(capture, &hold->state);
	end_hold(source, capture);
	return has_execed ? CAPTURE_MOVED : CAPTURE_DONE;
}

static enum capture_result take_running(struct live_source *source, struct capture *capture)
{
	const struct space *space = &capture->target->space;
	struct stop_history *history = &capture->thread->history;
	const struct proc_syscall *transfer =
		stop_history_find_transfer(history, &source->live->stat, space->memory);

	if (!transfer && may_hold(source, capture))
		return stop_runner(source, capture);

	struct thread_state state = state_in_call(space->cpu, transfer);
	capture_walk(capture, &state, VIEW_UNHELD, NULL);
	if (!transfer)
		return CAPTURE_DONE;
	source->found = FOUND_TRANSFER;

	bool has_left = known_calls_find(&history->transfers, space->memory) != transfer;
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

static enum capture_result stop_sleeper(struct live_source *source, struct capture *capture)
{
	struct task *task = &capture->thread->task;
	struct task_activity during;
	enum capture_result result = begin_hold(source, task->tid, false);

	if (result != CAPTURE_DONE)
		return result;

	bool is_there = source->hold.tid == task->tid && task_read_activity(task, &during);
	if (is_there)
		capture_walk(capture, &source->hold.state, VIEW_HELD, NULL);
	end_hold(source, capture);
	if (!is_there)
		return CAPTURE_MOVED;
	source->live->activity = await_sleep(task, &during);
	return CAPTURE_DONE;
}

static bool has_not_run(struct task *task, const struct task_activity *before)
{
	struct task_activity now;

	return task_read_activity(task, &now) && task_activity_equal(before, &now);
}

/* `call` is NULL if it is not known. */
static bool stop_is_harmless(const struct live_capture *live, struct thread *thread,
			     const struct proc_syscall *call)
{
	pid_t tid = thread->task.tid;
	struct proc_stat stat;

	if (!task_read_stat(&thread->task, &stat))
		return false;
	if (stat.state != 'S')
		return stat.state == 'T';
	if (stop_history_is_only_guide())
		return stop_history_allows_stop(&thread->history, tid, call, live->was_just_awake);
	return call ? syscall_survives_stop(tid, call) : wchan_survives_stop(tid);
}

static enum capture_result take_sleeping(struct live_source *source, struct capture *capture)
{
	const struct space *space = &capture->target->space;
	struct live_capture *live = source->live;
	struct thread *thread = capture->thread;
	struct task *task = &thread->task;
	const struct proc_syscall *call = NULL;
	struct proc_syscall shown;

	if (!task_read_activity(task, &live->activity))
		return CAPTURE_MOVED;
	if (stop_history_is_only_guide())
		call = stop_history_find_sleep(&thread->history, space->memory);
	else if (task_read_syscall(task, &shown))
		call = &shown;
	else if (errno != EACCES && errno != EPERM && errno != ENOENT)
		return CAPTURE_MOVED;

	/* A stack that is cut now would stand for the whole sleep. */
	if (!call && live->will_come_back && stop_history_awaits_wchan(&thread->history, task->tid))
		return CAPTURE_MOVED;

	struct thread_state state = state_in_call(space->cpu, call);
	capture_walk(capture, &state, VIEW_UNHELD, NULL);

	bool lacks_registers = !call || walk_says(&capture->capturer->walk, WALK_UNKNOWN_REGISTER);
	bool is_stopped = lacks_registers && may_hold(source, capture) &&
			  stop_is_harmless(live, thread, call) &&
			  has_not_run(task, &live->activity);
	enum capture_result result = is_stopped ? stop_sleeper(source, capture) : CAPTURE_REFUSED;

	if (result == CAPTURE_DONE && stop_history_is_only_guide() && !call)
		source->found = FOUND_SLEEP;
	if (result != CAPTURE_REFUSED)
		return result;
	/* What was read belongs together only if the thread has not run meanwhile. */
	return has_not_run(task, &live->activity) ? CAPTURE_DONE : CAPTURE_MOVED;
}

static enum capture_result take_once(struct live_source *source, struct capture *capture)
{
	struct live_capture *live = source->live;
	struct thread *thread = capture->thread;

	source->found = FOUND_NOTHING;
	live->call = -1;
	live->slices_at_slow_stop = 0;

	/* Never stop a sleeper: look again whenever time has passed. */
	bool is_alive = live->has_stat || task_read_stat(&thread->task, &live->stat);
	live->has_stat = false;
	if (!is_alive || source->tracer->spent || capture->capturer->held_ns > live->hold_max_ns)
		return CAPTURE_MOVED;

	bool took_time = follow(capture->target, thread, &live->stat);
	if (!capture->target->space.modules.count)
		return CAPTURE_REFUSED;
	if (took_time && !task_read_stat(&thread->task, &live->stat))
		return CAPTURE_MOVED;

	stop_history_correct_state(&thread->history, &live->stat);
	source->source.runs = live->stat.state == 'R';
	if (source->source.runs)
		return take_running(source, capture);
	return live->goal == CAPTURE_IF_RUNNING ? CAPTURE_MOVED : take_sleeping(source, capture);
}

static bool met_other_tracer(const struct live_source *source, const struct capture *capture,
			     enum capture_result result)
{
	bool was_traced = source->live->stat.state == 't' ||
			  (result == CAPTURE_REFUSED && capture->target->space.modules.count);

	return was_traced && !capture->capturer->options.nonblocking;
}

static enum capture_result take(struct source *base, struct capture *capture)
{
	struct live_source *source = CONTAINER_OF(base, struct live_source, source);
	const struct timespec pause = clock_timespec(OTHER_TRACER_LOOK_NS);

	if (source->hold.tid) {
		capture_walk(capture, &source->hold.state, VIEW_HELD, NULL);
		return CAPTURE_DONE;
	}

	enum capture_result result = take_once(source, capture);
	while (met_other_tracer(source, capture, result) &&
	       clock_now() < source->waits_for_tracer_until) {
		nanosleep(&pause, NULL);
		result = take_once(source, capture);
	}
	return result;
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

static bool is_in_write_loop(const struct stack *stack)
{
	const struct function *innermost =
		stack->script.count ? stack->script.items[0].function : NULL;

	for (size_t i = 0; innermost && i < ARRAY_SIZE(write_loops); i++)
		if (innermost->kind == FUNCTION_RUBY &&
		    strcmp(innermost->name, write_loops[i]) == 0)
			return true;
	return false;
}

static void use_findings(struct live_source *source, struct capturer *capturer,
			 struct target *target, struct thread *thread)
{
	struct hold *hold = &source->hold;

	if (source->found == FOUND_TRANSFER)
		add_leaf_marker(&capturer->stack, target, "[large transfer]");
	if (source->found == FOUND_SLEEP)
		stop_history_add_sleep(&thread->history, thread->task.tid,
				       call_of_stop(&hold->state, &capturer->walk));
	if (!hold->tid)
		return;
	hold->needs_repair = !is_in_write_loop(&capturer->stack);
	if (hold->needs_repair)
		known_calls_add(&thread->history.transfers,
				call_of_stop(&hold->state, &capturer->walk));
}

static bool may_have_peer(const struct capturer *capturer, const struct live_capture *live)
{
	return capturer->options.requests.follows && live->stat.state != 'R' &&
	       !labels_get(&capturer->stack.labels, LABEL_WAIT);
}

enum capture_result live_capture(struct capturer *capturer, struct tracer *tracer,
				 struct target *target, struct thread *thread,
				 struct live_capture *live)
{
	const struct goal *goal = &goals[live->goal];
	struct live_source source = {
		.source = { .take = take,
			    .wants_whole = live->goal == CAPTURE_WHOLE,
			    .moves_max = goal->moves_max },
		.tracer = tracer,
		.live = live,
		.waits_for_tracer_until = clock_now() + goal->other_tracer_ns,
	};
	enum capture_result result = capture_from(capturer, target, thread, &source.source);

	if (result == CAPTURE_DONE)
		use_findings(&source, capturer, target, thread);
	if (source.hold.tid)
		release(&source, capturer, thread);
	if (result == CAPTURE_DONE && may_have_peer(capturer, live))
		peer_label_sleeper(&capturer->peers, &thread->task, target->space.memory,
				   &live->activity, &capturer->stack.labels);
	return result;
}
