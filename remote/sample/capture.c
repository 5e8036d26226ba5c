#include "remote/sample/capture.h"

#include <sys/param.h>

#include "base/clock.h"
#include "remote/sample/source.h"

/* Long enough for a released thread to get back onto its CPU and move on. */
#define LET_RUN_NS (30 * NS_PER_US)

/* Why a raw sample is taken again. */
enum retry {
	RETRY_NONE,
	RETRY_MISS,         /* the copy lacked something, so the next walk is held */
	RETRY_TRANSITION,   /* a VM was between two states */
	RETRY_MODULE_GONE,  /* a module in the stack is no longer what it was */
	RETRY_TABLES,       /* a module's unwind tables are not open yet */
	RETRY_NEW_CODE,     /* the walk met an address that the mappings lack */
	RETRY_NO_REGISTERS, /* and no VM either, so only the mappings can show that one has come */
	RETRY_VM,           /* a VM asked to be prepared */
	RETRY_STALE,
	RETRY_HIDDEN_FRAMES, /* they took the room of those that are shown */
	RETRY_CUT,
	RETRY_COUNT,
};

/* How often a capture has tried again, for each reason. */
struct retries {
	int counts[RETRY_COUNT];
	int moves;
};

static void let_run(struct capture *capture, int times)
{
	struct timespec pause = clock_timespec(LET_RUN_NS * times);

	(void)capture;
	nanosleep(&pause, NULL);
}

static void open_tables(struct capture *capture, int times)
{
	(void)times;
	unwinder_open_tables(&capture->capturer->unwinder, &capture->capturer->walk.in);
}

static void forget_module(struct capture *capture, int times)
{
	(void)times;
	target_refresh(capture->target);
}

/* Beyond this, hidden frames count too: they must not make the pause endless. */
static size_t deepest_walk(const struct capturer *capturer)
{
	enum {
		FRAMES_FOR_EACH_SHOWN = 4,
		FRAMES_IN_ANY_CASE = 4096,
	};

	return FRAMES_FOR_EACH_SHOWN * capturer->options.max_depth + FRAMES_IN_ANY_CASE;
}

static void walk_deeper(struct capture *capture, int times)
{
	struct capturer *capturer = capture->capturer;

	(void)times;
	capturer->walk.in.max_depth = MIN(2 * capturer->walk.in.max_depth, deepest_walk(capturer));
}

static void catch_up(struct target *target, bool prepares_all_vms)
{
	int64_t start = clock_now();

	target_refresh(target);
	target_prepare_vms(target, prepares_all_vms);

	int64_t end = clock_now();
	budget_spend(&target->upkeep, end, end - start);
}

static bool vm_asks(const struct capturer *capturer)
{
	return !capturer->unwinder.unknown_code && walk_says(&capturer->walk, WALK_UNPREPARED);
}

static void reread_mappings(struct capture *capture, int times)
{
	(void)times;
	catch_up(capture->target, vm_asks(capture->capturer));
}

static const struct retry_rule {
	int most; /* in one capture */
	bool costs_upkeep, rereads_mappings;
	/* It may void the walk, since modules and VMs may be gone after it.  May be NULL. */
	void (*remedy)(struct capture *capture, int times);
} retry_rules[RETRY_COUNT] = {
	[RETRY_MISS] = { .most = 1 },
	[RETRY_TRANSITION] = { 8, .remedy = let_run },
	[RETRY_MODULE_GONE] = { 4, .rereads_mappings = true, .remedy = forget_module },
	[RETRY_TABLES] = { 32, .remedy = open_tables },
	[RETRY_NEW_CODE] = { 3, .costs_upkeep = true, .rereads_mappings = true,
			     .remedy = reread_mappings },
	[RETRY_NO_REGISTERS] = { 1, .costs_upkeep = true, .rereads_mappings = true,
				 .remedy = reread_mappings },
	[RETRY_VM] = { 3, .costs_upkeep = true, .rereads_mappings = true,
		       .remedy = reread_mappings },
	[RETRY_STALE] = { .most = 8 },
	[RETRY_HIDDEN_FRAMES] = { 16, .remedy = walk_deeper },
	[RETRY_CUT] = { 16, .remedy = let_run },
};

