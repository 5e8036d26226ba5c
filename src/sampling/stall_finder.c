#include "src/sampling/stall_finder.h"

#include <sys/param.h>

#include "base/clock.h"
#include "remote/host.h"
#include "src/sampling/turn_clock.h"

enum {
	STACKS_KEPT = 128, /* of one turn; of more looks, so many are chosen by chance */

	/* A waiter may wake to ask for the GVL.  To get it and to queue again takes more. */
	SWITCHES_OF_ONE_WAIT = 1,
};

struct kept_stack {
	VEC(struct frame) frames;
	struct labels labels;
	enum walk_status status;
	bool runs;
};

/* A thread as its last sample has shown it. */
struct watched_thread {
	pid_t tid;
	int64_t sampled_at;
	struct turn turn;
	struct kept_stack stack;

	bool waited_for_gvl; /* at the last tick */
	uint64_t switches;   /* likewise */
};

struct watched_process {
	pid_t pid;
	char name[LABEL_VALUE_SIZE];
	struct catalog *catalog;
	VEC(struct watched_thread) threads;

	/* A fork stays within the handler that has made it, but is no part of the loop. */
	bool may_be_fork;

	struct turn_clock clock;
	pid_t tid; /* whose turn that is */
	int64_t first_queued_ns, last_queued_ns;
	uint64_t looks;
	struct kept_stack stacks[STACKS_KEPT];
};

static struct stall_finder *finder_of(struct hook *hook)
{
	return CONTAINER_OF(hook, struct stall_finder, hook);
}

static struct watched_process *watch(struct stall_finder *finder,
				     const struct tree_process *process)
{
	for (size_t i = 0; i < finder->processes.count; i++)
		if (finder->processes.items[i]->pid == process->target.pid)
			return finder->processes.items[i];

	struct watched_process *watched = xcalloc(1, sizeof *watched);
	watched->pid = process->target.pid;
	snprintf(watched->name, sizeof watched->name, "%s", process->name);
	watched->catalog = process->target.catalog;
	watched->may_be_fork = finder->ledger->ticks > 0;
	return *VEC_PUSH(finder->processes) = watched;
}

static void destroy_process(struct watched_process *watched)
{
	for (size_t i = 0; i < watched->threads.count; i++)
		free(watched->threads.items[i].stack.frames.items);
	free(watched->threads.items);
	for (size_t i = 0; i < STACKS_KEPT; i++)
		free(watched->stacks[i].frames.items);
	free(watched);
}

/* NULL if it has had no sample. */
static struct watched_thread *find_thread(const struct watched_process *watched, pid_t tid)
{
	for (size_t i = 0; i < watched->threads.count; i++)
		if (watched->threads.items[i].tid == tid)
			return &watched->threads.items[i];
	return NULL;
}

/* A module may be unloaded before the stack is used, so the frames go without theirs. */
static void keep_frames(struct kept_stack *kept, const struct frame *frames, size_t count)
{
	VEC_RESERVE(kept->frames, count);
	kept->frames.count = count;
	for (size_t i = 0; i < count; i++) {
		kept->frames.items[i] = frames[i];
		kept->frames.items[i].module = NULL;
		kept->frames.items[i].address = 0;
	}
}

static void add_sample(struct hook *hook, struct tree_process *process,
		       const struct sample_origin *origin, struct capturer *capturer)
{
	struct stall_finder *finder = finder_of(hook);
	struct watched_process *watched = watch(finder, process);
	struct watched_thread *thread = find_thread(watched, origin->tid);
	struct stack *stack = &capturer->stack;
	const char *runtime = labels_get(&stack->labels, LABEL_RUNTIME);

	if (!thread) {
		thread = VEC_PUSH(watched->threads);
		*thread = (struct watched_thread){ .tid = origin->tid };
	}
	thread->sampled_at = origin->began_at;
	thread->turn = capturer->walk.turn;
	keep_frames(&thread->stack, stack->frames.items, stack->frames.count);
	thread->stack.labels = stack->labels;
	thread->stack.status = stack->status;
	thread->stack.runs = origin->runs;
	if (!labels_get(&stack->labels, LABEL_THREAD_NAME))
		labels_set(&thread->stack.labels, LABEL_THREAD_NAME, origin->name);
	finder->has_seen_work |= runtime || thread->turn.state == TURN_BUSY;
	/* Or the session's own profile would grow for as long as lspy runs. */
	stack->frames.count = 0;
	stack->labels = (struct labels){ 0 };
}

