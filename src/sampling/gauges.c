#include "src/sampling/gauges.h"

#include <sys/param.h>

#include "base/clock.h"
#include "remote/process/procfs.h"
#include "remote/target.h"

#define INTERVAL_NS (100 * NS_PER_MS)

enum {
	PROCESSES_PER_INTERVAL = 4,
	READINGS_MAX = 256 << 10, /* on a timeline; they take 14 MB */
};

static void take_baseline(struct gauge_reading *baseline, const struct gauges *gauges)
{
	const struct gauge_reading *now = &gauges->last;

	if (!baseline->resident && !gauges->is_newcomer)
		baseline->resident = now->resident;
	if (baseline->vm_read_at)
		return;
	baseline->vm = now->vm;
	baseline->vm_read_at = now->vm_read_at;
	if (gauges->is_newcomer)
		baseline->vm.heap_bytes = 0;
}

static void add_to_timeline(struct profile *timeline, pid_t pid, const struct gauge_reading *now)
{
	size_t count;

	profile_readings(timeline, &count);
	if (count < READINGS_MAX)
		profile_add_reading(
			timeline,
			&(struct profile_reading){
				clock_read(CLOCK_REALTIME), pid, (int64_t)now->resident,
				(int64_t)now->vm.heap_bytes, (int64_t)now->vm.collections,
				(int64_t)now->vm.collection_ns, (int64_t)now->vm.objects_made });
}

void gauges_read(struct gauges *gauges, struct target *target, uint64_t resident,
		 struct profile *timeline)
{
	int64_t now = clock_now();
	struct vm_counters counters;

	if (!gauges->began_at || gauges->generation != target->generation)
		*gauges = (struct gauges){ .generation = target->generation,
					   .began_at = now,
					   .is_newcomer = gauges->is_newcomer };
	gauges->read_at = now;
	if (!resident)
		return;
	gauges->last.resident = resident;

	bool has_counters = target_read_counters(target, &counters);
	if (has_counters) {
		gauges->last.vm = counters;
		gauges->last.vm_read_at = clock_now();
	}
	take_baseline(&gauges->origin, gauges);
	take_baseline(&gauges->first, gauges);
	if (timeline)
		add_to_timeline(timeline, target->pid, &gauges->last);
}

/* The kernel divides each page among those that have it, so these sizes add up. */
void gauges_read_share(struct gauges *gauges, const struct target *target)
{
	uint64_t own =
		proc_read_size(0, "Pss", "%d/task/%d/smaps_rollup", target->pid, target->live.tid);

	if (!own || !gauges->last.resident)
		return;
	gauges->last.others_share = gauges->last.resident - MIN(own, gauges->last.resident);
	if (!gauges->knows_share) {
		gauges->origin.others_share =
			MIN(gauges->last.others_share, gauges->origin.resident);
		gauges->first.others_share = MIN(gauges->last.others_share, gauges->first.resident);
	}
	gauges->knows_share = true;
}

bool gauges_are_due(const struct gauges *gauges, int64_t now, size_t processes)
{
	return now - gauges->read_at >=
	       INTERVAL_NS * (int64_t)howmany(processes, PROCESSES_PER_INTERVAL);
}

/* A counter of a VM that is being taken apart may fall. */
static uint64_t rise(uint64_t before, uint64_t after)
{
	return after - MIN(before, after);
}

static int64_t own_size(const struct gauge_reading *reading)
{
	return (int64_t)rise(reading->others_share, reading->resident);
}

static void add_collections(struct gauge_sums *sums, const struct gauge_reading *first,
			    const struct gauge_reading *last)
{
	struct memory_sums *memory = &sums->memory;

	if (!last->vm.objects_made || last->vm_read_at == first->vm_read_at)
		return;
	if (!memory->counts_collections || first->vm_read_at < sums->counted_from)
		sums->counted_from = first->vm_read_at;
	sums->counted_until = MAX(sums->counted_until, last->vm_read_at);
	sums->objects_made += rise(first->vm.objects_made, last->vm.objects_made);

	memory->counts_collections = true;
	memory->times_collections |= last->vm.collection_ns != 0;
	memory->collections += rise(first->vm.collections, last->vm.collections);
	memory->collection_ns += rise(first->vm.collection_ns, last->vm.collection_ns);
	memory->objects_per_second = (double)sums->objects_made * NS_PER_SECOND /
				     (double)(sums->counted_until - sums->counted_from);
}

void gauges_add_to(struct gauge_sums *sums, const struct gauges *gauges, bool since_origin)
{
	const struct gauge_reading *last = &gauges->last;
	const struct gauge_reading *base = since_origin ? &gauges->origin : &gauges->first;
	struct memory_sums *memory = &sums->memory;

	if (!last->resident)
		return;
	add_collections(sums, &gauges->first, last);
	memory->resident_growth -= own_size(base);
	memory->heap_growth -= (int64_t)base->vm.heap_bytes;
	if (gauges->has_departed)
		return;
	memory->processes++;
	memory->repeats_shared_pages |= !gauges->knows_share;
	memory->resident += own_size(last);
	memory->resident_growth += own_size(last);
	memory->has_heap |= last->vm_read_at != 0;
	memory->heap += (int64_t)last->vm.heap_bytes;
	memory->heap_growth += (int64_t)last->vm.heap_bytes;
}
