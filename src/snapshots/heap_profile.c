#include "src/snapshots/heap_profile.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/label_rules.h"
#include "formats/view/resident_lines.h"
#include "formats/view/view.h"
#include "remote/heap/resident.h"
#include "remote/target.h"
#include "remote/target/bulk_read.h"

/* No true row is this large, and so the sums cannot overflow. */
#define ROW_MAX (INT64_C(1) << 44)

/* A refused VM is tried again only after a while. */
#define PAUSE_NS (300 * NS_PER_MS)

enum {
	/* A VM also counts buffers that no object leads to, such as its compiler's. */
	TOLERATED_BYTES = 1 << 20,
	TOLERATED_DIVISOR = 25,

	/* A heap that changes while it is read may show this many times its size, and lack this
	 * much of the least size that it had meanwhile.  One that stands still may lack less. */
	EXCESS_FACTOR_MAX = 2,
	CHANGING_LACK_PERCENT = 40,
	STILL_LACK_PERCENT = 10,

	/* A small heap can double and shrink again within one reading. */
	CHURN_BYTES = 4 << 20,
	CHURN_OBJECTS = 100000,
	ATTEMPTS = 4,
};

struct kept_row {
	uint32_t stack, labels;
	int64_t values[2];
};

/* One reading of one process.  Its rows wait here until it is known to be sound. */
struct attempt {
	struct census census; /* the one that is being taken */
	struct heap_profile *heap;
	struct target *target;
	struct vm *vm;
	enum profile_kind kind;
	struct vm_counters least; /* the smallest sizes that the VM has shown during the census */
	VEC(struct kept_row) rows;
	VEC(struct census) censuses;
	bool has_changed;
};

enum verdict {
	SOUND,
	WORTH_REPEATING,
	FAILED,
};

struct named_location {
	const char *name; /* the profile's own copy */
	uint32_t id;
};

static uint32_t location_of(struct attempt *attempt, const char *name)
{
	struct profile *profile = attempt->heap->profile;
	struct named_location key = { .name = profile_add_text(profile, name) };
	struct named_location *location = table_get_or_add(&attempt->heap->locations, &key);
	struct profile_function function = { name[0] == '[' ? PROFILE_MARKER : attempt->kind,
					     .name = name };

	if (!location->id)
		location->id = profile_add_location(
			profile, &(struct profile_location){
					 .function = profile_add_function(profile, &function) });
	return location->id;
}

static uint32_t labels_of(const struct attempt *attempt, const struct census_row *row)
{
	struct profile_label labels[2];
	char pid[sizeof "-2147483648"];
	size_t count = 0;

	snprintf(pid, sizeof pid, "%d", attempt->target->pid);
	if (row->hidden_type)
		labels[count++] = (struct profile_label){ PROFILE_CLASS_LABEL, row->hidden_type };
	if (attempt->heap->labels_pids)
		labels[count++] = (struct profile_label){ label_name(LABEL_PID), pid };
	return count ? profile_add_labels(attempt->heap->profile, labels, count) : 0;
}

static void add_row(struct census *census, const struct census_row *row)
{
	struct attempt *attempt = CONTAINER_OF(census, struct attempt, census);
	struct kept_row kept = { .labels = labels_of(attempt, row),
				 .values = { (int64_t)MIN(row->objects, (uint64_t)ROW_MAX),
					     (int64_t)MIN(row->bytes, (uint64_t)ROW_MAX) } };

	for (size_t i = 0; i < row->depth; i++)
		kept.stack = profile_extend_stack(attempt->heap->profile, kept.stack,
						  location_of(attempt, row->names[i]));
	*VEC_PUSH(attempt->rows) = kept;
	census->bytes += (uint64_t)kept.values[1];
}

static void comment(struct profile *profile, char *text)
{
	profile_add_comment(profile, text);
	free(text);
}

