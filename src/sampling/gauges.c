#include "src/sampling/gauges.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "remote/process/procfs.h"
#include "src/sampling/tree.h"

#define INTERVAL_NS (100 * NS_PER_MS)

/* The part of one CPU that reading the shares of pages may take, and the most at once. */
#define SHARES_CPU 0.01
#define SHARES_BURST_NS (250 * NS_PER_MS)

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

/* A first thread that has exited shows no memory, though the others run on. */
static uint64_t read_resident(const struct tree_process *process)
{
	uint64_t resident = 0;

	for (size_t i = 0; i < process->threads.count && !resident; i++)
		resident = task_read_resident(&process->threads.items[i]->thread.task);
	return resident;
}

static void read_process(const struct gauge_panel *panel, struct tree_process *process,
			 const struct tree *tree)
{
	struct gauges *gauges = &process->gauges;
	struct target *target = &process->target;
	uint64_t resident = read_resident(process); /* 0 if it has ended */
	int64_t now = clock_now();
	struct vm_counters counters;

	if (!gauges->began_at || gauges->generation != target->generation)
		*gauges = (struct gauges){ .generation = target->generation, .began_at = now };
	gauges->is_newcomer =
		target->pid != tree->root.pid && process->start_time > panel->first_tick;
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
	if (panel->keeps_readings)
		add_to_timeline(panel->recorder->profile, target->pid, &gauges->last);
}

/* The kernel divides each page among those that have it, so these sizes add up.  To tell, it walks
 * all of the process's page tables.  One process alone is charged all of its pages, as ps does. */
static void read_share(struct gauge_panel *panel, struct tree_process *process,
		       const struct tree *tree)
{
	const struct target *target = &process->target;
	struct gauges *gauges = &process->gauges;
	bool has_company = tree->processes.count > 1 || gauges->knows_share;

	if (!has_company || !budget_allows(&panel->shares, clock_now()))
		return;

	/* Were waits for a CPU to count, a busy machine would leave the shares stale. */
	int64_t used_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	uint64_t own =
		proc_read_size(0, "Pss", "%d/task/%d/smaps_rollup", target->pid, target->live.tid);

	budget_spend(&panel->shares, clock_now(), clock_read(CLOCK_THREAD_CPUTIME_ID) - used_ns);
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

/* The readings of `processes` in all take about as long as those of a few. */
static bool is_due(const struct gauges *gauges, int64_t now, size_t processes)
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

/* Growth is since the start of the profile, or with `since_origin` since that of the recording.
 * A process that has departed has no memory, and has given back what it had then. */
static void add_to_sums(struct gauge_sums *sums, const struct gauges *gauges, bool since_origin)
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

static int64_t time_watched(const struct gauges *gauges)
{
	return gauges->read_at - gauges->began_at;
}

static void start_once(struct gauge_panel *panel)
{
	if (panel->first_tick)
		return;
	panel->first_tick =
		(uint64_t)(clock_read(CLOCK_BOOTTIME) / (NS_PER_SECOND / sysconf(_SC_CLK_TCK)));
	panel->shares = (struct budget){ .share = SHARES_CPU, .burst_ns = SHARES_BURST_NS };
}

void gauge_panel_begin_tick(struct gauge_panel *panel)
{
	start_once(panel);
	panel->has_read = false;
}

static void note_departure(struct gauge_panel *panel, struct gauges *gauges)
{
	if (gauges->has_departed)
		return;
	if (time_watched(gauges) > time_watched(&panel->ended))
		panel->ended = *gauges;
	gauges->has_departed = true;
	add_to_sums(&panel->departed, gauges, false);
	add_to_sums(&panel->departed_since_origin, gauges, true);
}

void gauge_panel_watch(struct gauge_panel *panel, struct tree_process *process,
		       const struct tree *tree, int64_t now)
{
	const struct gauges *gauges = &process->gauges;

	if (process->gone) {
		note_departure(panel, &process->gauges);
		return;
	}

	/* A VM may become readable only after its process has gone to sleep. */
	bool awaits_vm = process->target.vms.count && !gauges->last.vm_read_at;
	bool may_have_changed = process->has_run || !gauges->read_at || awaits_vm;
	if (panel->has_read || !may_have_changed || !is_due(gauges, now, tree->processes.count))
		return;
	panel->has_read = true;
	read_process(panel, process, tree);
	if (!gauges->knows_share && gauges->began_at == gauges->read_at)
		read_share(panel, process, tree);
}

void gauge_panel_refresh(struct gauge_panel *panel, const struct tree *tree)
{
	start_once(panel);
	for (size_t i = 0; i < tree->processes.count; i++) {
		struct tree_process *process = tree->processes.items[i];

		if (process->gauges.has_departed)
			continue;
		read_process(panel, process, tree);
		read_share(panel, process, tree);
	}
}

void gauge_panel_begin_profile(struct gauge_panel *panel, const struct tree *tree)
{
	struct memory_sums *before = &panel->departed_since_origin.memory;

	panel->ended = (struct gauges){ 0 };
	panel->departed = (struct gauge_sums){ 0 };

	/* Collections are always those of the current profile. */
	panel->departed_since_origin =
		(struct gauge_sums){ .memory = { .resident_growth = before->resident_growth,
						 .heap_growth = before->heap_growth } };
	for (size_t i = 0; i < tree->processes.count; i++) {
		struct gauges *gauges = &tree->processes.items[i]->gauges;

		gauges->first = gauges->last;
	}
}

void gauge_panel_write(const struct gauge_panel *panel, const struct tree *tree, bool since_origin,
		       FILE *out)
{
	struct gauge_sums sums = since_origin ? panel->departed_since_origin : panel->departed;

	for (size_t i = 0; i < tree->processes.count; i++)
		if (!tree->processes.items[i]->gauges.has_departed)
			add_to_sums(&sums, &tree->processes.items[i]->gauges, since_origin);

	/* That all have ended is no news, so the longest-lived is shown as it last was. */
	if (!sums.memory.processes) {
		sums = (struct gauge_sums){ 0 };
		add_to_sums(&sums, &panel->ended, since_origin);
	}
	memory_lines_write(&sums.memory, out);
}
