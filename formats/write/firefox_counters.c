#include "formats/write/firefox_counters.h"

#include <stddef.h>
#include <stdlib.h>

#include "base/clock.h"

enum {
	DECIMAL = 10,
	MEMORY_SORT_WEIGHT = 20, /* the place that the viewer gives a track of memory */
};

/* The viewer draws a counter only if it knows its category. */
static const struct graph {
	const char *name, *category, *description;
	size_t field;
} graphs[] = {
	{ "Resident", "Memory", "Resident memory",
	  offsetof(struct profile_reading, resident_bytes) },
	{ "VM heap", "Memory", "The heap of Lua or Ruby",
	  offsetof(struct profile_reading, heap_bytes) },
};

struct process {
	int64_t pid;

	const char *pid_text; /* NULL if none of its threads is written */
	uint32_t first_track;
	VEC(const struct profile_reading *) readings;
};

static struct process *process_of(struct table *processes, int64_t pid)
{
	return table_get_or_add(processes, &(struct process){ .pid = pid });
}

/* Without this, the viewer titles every track of the category "Memory" alike. */
static json_t *make_display(const struct graph *graph)
{
	return json_pack("{ss ss ss sn si ss}", "graphType", "line-accumulated", "unit", "bytes",
			 "color", "orange", "markerSchemaLocation", "sortWeight",
			 MEMORY_SORT_WEIGHT, "label", graph->name);
}

/* A counter holds the steps between its values.  NULL if those are all 0. */
static json_t *make_counter(const struct graph *graph, const struct process *process,
			    int64_t start_unix_ns)
{
	json_t *times = json_array(), *steps = json_array();
	int64_t last = 0;

	for (size_t i = 0; i < process->readings.count; i++) {
		const struct profile_reading *reading = process->readings.items[i];
		int64_t value = *(const int64_t *)((const char *)reading + graph->field);
		double since_start = (double)reading->unix_ns - (double)start_unix_ns;

		/* That is no size: the VM could not be read yet. */
		if (!value)
			continue;
		json_array_append_new(times, json_real(since_start / NS_PER_MS));
		json_array_append_new(steps, json_integer(value - last));
		last = value;
	}

	json_t *counter = json_pack("{ss ss ss ss si s{so so sI}}", "name", graph->name, "category",
				    graph->category, "description", graph->description, "pid",
				    process->pid_text, "mainThreadIndex", (int)process->first_track,
				    "samples", "time", times, "count", steps, "length",
				    (json_int_t)json_array_size(times));
	json_object_set_new(counter, "display", make_display(graph));
	if (last)
		return counter;
	json_decref(counter);
	return NULL;
}

static void find_tracks(struct table *processes, const struct tracks *tracks)
{
	for (uint32_t id = tracks->all.count; id; id--) {
		const struct track *track = table_at(&tracks->all, id);

		if (!track->pid)
			continue;

		struct process *process = process_of(processes, strtoll(track->pid, NULL, DECIMAL));
		process->pid_text = track->pid;
		process->first_track = id - 1;
	}
}

json_t *firefox_counters(const struct profile *profile, const struct tracks *tracks)
{
	struct table processes = TABLE_OF(struct process, pid_text);
	json_t *counters = json_array();
	size_t count;
	const struct profile_reading *readings = profile_readings(profile, &count);

	find_tracks(&processes, tracks);
	for (size_t i = 0; i < count; i++) {
		struct process *process = process_of(&processes, readings[i].pid);

		*VEC_PUSH(process->readings) = &readings[i];
	}
	for (uint32_t id = 1; id <= processes.count; id++) {
		struct process *process = table_at(&processes, id);

		for (size_t i = 0; process->pid_text && i < ARRAY_SIZE(graphs); i++) {
			json_t *counter = make_counter(&graphs[i], process,
						       profile_info(profile)->start_unix_ns);

			if (counter)
				json_array_append_new(counters, counter);
		}
		free(process->readings.items);
	}
	table_deinit(&processes);
	return counters;
}
