#include "src/snapshots/heap_profile.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "formats/view/view.h"
#include "remote/target.h"
#include "remote/target/bulk_read.h"

/* No true row is this large, and so the sums cannot overflow. */
#define ROW_MAX (INT64_C(1) << 44)

/* A VM also counts buffers that no object leads to, such as its compiler's. */
enum {
	TOLERATED_BYTES = 1 << 20,
	TOLERATED_DIVISOR = 25,
};

struct builder {
	struct census census;
	struct profile *profile;
	enum profile_kind kind;
	struct table locations;
};

struct named_location {
	const char *name; /* the profile's own copy */
	uint32_t id;
};

static uint32_t location_of(struct builder *builder, const char *name)
{
	struct named_location key = { .name = profile_add_text(builder->profile, name) };
	struct named_location *location = table_get_or_add(&builder->locations, &key);
	struct profile_function function = { name[0] == '[' ? PROFILE_MARKER : builder->kind,
					     .name = name };

	if (!location->id)
		location->id = profile_add_location(
			builder->profile,
			&(struct profile_location){
				.function = profile_add_function(builder->profile, &function) });
	return location->id;
}

static void add_row(struct census *census, const struct census_row *row)
{
	struct builder *builder = CONTAINER_OF(census, struct builder, census);
	const int64_t values[] = { (int64_t)MIN(row->objects, (uint64_t)ROW_MAX),
				   (int64_t)MIN(row->bytes, (uint64_t)ROW_MAX) };
	uint32_t stack = 0;

	for (size_t i = 0; i < row->depth; i++)
		stack = profile_extend_stack(builder->profile, stack,
					     location_of(builder, row->names[i]));
	profile_add_values(builder->profile, stack, 0, values);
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
		err_hint(err, "if its workers do the work, give the pid of one");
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

/* A process seldom has two runtimes.  If so, each says what it has accounted for. */
static bool add_vm(struct builder *builder, struct vm *vm, struct err *err)
{
	struct vm_counters before = { 0 }, after = { 0 };

	if (!vm->runtime->read_counters(vm, &before))
		return true;
	builder->census = (struct census){ .add = add_row };
	builder->kind = vm->runtime == &ruby_runtime ? PROFILE_RUBY : PROFILE_LUA;
	vm->runtime->take_census(vm, &builder->census);
	vm->runtime->read_counters(vm, &after);

	bool has_changed = before.heap_bytes != after.heap_bytes ||
			   before.objects_made != after.objects_made ||
			   before.collections != after.collections;
	add_comments(builder->profile, &builder->census, has_changed);
	/* In a heap that changes, an object may be gone by the time that it is measured again. */
	if (has_changed || !(builder->census.has_wrong_sizes || misses_total(&builder->census, vm)))
		return true;
	err_set(err, "%s: the sizes of its objects are not as lspy expects",
		image_path(vm->module->image));
	return err_hint(err,
			"if a second try says the same, lspy cannot measure this build's heap");
}

static struct profile *read_heaps(struct target *target, struct err *err)
{
	static const struct profile_value_type types[] = { { "inuse_objects", "count" },
							   { PROFILE_HEAP_TYPE, "bytes" } };
	struct vm_counters counters;

	if (!check_memory(0, err))
		return NULL;
	find_states(target);
	target_read_counters(target, &counters);
	if (!check_memory(MIN(counters.heap_bytes, space_writable_size(&target->space)), err))
		return NULL;

	AUTO(profile_destroy)
	struct profile *profile = profile_create_typed(types, ARRAY_SIZE(types), 0);
	struct builder builder = { .profile = profile,
				   .locations = TABLE_OF(struct named_location, id) };
	profile_set_time(profile, clock_read(CLOCK_REALTIME), 0);

	bool fits = true;
	for (size_t i = 0; fits && i < target->vms.count; i++)
		fits = add_vm(&builder, target->vms.items[i], err);
	table_deinit(&builder.locations);
	if (!fits)
		return NULL;
	if (profile_sample_count(profile))
		return TAKE(profile);
	explain_no_heap(target, err);
	return NULL;
}

struct profile *heap_profile_take(struct target *target, struct err *err)
{
	AUTO(bulk_read) struct bulk_read bulk;

	memory_guard_volunteer();
	bulk_read_begin(&bulk, &target->space);

	AUTO(profile_destroy) struct profile *profile = read_heaps(target, err);
	if (bulk_read_check(&bulk, err))
		return TAKE(profile);
	err_prefix(err, "cannot read the heap of process %d", target->pid);
	return NULL;
}
