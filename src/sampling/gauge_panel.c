#include "src/sampling/gauge_panel.h"

static void read_process(const struct gauge_panel *panel, struct tree_process *process)
{
	gauges_read(&process->gauges, &process->target,
		    panel->keeps_readings ? panel->ledger->recorder->profile : NULL);
}

static int64_t time_watched(const struct gauges *gauges)
{
	return gauges->read_at - gauges->began_at;
}

void gauge_panel_begin_tick(struct gauge_panel *panel)
{
	panel->has_read = false;
}

void gauge_panel_watch(struct gauge_panel *panel, struct tree_process *process, bool has_run,
		       const struct tree *tree)
{
	const struct gauges *gauges = &process->gauges;

	if (process->gone) {
		if (time_watched(gauges) > time_watched(&panel->ended))
			panel->ended = *gauges;
		return;
	}

	/* A VM may become readable only after its process has gone to sleep. */
	bool awaits_vm = process->target.vms.count && !gauges->last.vm_read_at;
	bool may_have_changed = has_run || !gauges->read_at || awaits_vm;
	if (panel->has_read || !may_have_changed ||
	    !gauges_are_due(gauges, panel->ledger->now, tree->processes.count))
		return;
	panel->has_read = true;
	read_process(panel, process);
}

void gauge_panel_refresh(struct gauge_panel *panel, const struct tree *tree)
{
	for (size_t i = 0; i < tree->processes.count; i++)
		if (tree->processes.items[i]->gauges.read_at)
			read_process(panel, tree->processes.items[i]);
}

void gauge_panel_begin_profile(struct gauge_panel *panel, const struct tree *tree)
{
	panel->ended = (struct gauges){ 0 };
	for (size_t i = 0; i < tree->processes.count; i++) {
		struct gauges *gauges = &tree->processes.items[i]->gauges;

		gauges->first = gauges->last;
	}
}

void gauge_panel_write(const struct gauge_panel *panel, const struct tree *tree, bool since_origin,
		       FILE *out)
{
	struct gauge_sums sums = { 0 };

	for (size_t i = 0; i < tree->processes.count; i++)
		gauges_add_to(&sums, &tree->processes.items[i]->gauges, since_origin);
	if (!sums.processes)
		gauges_add_to(&sums, &panel->ended, since_origin);
	gauges_write(&sums, out);
}