static bool is_used_up(const struct capture *capture, const struct retries *retries, enum retry why)
{
	const struct retry_rule *rule = &retry_rules[why];

	return retries->counts[why] == rule->most ||
	       (rule->rereads_mappings && capture->source->keeps_mappings);
}

static bool may_retry(const struct capture *capture, const struct retries *retries, enum retry why)
{
	if (retry_rules[why].costs_upkeep && !budget_allows(&capture->target->upkeep, clock_now()))
		return false;
	return !is_used_up(capture, retries, why);
}

void thread_init(struct thread *thread, pid_t pid, pid_t tid)
{
	*thread = (struct thread){ 0 };
	task_init(&thread->task, pid, tid);
}

void thread_deinit(struct thread *thread)
{
	task_deinit(&thread->task);
	stop_history_clear(&thread->history);
	copy_plan_deinit(&thread->plan);
	free(thread->name_pages.pages.items);
}

void capturer_init(struct capturer *capturer, const struct capture_options *options)
{
	*capturer = (struct capturer){ .options = *options, .cache = page_cache_create() };
	unwinder_init(&capturer->unwinder, cpu_of_host(), options->reference_unwinder);
	capturer->walk.in.memory = page_cache_memory(capturer->cache);
	capturer->walk.in.max_depth = options->max_depth;
	capturer->walk.in.requests = options->requests;
	capturer->walk.in.wants_locals = options->locals;
	peer_names_init(&capturer->peers);
	thread_init(&capturer->no_thread, 0, 0);
}

void capturer_deinit(struct capturer *capturer)
{
	peer_names_deinit(&capturer->peers);
	stack_deinit(&capturer->stack);
	walk_deinit(&capturer->walk);
	thread_deinit(&capturer->no_thread);
	unwinder_deinit(&capturer->unwinder);
	page_cache_destroy(capturer->cache);
}

/* A dlclose or an exec can put other code at the addresses of a module. */
static bool modules_are_current(const struct walk *walk)
{
	for (size_t i = 0; i < walk->native.count; i++) {
		struct module *module = walk->native.items[i].module;

		if (!module || module->checked_in == walk->in.serial)
			continue;
		if (!binary_is_at(module->binary, walk->in.memory, module->header))
			return false;
		module->checked_in = walk->in.serial;
	}
	return true;
}

/* The walk gave up in code or on a stack that may be newer than the mappings. */
static bool is_lost(const struct capturer *capturer)
{
	const struct walk *walk = &capturer->walk;

	if (capturer->unwinder.unknown_code)
		return true;
	if (walk->native_status != WALK_NO_UNWIND_INFO || !walk->native.count)
		return false;

	const struct native_frame *last = &walk->native.items[walk->native.count - 1];
	const struct mapping *stack = space_mapping_at(walk->in.space, last->sp);
	return !last->module || !stack || !stack->writable;
}

/* What the walk lacked, if that can still be supplied. */
static enum retry find_lack(const struct capture *capture, const struct retries *retries)
{
	const struct capturer *capturer = capture->capturer;
	const struct walk *walk = &capturer->walk;
	const bool lacks[RETRY_COUNT] = {
		[RETRY_TABLES] = capturer->unwinder.unopened,
		[RETRY_NEW_CODE] = is_lost(capturer),
		[RETRY_NO_REGISTERS] = walk->native_status == WALK_NOT_STOPPED && !walk->runs.count,
		[RETRY_VM] = vm_asks(capturer),
	};

	for (enum retry why = 0; why < RETRY_COUNT; why++)
		if (lacks[why] && may_retry(capture, retries, why))
			return why;
	return RETRY_NONE;
}

static enum retry name_walk(struct capture *capture, const struct retries *retries)
{
	struct capturer *capturer = capture->capturer;
	struct target *target = capture->target;
	struct walk *walk = &capturer->walk;

