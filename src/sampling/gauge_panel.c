#include "src/sampling/gauge_panel.h"

#include <unistd.h>

#include "base/clock.h"

/* The part of one CPU that reading the shares of pages may take, and the most at once. */
#define SHARES_CPU 0.01
#define SHARES_BURST_NS (250 * NS_PER_MS)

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
	bool is_first = process->target.pid == tree->root.pid;

	process->gauges.is_newcomer = !is_first && process->start_time > panel->first_tick;
	gauges_read(&process->gauges, &process->target, read_resident(process),
		    panel->keeps_readings ? panel->recorder->profile : NULL);
}

/* One process alone is charged all of its pages, as ps does. */
static void read_share(struct gauge_panel *panel, struct tree_process *process,
		       const struct tree *tree)
{
	bool has_company = tree->processes.count > 1 || process->gauges.knows_share;

	if (!has_company || !budget_allows(&panel->shares, clock_now()))
		return;

	/* Were waits for a CPU to count, a busy machine would leave the shares stale. */
	int64_t used_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	gauges_read_share(&process->gauges, &process->target);
	budget_spend(&panel->shares, clock_now(), clock_read(CLOCK_THREAD_CPUTIME_ID) - used_ns);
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
	gauges_add_to(&panel->departed, gauges, false);
	gauges_add_to(&panel->departed_since_origin, gauges, true);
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
	if (panel->has_read || !may_have_changed ||
	    !gauges_are_due(gauges, now, tree->processes.count))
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
			gauges_add_to(&sums, &tree->processes.items[i]->gauges, since_origin);

	/* That all have ended is no news, so the longest-lived is shown as it last was. */
	if (!sums.memory.processes) {
		sums = (struct gauge_sums){ 0 };
		gauges_add_to(&sums, &panel->ended, since_origin);
	}
	memory_lines_write(&sums.memory, out);
}