/* Each kept stack gets an equal part of the stall's time. */
static void record_stall(struct recorder *recorder, const struct watched_process *watched,
			 const struct stall_facts *stall)
{
	int64_t count = (int64_t)MIN(watched->looks, STACKS_KEPT);
	const struct target target = { .pid = watched->pid };
	struct recorded recorded = { 0 };

	for (int64_t i = 0; i < count; i++) {
		const struct kept_stack *kept = &watched->stacks[i];
		const struct stack stack = { { kept->frames.items, kept->frames.count, 0 },
					     kept->status,
					     .labels = kept->labels };
		const struct sample_origin origin = { &target, watched->tid, .name = watched->name,
						      kept->runs };
		int64_t ns = stall->ns * (i + 1) / count - stall->ns * i / count;
		int64_t queued_ns = MIN(stall->queued_ns / count, ns);

		recorder_prepare(recorder, &origin, &stack, &recorded);
		recorder_emit(recorder, &(struct charge){ recorded.sample, 0, 1, ns - queued_ns });
		recorded.sample.labels = recorded.sample.queued_labels;
		if (queued_ns)
			recorder_emit(recorder,
				      &(struct charge){ recorded.sample, .ns = queued_ns });
	}
	recorder_update_names(recorder);
	recorded_deinit(&recorded);
}

/* `now` is the first look that does not show the turn, or 0 if there is none. */
static void end_turn(struct stall_finder *finder, struct watched_process *watched, int64_t now)
{
	const struct turn_clock *clock = &watched->clock;
	struct turn_span span =
		turn_clock_span(clock, now ? now : clock->last_at, finder->ledger->period_ns);
	struct recorder own;

	if (clock->turn.state != TURN_BUSY || watched->may_be_fork || watched->looks < 2 ||
	    span.ns <= finder->over_ns)
		return;
	recorder_init(&own, watched->catalog, PROFILE_WALL, finder->ledger->period_ns);

	const struct stall_facts stall = {
		watched->pid,
		span.start_ns + clock_read(CLOCK_REALTIME) - clock_now(),
		span.ns,
		MIN(MAX(watched->last_queued_ns - watched->first_queued_ns, 0), span.ns),
		now && clock->absent_at,
		own.profile,
	};
	record_stall(&own, watched, &stall);
	if (finder->all.profile)
		record_stall(&finder->all, watched, &stall);
	finder->found(finder, &stall);
	recorder_deinit(&own);
}

/* Reservoir sampling, so that a turn of any length takes the same memory. */
static void keep_look(struct watched_process *watched, const struct kept_stack *stack)
{
	uint64_t place = watched->looks;

	watched->looks++;
	if (place >= STACKS_KEPT)
		place = hash_word(hash_word(0, watched->looks), 0) % watched->looks;
	if (place >= STACKS_KEPT)
		return;

	struct kept_stack *kept = &watched->stacks[place];
	keep_frames(kept, stack->frames.items, stack->frames.count);
	kept->labels = stack->labels;
	kept->status = stack->status;
	kept->runs = stack->runs;
}

/* `thread` is the one whose turn it is, and may be NULL if the turn is not busy. */
static void look(struct stall_finder *finder, struct watched_process *watched,
		 const struct turn *turn, const struct tree_thread *thread, int64_t now)
{
	const struct watched_thread *seen =
		thread ? find_thread(watched, thread->thread.task.tid) : NULL;

	if (!turn_clock_continues(&watched->clock, turn)) {
		end_turn(finder, watched, now);
		watched->may_be_fork &= !watched->clock.last_at && turn->state == TURN_BUSY;
		watched->looks = 0;
		watched->first_queued_ns = thread ? thread->policy.queued_ns : 0;
	}
	turn_clock_look(&watched->clock, turn, now);
	if (turn->state != TURN_BUSY || !seen)
		return;
	watched->tid = seen->tid;
	watched->last_queued_ns = thread->policy.queued_ns;
	keep_look(watched, &seen->stack);
}

static void look_at_loop(struct stall_finder *finder, struct watched_process *watched,
			 const struct tree_process *process)
{
	const struct tree_thread *thread = tree_find_thread(process, watched->pid);
	const struct watched_thread *seen = find_thread(watched, watched->pid);
	int64_t now = finder->ledger->now;

	if (!thread || !seen || seen->turn.state == TURN_UNKNOWN)
		return;
	if (thread->policy.sampled_at == now)
		look(finder, watched, &seen->turn, thread, seen->sampled_at);
	else if (tree_thread_has_stayed(thread, now))
		look(finder, watched, &seen->turn, thread, now);
}