	page_cache_begin(capturer->cache, &capture->thread->name_pages, (struct addr_range){ 0 });

	bool is_current = !target->live.tid || modules_are_current(walk);
	if (!is_current) {
		stack_give_up(&capturer->stack, target, WALK_UNPREPARED);
		return RETRY_MODULE_GONE;
	}

	enum retry lack = find_lack(capture, retries);
	if (lack != RETRY_NONE)
		return lack;

	/* An address that even fresh mappings lack is no code at all. */
	bool mappings_are_fresh =
		retries->counts[RETRY_NEW_CODE] == retry_rules[RETRY_NEW_CODE].most;
	if (capturer->unwinder.unknown_code && mappings_are_fresh &&
	    walk->native_status == WALK_UNPREPARED)
		walk->native_status = WALK_BAD_FRAME;

	enum naming naming = stack_build(&capturer->stack, target, walk, capturer->options.filter,
					 capturer->options.max_depth);
	page_cache_end(capturer->cache, &capture->thread->name_pages);
	if (capturer->stack.has_room && walk->in.max_depth < deepest_walk(capturer))
		return RETRY_HIDDEN_FRAMES;
	return naming == NAMING_STALE ? RETRY_STALE : RETRY_NONE;
}

/* Walks and names the raw sample.  Unless it returns a retry that is still allowed, it leaves a
 * stack in the capturer. */
static enum retry examine(struct capture *capture, const struct source *source,
			  const struct retries *retries)
{
	const struct capturer *capturer = capture->capturer;
	bool is_walked = raw_finish_walk(capture);

	if (!is_walked)
		return RETRY_MISS;
	if (source->runs && walk_says(&capturer->walk, WALK_VM_IN_TRANSITION) &&
	    may_retry(capture, retries, RETRY_TRANSITION))
		return RETRY_TRANSITION;

	enum retry why = name_walk(capture, retries);
	bool is_cut = why == RETRY_NONE && capturer->stack.status != WALK_OK;
	return is_cut && source->runs && source->wants_whole ? RETRY_CUT : why;
}

static void count_sample(struct capturer *capturer, const struct capture *capture)
{
	if (capturer->walk.in.view == VIEW_COPY)
		capturer->counts.copied++;
	else
		capturer->counts.held++;
	if (capture->has_missed)
		capturer->counts.missed++;
	if (capture->is_unforeseen)
		capturer->counts.unforeseen++;
}

enum capture_result capture_from(struct capturer *capturer, struct target *target,
				 struct thread *thread, struct source *source)
{
	struct capture capture = { capturer, target, thread, .source = source };
	struct retries retries = { 0 };

	capturer->held_ns = 0;
	for (;;) {
		enum capture_result result = source->take(source, &capture);

		if (result == CAPTURE_MOVED && retries.moves < source->moves_max) {
			retries.moves++;
			continue;
		}
		if (result != CAPTURE_DONE)
			return result;

		enum retry why = examine(&capture, source, &retries);
		if (is_used_up(&capture, &retries, why))
			break;
		retries.counts[why]++;
		if (retry_rules[why].remedy)
			retry_rules[why].remedy(&capture, retries.counts[why]);
	}
	if (source->runs && capturer->walk.in.view != VIEW_UNHELD)
		count_sample(capturer, &capture);
	return CAPTURE_DONE;
}

struct still_source {
	struct source source;
	const struct thread_state *state;
};

static enum capture_result take_still(struct source *source, struct capture *capture)
{
	const struct still_source *still = CONTAINER_OF(source, struct still_source, source);

	capture_walk(capture, still->state, VIEW_UNHELD, NULL);
	return CAPTURE_DONE;
}

void capture_still(struct capturer *capturer, struct target *target, struct thread *thread,
		   const struct thread_state *state)
{
	struct still_source still = { { .take = take_still }, state };

	capture_from(capturer, target, thread, &still.source);
}
