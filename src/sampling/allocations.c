#include "src/sampling/allocations.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "remote/target.h"

#define WINDOW_NS (10 * NS_PER_US)

/* A window that took longer was interrupted, and the thread has moved on since. */
#define WINDOW_MAX_NS (500 * NS_PER_US)

/* More than this of the samples in trouble is worth a warning. */
#define NOTABLE_SHARE 0.25

/* Small objects leave no debt at all, and large ones show theirs only for a part of the time. */
#define INDEBTED_SHARE_MAX 0.1

/* The collector points at the very line, which is worth an error of this much in a share. */
#define SHARE_ERROR_BORNE 0.03

/* A larger error in a share is worth a warning. */
#define SHARE_ERROR_NOTABLE 0.1

/* No true total is this large, and so sums of them cannot overflow. */
#define AMOUNT_MAX 1e15

enum {
	/* LuaJIT charges a large object to those who allocate after it. */
	LARGE_DEBT = 2048,

	/* A smaller heap is swept so often that most windows have a sweep in them. */
	SMALL_HEAP = 1 << 20,

	COLLECTOR_SAMPLES_MIN = 30,
	SAMPLES_WANTED = 100,
	CALLERS_SEARCHED = 4,
};

static const struct profile_value_type bytes = { "alloc_space", "bytes" };
static const struct profile_value_type objects = { "alloc_objects", "count" };

enum method {
	BY_WINDOW,
	BY_COLLECTOR,
	METHOD_COUNT
};

struct weights {
	uint32_t stack, labels;

	int64_t samples[METHOD_COUNT];
	double weight[METHOD_COUNT];
};

/* Of one process, since it was last settled. */
struct allocator {
	int64_t pid;

	struct recorded recorded;
	struct table stacks; /* of struct weights */
	uint64_t last_count; /* 0 before the first reading */
	int64_t last_sampled_at;
	double risen; /* between readings */
	double rates; /* the sum over `windows` */
	int64_t windows, running_ns;
};

static struct allocations *allocations_of(const struct hook *hook)
{
	return CONTAINER_OF(hook, struct allocations, hook);
}

static struct allocator *allocator_of(struct allocations *allocations, pid_t pid)
{
	struct allocator fresh = { pid, .stacks = TABLE_OF(struct weights, samples) };

	return table_get_or_add(&allocations->processes, &fresh);
}

/* The first runtime that is met decides what the profile counts.  0 if there is no such counter. */
static uint64_t read_count(struct allocations *allocations, struct target *target,
			   struct vm_counters *counters)
{
	target_read_counters(target, counters);

	const struct profile_value_type *type = counters->objects_made        ? &objects
						: counters->is_exact_in_bytes ? &bytes
									      : NULL;
	if (!type)
		return 0;
	if (!allocations->type)
		allocations->type = type;
	allocations->has_met_other_type |= type != allocations->type;
	if (type != allocations->type)
		return 0;
	return type == &objects ? counters->objects_made : counters->heap_bytes;
}

static void note_count(struct allocator *allocator, uint64_t count)
{
	if (allocator->last_count && count > allocator->last_count)
		allocator->risen += (double)(count - allocator->last_count);
	if (count)
		allocator->last_count = count;
}

/* A thread that wants our CPU runs only if we leave it. */
static void await_window_end(int64_t end, bool shares_cpu)
{
	struct timespec nap = clock_timespec(WINDOW_NS);

	if (shares_cpu)
		nanosleep(&nap, NULL);
	while (clock_now() < end)
		continue;
}

static void open_window(struct hook *hook, struct tree_process *process, bool shares_cpu)
{
	struct allocations *allocations = allocations_of(hook);
	struct vm_counters counters;

	/* The clock is read first, so that no delay can make growth seem faster than it was. */
	int64_t start = clock_now();
	uint64_t before = read_count(allocations, &process->target, &counters);

	allocations->window.is_usable = allocations->window.is_indebted = false;
	if (!before)
		return;
	await_window_end(clock_now() + WINDOW_NS, shares_cpu);

	uint64_t after = read_count(allocations, &process->target, &counters);
	int64_t length = clock_now() - start;
	note_count(allocator_of(allocations, process->target.pid), after);

	/* If a Lua heap has shrunk, a sweep hides what was allocated. */
	allocations->window.is_usable = after >= before && length <= WINDOW_MAX_NS;
	allocations->window.rate = (double)(after - before) / (double)length;
	allocations->window.is_indebted = counters.debt >= LARGE_DEBT;
	allocations->window.is_in_cycle = counters.is_in_cycle;
	allocations->has_small_steps = counters.collects_in_small_steps;
	allocations->has_small_heap = counters.heap_bytes < SMALL_HEAP;
	allocations->counts.disturbed += shares_cpu || length > WINDOW_MAX_NS;
}