static void comment_share(struct profile *profile, const struct census *census)
{
	double share = view_percent((int64_t)census->found, (int64_t)census->expected);
	char excess[sizeof ", and for 1000000000000000000000.0% more"] = "";

	/* A heap that changes while it is read may show more than it ever held at once. */
	if (share >= 100.05)
		snprintf(excess, sizeof excess, ", and for %.1f%% more", share - 100);
	share = share > 100 ? 100 : share;
	if (!census->expected)
		profile_add_comment(profile, "the VM's own total could not be read");
	else if (census->measure == CENSUS_BYTES)
		comment(profile,
			xasprintf("accounts for %.1f%% of the %s that the VM counts%s", share,
				  view_bytes((int64_t)census->expected).text, excess));
	else
		comment(profile, xasprintf("accounts for %.1f%% of the %" PRIu64
					   " objects that the VM counts%s",
					   share, census->expected, excess));
}

static void add_comments(struct profile *profile, const struct census *census, bool has_changed)
{
	comment_share(profile, census);
	if (census->garbage_bytes)
		comment(profile, xasprintf("%s is garbage that has not been collected yet",
					   view_bytes((int64_t)census->garbage_bytes).text));
	if (census->pending)
		comment(profile,
			xasprintf("%" PRIu64 " timers or coroutines wait to begin, and stand "
				  "under " MARKER_PENDING,
				  census->pending));
	if (census->outside_bytes)
		comment(profile,
			xasprintf("another %s is in strings that the VM keeps outside its heap",
				  view_bytes((int64_t)census->outside_bytes).text));
	if (census->caveat)
		profile_add_comment(profile, census->caveat);
	if (has_changed)
		profile_add_comment(profile, "the heap changed while it was read, so short-lived "
					     "objects may be missing or misplaced");
	if (census->missed)
		comment(profile,
			xasprintf("%" PRIu64 " references led to no object, and were left out",
				  census->missed));
	if (census->unopened)
		comment(profile,
			xasprintf("the references of %" PRIu64 " objects could not be read, "
				  "so garbage cannot be told from what they hold",
				  census->unopened));
	if (census->unmeasured)
		comment(profile, xasprintf("%" PRIu64 " objects could not be measured, and count "
					   "without what they own",
					   census->unmeasured));
	if (census->is_cut)
		profile_add_comment(profile,
				    "the search met a limit, so a part of the heap is missing");
}

static bool check_memory(uint64_t heap_bytes, struct err *err)
{
	uint64_t needed = CENSUS_BASE_BYTES + heap_bytes / CENSUS_HEAP_DIVISOR;
	uint64_t spare = memory_guard_spare();

	if (spare >= needed)
		return true;
	err_set(err, "reading this heap may take %s of memory, but lspy has only %s to spare",
		view_bytes((int64_t)needed).text, view_bytes((int64_t)spare).text);
	return err_hint(err, "raise the container's memory limit, or run lspy from outside it");
}

static void find_states(struct target *target)
{
	for (size_t i = 0; i < target->vms.count; i++) {
		struct vm *vm = target->vms.items[i];

		if (vm->runtime->find_states)
			vm->runtime->find_states(vm, &(struct task_listing){ 0 });
	}
	target_prepare_vms(target, false);
}

static void explain_no_heap(const struct target *target, struct err *err)
{
	if (!target->vms.count && !target->refused.count) {
		err_set_kind(err, ERR_NO_SAMPLES, "process %d has no Lua or Ruby in it",
			     target->pid);
		err_hint(err, "if its workers do the work, add -s");
		return;
	}
	err_set_kind(err, ERR_NO_SAMPLES, "no heap was found in process %d", target->pid);
	err_hint(err, "its VM may not have started; `lspy inspect -p %d` shows what is known of it",
		 target->pid);
}

/* The objects of a heap that stood still and was read whole must add up to the VM's own total.  A
 * core file is excused, since it may show a large table in the midst of growing. */
static bool misses_total(const struct census *census, const struct vm *vm)
{
	uint64_t gap = MAX(census->found, census->expected) - MIN(census->found, census->expected);

	return census->measure == CENSUS_BYTES && vm->space->live && !census->missed &&
	       !census->is_cut && gap > TOLERATED_BYTES + census->expected / TOLERATED_DIVISOR;
}

