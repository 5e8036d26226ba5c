#include "src/sampling/gauges.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "formats/view/view.h"
#include "remote/process/procfs.h"
#include "remote/sample/counters.h"

#define INTERVAL_NS (100 * NS_PER_MS)

enum {
	PROCESSES_PER_INTERVAL = 4,
	READINGS_MAX = 256 << 10, /* on a timeline; they take 14 MB */
};

/* 0 for a process that has ended. */
static uint64_t read_resident(pid_t pid, pid_t tid)
{
	AUTO(free) char *sizes = proc_read_file("%d/task/%d/statm", pid, tid);
	char *after_first;

	if (!sizes)
		return 0;
	strtoull(sizes, &after_first, 10);
	return strtoull(after_first, NULL, 10) * (uint64_t)getpagesize();
}

static void take_baseline(struct gauge_reading *baseline, const struct gauge_reading *now)
{
	if (!baseline->resident)
		baseline->resident = now->resident;
	if (!baseline->vm_read_at) {
		baseline->vm = now->vm;
		baseline->vm_read_at = now->vm_read_at;
	}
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

void gauges_read(struct gauges *gauges, struct target *target, struct profile *timeline)
{
	int64_t now = clock_now();
	uint64_t resident = read_resident(target->pid, target->live.tid);
	struct vm_counters counters;

	if (!gauges->began_at || gauges->generation != target->generation)
		*gauges = (struct gauges){ .generation = target->generation, .began_at = now };
	gauges->read_at = now;
	if (!resident)
		return;
	gauges->last.resident = resident;

	bool has_counters = counters_read(target, &counters);
	if (has_counters) {
		gauges->last.vm = counters;
		gauges->last.vm_read_at = clock_now();
	}
	take_baseline(&gauges->origin, &gauges->last);
	take_baseline(&gauges->first, &gauges->last);
	if (timeline)
		add_to_timeline(timeline, target->pid, &gauges->last);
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

void gauges_add_to(struct gauge_sums *sums, const struct gauges *gauges, bool since_origin)
{
	const struct gauge_reading *last = &gauges->last, *first = &gauges->first;
	const struct gauge_reading *base = since_origin ? &gauges->origin : first;

	if (!last->resident)
		return;
	sums->processes++;
	sums->resident += (int64_t)last->resident;
	sums->resident_growth += (int64_t)(last->resident - base->resident);
	if (!last->vm_read_at)
		return;
	sums->vms++;
	sums->heap += (int64_t)last->vm.heap_bytes;
	sums->heap_growth += (int64_t)(last->vm.heap_bytes - base->vm.heap_bytes);
	if (!last->vm.objects_made || last->vm_read_at == first->vm_read_at)
		return;

	double seconds = (double)(last->vm_read_at - first->vm_read_at) / NS_PER_SECOND;
	sums->counts_collections = true;
	sums->times_collections |= last->vm.collection_ns != 0;
	sums->collections += rise(first->vm.collections, last->vm.collections);
	sums->collection_ns += rise(first->vm.collection_ns, last->vm.collection_ns);
	sums->objects_per_second +=
		(double)rise(first->vm.objects_made, last->vm.objects_made) / seconds;
}

static void write_size(const char *name, int64_t size, int64_t growth, FILE *out)
{
	fprintf(out, "%s %s (%c%s)", name, view_bytes(size).text, growth < 0 ? '-' : '+',
		view_bytes(imaxabs(growth)).text);
}

void gauges_write(const struct gauge_sums *sums, FILE *out)
{
	if (!sums->processes)
		return;
	if (sums->processes > 1)
		fprintf(out, "memory of %zu processes, summed: ", sums->processes);
	else
		fputs("memory: ", out);
	write_size("resident", sums->resident, sums->resident_growth, out);
	if (sums->vms)
		write_size(", VM heap", sums->heap, sums->heap_growth, out);
	putc('\n', out);
	if (!sums->counts_collections)
		return;
	fprintf(out, "GC: %" PRIu64 " collection%s", sums->collections,
		sums->collections == 1 ? "" : "s");
	if (sums->times_collections)
		fprintf(out, " in %.0f ms", (double)sums->collection_ns / NS_PER_MS);
	fprintf(out, ", %.0f objects made a second\n", sums->objects_per_second);
}