static bool was_asked_to_collect(const struct stack *stack)
{
	for (size_t i = 0; i < MIN(stack->frames.count, (size_t)CALLERS_SEARCHED); i++) {
		const char *name = stack->frames.items[i].function->name;

		if (!strcmp(name, "collectgarbage") || !strcmp(name, "lua_gc"))
			return true;
	}
	return false;
}

/* Returns whether the stack ended in the collector. */
static bool cut_collector(struct stack *stack)
{
	const char *state = labels_get(&stack->labels, LABEL_VM_STATE);
	bool is_collecting = state && !strcmp(state, VM_STATE_GC);
	size_t end = 0;

	labels_set(&stack->labels, LABEL_VM_STATE, "");
	if (!is_collecting)
		return false;
	while (end < stack->frames.count &&
	       strcmp(stack->frames.items[end].function->name, MARKER_GC) != 0)
		end++;
	if (end + 1 >= stack->frames.count)
		return true;
	stack->frames.count -= end + 1;
	memmove(stack->frames.items, stack->frames.items + end + 1,
		stack->frames.count * sizeof *stack->frames.items);
	return true;
}

/* Native frames would not do: a sample in the collector has lost those above the script's. */
static uint32_t innermost_script_function(const struct stack *stack)
{
	for (size_t i = 0; i < stack->frames.count; i++) {
		const struct function *function = stack->frames.items[i].function;

		if (function->kind == FUNCTION_LUA && function->file)
			return function->id;
	}
	return UINT32_MAX;
}

static void add_weight(struct allocator *allocator, enum method method, double weight)
{
	struct weights key = { allocator->recorded.sample.stack,
			       .labels = allocator->recorded.sample.labels };
	struct weights *weights = table_get_or_add(&allocator->stacks, &key);

	weights->samples[method]++;
	weights->weight[method] += weight;
}

static void note_pace(const struct allocations *allocations, struct allocator *allocator)
{
	allocator->running_ns += allocations->ledger->interval_ns;
	if (allocations->window.is_usable) {
		allocator->windows++;
		allocator->rates += allocations->window.rate;
	}
}

static void weigh_sample(struct hook *hook, struct tree_process *process,
			 const struct sample_origin *origin, struct capturer *capturer)
{
	struct allocations *allocations = allocations_of(hook);
	struct allocator *allocator = allocator_of(allocations, process->target.pid);
	const struct ledger *ledger = allocations->ledger;
	struct stack *stack = &capturer->stack;
	bool is_collecting = cut_collector(stack);

	if (!labels_get(&stack->labels, LABEL_RUNTIME) || !allocator->last_count)
		return;
	allocations->counts.samples++;
	allocations->counts.beside_another += allocator->last_sampled_at == ledger->now;
	allocator->last_sampled_at = ledger->now;
	recorder_prepare(allocations->recorder, origin, stack, &allocator->recorded);

	uint32_t function = innermost_script_function(stack);
	if (is_collecting && !was_asked_to_collect(stack)) {
		allocations->counts.in_collector++;
		allocations->counts.indebted += allocations->window.is_indebted;
		add_weight(allocator, BY_COLLECTOR, 1);
		collector_check_add(&allocations->check, function, MEASURE_COLLECTOR, 1);
	}
	if (!is_collecting)
		note_pace(allocations, allocator);

	/* A collection that has begun since the window takes nothing from what was seen in it. */
	double rate = allocations->window.rate;
	if (!allocations->window.is_usable || rate <= 0)
		return;
	allocations->counts.with_growth++;
	add_weight(allocator, BY_WINDOW, rate);
	collector_check_add(&allocations->check, function, MEASURE_GROWTH, rate);
	if (allocations->window.is_in_cycle)
		collector_check_add(&allocations->check, function, MEASURE_GROWTH_IN_CYCLE, rate);
}

static bool is_notable(int64_t part, int64_t whole)
{
	return (double)part > NOTABLE_SHARE * (double)whole;
}

/* The collector points at the very line, but only one that works in small steps follows allocation
 * closely.  Ruby's and PUC Lua's work in a few long bursts, unless the heap is small. */
static enum method choose_method(const struct allocations *allocations)
{
	bool is_in_step = allocations->has_small_steps || allocations->has_small_heap;
	bool has_enough = allocations->counts.in_collector >= COLLECTOR_SAMPLES_MIN;
	bool is_unfair = (double)allocations->counts.indebted >
			 INDEBTED_SHARE_MAX * (double)allocations->counts.in_collector;

	if (allocations->type != &bytes || !is_in_step || !has_enough || is_unfair)
		return BY_WINDOW;