static void note_size(struct attempt *attempt, const struct vm_counters *now)
{
	attempt->least.heap_bytes = MIN(attempt->least.heap_bytes, now->heap_bytes);
	attempt->least.objects = MIN(attempt->least.objects, now->objects);
}

static void watch_size(struct census *census)
{
	struct attempt *attempt = CONTAINER_OF(census, struct attempt, census);
	struct vm_counters now = { 0 };

	if (attempt->vm->runtime->read_counters(attempt->vm, &now))
		note_size(attempt, &now);
}

/* Half of a busy heap is often garbage that is collected during the reading, so what was found is
 * held against the smallest size that the heap had meanwhile. */
static bool lacks_much(const struct attempt *attempt, bool has_changed)
{
	const struct census *census = &attempt->census;
	bool is_bytes = census->measure == CENSUS_BYTES;
	uint64_t least = is_bytes ? attempt->least.heap_bytes : attempt->least.objects;
	uint64_t lack = least - MIN(census->found, least);

	if (census->is_cut)
		return false;
	/* A core file stands still, but may show a large table in the midst of growing. */
	if (has_changed || !attempt->target->space.live)
		return lack > least / 100 * CHANGING_LACK_PERCENT &&
		       lack > (is_bytes ? CHURN_BYTES : CHURN_OBJECTS);
	return lack > least / 100 * STILL_LACK_PERCENT && (!is_bytes || lack > TOLERATED_BYTES);
}

/* Ruby's objects are counted in their slots, so only Lua's bytes can be too many. */
static bool has_excess(const struct census *census, uint64_t bytes_after)
{
	uint64_t most = EXCESS_FACTOR_MAX * MAX(census->expected, bytes_after) + CHURN_BYTES;

	return census->measure == CENSUS_BYTES && census->found > most;
}

/* A process seldom has two runtimes.  If so, each says what it has accounted for. */
static enum verdict read_vm(struct attempt *attempt, struct vm *vm, struct err *err)
{
	struct vm_counters before = { 0 }, after = { 0 };
	const struct census *census = &attempt->census;

	if (!vm->runtime->read_counters(vm, &before))
		return SOUND;
	attempt->census = (struct census){ .add = add_row, .watch = watch_size };
	attempt->vm = vm;
	attempt->least = before;
	attempt->kind = vm->runtime == &ruby_runtime ? PROFILE_RUBY : PROFILE_LUA;
	vm->runtime->take_census(vm, &attempt->census);
	if (vm->runtime->read_counters(vm, &after))
		note_size(attempt, &after);
	*VEC_PUSH(attempt->censuses) = *census;

	bool has_changed = before.heap_bytes != after.heap_bytes ||
			   before.objects_made != after.objects_made ||
			   before.collections != after.collections ||
			   before.heap_bytes != attempt->least.heap_bytes ||
			   before.objects != attempt->least.objects;
	attempt->has_changed |= has_changed;
	/* In a heap that changes, an object may be gone by the time that it is measured again. */
	if (!has_changed && (census->has_wrong_sizes || misses_total(census, vm))) {
		err_set(err, "%s: the sizes of its objects are not as lspy expects",
			image_path(vm->module->image));
		err_hint(err,
			 "if a second try says the same, lspy cannot measure this build's heap");
		return FAILED;
	}
	if (!has_excess(census, after.heap_bytes) && !lacks_much(attempt, has_changed))
		return SOUND;
	err_set(err, "what was found in process %d is %.0f%% of what its VM counts",
		attempt->target->pid, 100 * (double)census->found / (double)census->expected);
	err_hint(err, has_changed ? "its heap changes too fast: try at a calmer time, or use --core"
				  : "its heap seems to be damaged");
	return has_changed ? WORTH_REPEATING : FAILED;
}

static enum verdict read_heaps(struct attempt *attempt, struct err *err)
{
	struct target *target = attempt->target;
	enum verdict verdict = SOUND;
	struct vm_counters counters;

	if (!check_memory(0, err))
		return FAILED;
	find_states(target);
	target_read_counters(target, &counters);
	if (!check_memory(MIN(counters.heap_bytes, space_writable_size(&target->space)), err))
		return FAILED;
	for (size_t i = 0; verdict == SOUND && i < target->vms.count; i++)
		verdict = read_vm(attempt, target->vms.items[i], err);
	if (verdict != SOUND || attempt->rows.count)
		return verdict;