/* Returns any thread that waits for the GVL.  Sets whether one has done so since the last tick,
 * which shows that the holder has not let go meanwhile. */
static const struct tree_thread *find_waiter(struct watched_process *watched,
					     const struct tree_process *process,
					     bool *has_kept_waiting)
{
	const struct tree_thread *waiter = NULL;

	for (size_t i = 0; i < watched->threads.count; i++) {
		struct watched_thread *seen = &watched->threads.items[i];
		const struct tree_thread *thread = tree_find_thread(process, seen->tid);
		bool waits = thread->lock_wait.lock && thread->lock_wait.is_global;
		uint64_t switches = thread->policy.last.switches;

		if (waits)
			waiter = thread;
		*has_kept_waiting |= waits && seen->waited_for_gvl &&
				     switches - seen->switches <= SWITCHES_OF_ONE_WAIT;
		seen->waited_for_gvl = waits;
		seen->switches = switches;
	}
	return waiter;
}

/* The GVL is a loop whose handlers are threads.  It is busy while one keeps another waiting. */
static void look_at_gvl(struct stall_finder *finder, struct watched_process *watched,
			struct tree_process *process)
{
	bool has_kept_waiting = false;
	const struct tree_thread *waiter = find_waiter(watched, process, &has_kept_waiting);
	struct turn turn = { .state = TURN_IDLE, .pass = watched->clock.turn.pass };
	const struct tree_thread *holder = NULL;

	turn.pass += !has_kept_waiting;
	turn.handler = waiter ? target_find_holder(&process->target, &waiter->lock_wait) : 0;
	for (size_t i = 0; turn.handler && i < process->threads.count; i++)
		if (process->threads.items[i]->lock_wait.thread == turn.handler)
			holder = process->threads.items[i];
	if (holder && find_thread(watched, holder->thread.task.tid))
		turn.state = TURN_BUSY;
	look(finder, watched, &turn, holder, clock_now());
}

static void drop_gone_threads(struct watched_process *watched, const struct tree_process *process)
{
	size_t before = watched->threads.count;

	watched->threads.count = 0;
	for (size_t i = 0; i < before; i++) {
		struct watched_thread thread = watched->threads.items[i];

		if (tree_find_thread(process, thread.tid))
			*VEC_PUSH(watched->threads) = thread;
		else
			free(thread.stack.frames.items);
	}
}

static bool has_loop(const struct target *target)
{
	for (size_t i = 0; i < target->vms.count; i++)
		for (size_t k = 0; k < target->vms.items[i]->hosts.count; k++)
			if (target->vms.items[i]->hosts.items[k]->kind->has_loop)
				return true;
	return false;
}

static bool has_gvl(const struct target *target)
{
	for (size_t i = 0; i < target->vms.count; i++)
		if (target->vms.items[i]->runtime == &ruby_runtime)
			return true;
	return false;
}

bool stall_finder_knows(const struct target *target)
{
	return has_loop(target) || has_gvl(target) || target->starting.count;
}

static void end_tick(struct hook *hook, struct tree_process *process)
{
	struct stall_finder *finder = finder_of(hook);
	struct watched_process *watched = watch(finder, process);

	drop_gone_threads(watched, process);
	if (has_loop(&process->target))
		look_at_loop(finder, watched, process);
	else if (has_gvl(&process->target))
		look_at_gvl(finder, watched, process);
}

static void settle(struct hook *hook, struct tree_process *process)
{
	struct stall_finder *finder = finder_of(hook);
	size_t before = finder->processes.count;

	finder->processes.count = 0;
	for (size_t i = 0; i < before; i++) {
		struct watched_process *watched = finder->processes.items[i];

		if (!process->gone || watched->pid != process->target.pid) {
			*VEC_PUSH(finder->processes) = watched;
			continue;
		}
		end_turn(finder, watched, 0);
		destroy_process(watched);
	}
}

void stall_finder_init(struct stall_finder *finder)
{
	finder->hook = (struct hook){ .after = add_sample, .settle = settle, .end_tick = end_tick };
}

void stall_finder_deinit(struct stall_finder *finder)
{
	for (size_t i = 0; i < finder->processes.count; i++)
		destroy_process(finder->processes.items[i]);
	free(finder->processes.items);
	if (finder->all.profile)
		recorder_deinit(&finder->all);
}

void stall_finder_finish(struct stall_finder *finder)
{
	for (size_t i = 0; i < finder->processes.count; i++)
		end_turn(finder, finder->processes.items[i], 0);
}