	struct share_errors errors = collector_check_errors(&allocations->check);
	bool misses_more = errors.of_collector > fmax(errors.of_window, SHARE_ERROR_BORNE);
	return misses_more ? BY_WINDOW : BY_COLLECTOR;
}

static double sum_weights(const struct allocator *allocator, enum method method)
{
	double sum = 0;

	for (uint32_t id = 1; id <= allocator->stacks.count; id++)
		sum += ((struct weights *)table_at(&allocator->stacks, id))->weight[method];
	return sum;
}

/* Lua counts only what is in use, so both of its estimates miss what a sweep has hidden. */
static double total_of(const struct allocations *allocations, const struct allocator *allocator)
{
	if (allocations->type == &objects || !allocator->windows)
		return allocator->risen;
	return fmax(allocator->risen,
		    allocator->rates / (double)allocator->windows * (double)allocator->running_ns);
}

static void add_values(struct allocations *allocations, const struct allocator *allocator)
{
	enum method method = choose_method(allocations);

	if (sum_weights(allocator, method) <= 0)
		method = BY_WINDOW;

	double sum = sum_weights(allocator, method);
	double total = fmin(total_of(allocations, allocator), AMOUNT_MAX);
	for (uint32_t id = 1; id <= allocator->stacks.count; id++) {
		const struct weights *weights = table_at(&allocator->stacks, id);

		if (weights->samples[method])
			profile_add_values(
				allocations->recorder->profile, weights->stack, weights->labels,
				(int64_t[]){ weights->samples[method],
					     llround(total * weights->weight[method] / sum) });
	}
}

static void allocator_clear(struct allocator *allocator)
{
	recorded_deinit(&allocator->recorded);
	table_deinit(&allocator->stacks);
}

static void settle(struct hook *hook, struct tree_process *process)
{
	struct allocations *allocations = allocations_of(hook);
	struct allocator *allocator = allocator_of(allocations, process->target.pid);
	struct vm_counters counters;

	note_count(allocator, read_count(allocations, &process->target, &counters));
	if (allocations->type)
		profile_set_last_type(allocations->recorder->profile, allocations->type);
	add_values(allocations, allocator);
	allocator_clear(allocator);
	*allocator =
		(struct allocator){ allocator->pid, .stacks = TABLE_OF(struct weights, samples),
				    .last_count = process->gone ? 0 : allocator->last_count };
}

static void describe_rest(const struct allocations *allocations, FILE *out)
{
	double error = collector_check_errors(&allocations->check).of_collector;

	if (error > SHARE_ERROR_NOTABLE)
		fprintf(out,
			"some functions ran mostly while the collector rested, so a share may be "
			"off by %.0f points; record for longer\n",
			100 * error);
}

static void describe(const struct hook *hook, FILE *out)
{
	const struct allocations *allocations = allocations_of(hook);
	bool by_collector = choose_method(allocations) == BY_COLLECTOR;
	int64_t used =
		by_collector ? allocations->counts.in_collector : allocations->counts.with_growth;
	int64_t samples = allocations->counts.samples;

	fprintf(out, "allocations are an estimate, from %" PRId64 " samples %s\n", used,
		by_collector ? "in the collector" : "before which the VM had just allocated");
	if (used < SAMPLES_WANTED)
		fputs("that is too few for more than a rough answer; record for longer, or raise "
		      "the rate with -r\n",
		      out);
	if (allocations->has_met_other_type)
		fprintf(out, "a profile has one unit, so the %s processes are left out\n",
			allocations->type == &bytes ? "Ruby" : "Lua");
	if (allocations->type == &bytes && allocations->has_small_heap)
		fputs("with a heap of under 1 MiB, code that allocates slowly gets more than its "
		      "share\n",
		      out);
	if (is_notable(allocations->counts.disturbed, samples))
		fputs("lspy had no CPU to itself, so the shares may be off by several points\n",
		      out);
	if (by_collector) {
		describe_rest(allocations, out);
		return;
	}
	fputs("functions that take turns within a tenth of a millisecond are blurred together\n",
	      out);
	if (is_notable(allocations->counts.beside_another, samples))
		fputs("several threads ran at once, so each also got some of the others' "
		      "allocations\n",
		      out);
}

void allocations_init(struct allocations *allocations, const struct ledger *ledger,
		      struct recorder *recorder)
{
	*allocations = (struct allocations){
		{ open_window, weigh_sample, settle, .describe = describe },
		ledger,
		recorder,
		.processes = TABLE_OF(struct allocator, recorded),
	};
	collector_check_init(&allocations->check);
	recorder_leave_values(recorder);
}

void allocations_deinit(struct allocations *allocations)
{
	for (uint32_t id = 1; id <= allocations->processes.count; id++)
		allocator_clear(table_at(&allocations->processes, id));
	table_deinit(&allocations->processes);
	collector_check_deinit(&allocations->check);
}