	/* A VM that is compacting its heap fails lspy's checks for a moment. */
	explain_no_heap(target, err);
	return target->vms.count || target->refused.count ? WORTH_REPEATING : FAILED;
}

static void add_census(struct census *sum, const struct census *census)
{
	sum->measure = census->measure;
	sum->bytes += census->bytes;
	sum->found += census->found;
	sum->expected += census->expected;
	sum->missed += census->missed;
	sum->unopened += census->unopened;
	sum->unmeasured += census->unmeasured;
	sum->pending += census->pending;
	sum->garbage_bytes += census->garbage_bytes;
	sum->outside_bytes += census->outside_bytes;
	sum->is_cut |= census->is_cut;
	sum->caveat = census->caveat ? census->caveat : sum->caveat;
}

static void keep(struct heap_profile *heap, const struct attempt *attempt)
{
	for (size_t i = 0; i < attempt->rows.count; i++) {
		const struct kept_row *row = &attempt->rows.items[i];

		profile_add_values(heap->profile, row->stack, row->labels, row->values);
	}
	for (size_t i = 0; i < attempt->censuses.count; i++)
		add_census(&heap->sums[attempt->censuses.items[i].measure],
			   &attempt->censuses.items[i]);
	heap->has_changed |= attempt->has_changed;
	heap->processes++;
}

static enum verdict make_attempt(struct heap_profile *heap, struct target *target, struct err *err)
{
	struct attempt attempt = { .heap = heap, .target = target };
	struct resident resident = heap->resident;
	AUTO(bulk_read) struct bulk_read bulk;

	bulk_read_begin(&bulk, &target->space);

	enum verdict verdict = read_heaps(&attempt, err);
	if (verdict == SOUND) {
		target_refresh(target);
		resident_add(&resident, &target->space, attempt.censuses.items,
			     attempt.censuses.count);
	}
	if (!bulk_read_check(&bulk, err)) {
		err_prefix(err, "cannot read the heap of process %d", target->pid);
		verdict = FAILED;
	}
	if (verdict == SOUND) {
		heap->resident = resident;
		keep(heap, &attempt);
	}
	free(attempt.rows.items);
	free(attempt.censuses.items);
	return verdict;
}

bool heap_profile_add(struct heap_profile *heap, struct target *target, struct err *err)
{
	const struct timespec pause = clock_timespec(PAUSE_NS);

	memory_guard_volunteer();

	enum verdict verdict = make_attempt(heap, target, err);
	/* A core file is tried again too, since a check gives its notice only after several
	 * failures. */
	for (int made = 1; verdict == WORTH_REPEATING && made < ATTEMPTS; made++) {
		if (target->space.live) {
			nanosleep(&pause, NULL);
			target_refresh(target);
			target_retry_vms(target);
		}
		verdict = make_attempt(heap, target, err);
	}
	return verdict == SOUND;
}

void heap_profile_init(struct heap_profile *heap, bool labels_pids)
{
	static const struct profile_value_type types[] = { { "inuse_objects", "count" },
							   { PROFILE_HEAP_TYPE, "bytes" } };

	*heap = (struct heap_profile){ profile_create_typed(types, ARRAY_SIZE(types), 0),
				       .labels_pids = labels_pids,
				       .locations = TABLE_OF(struct named_location, id) };
	profile_set_time(heap->profile, clock_read(CLOCK_REALTIME), 0);
}

void heap_profile_guard(struct heap_profile *heap)
{
	profile_destroy(heap->profile);
	table_deinit(&heap->locations);
}

void heap_profile_finish(struct heap_profile *heap)
{
	if (heap->resident.processes)
		resident_lines_add_comments(heap->profile, &heap->resident);
	for (size_t measure = 0; measure < HEAP_MEASURE_COUNT; measure++)
		if (heap->sums[measure].bytes)
			add_comments(heap->profile, &heap->sums[measure], heap->has_changed);
}
