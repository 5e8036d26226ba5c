/* firefox.c - Firefox Profiler's "processed" JSON: a track for each thread.
 *
 * It is written in version 48, which later viewers upgrade when they load it. */
#include "formats/write/format.h"

#include <jansson.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/label_rules.h"
#include "formats/timeline.h"
#include "formats/write/firefox_tables.h"
#include "formats/write/json.h"

enum {
	PROCESSED_VERSION = 48,
	GECKO_VERSION = 28,

	/* A stack that stood for many ticks is written once for each, so that any range of the
	 * track can be selected.  Past this many in all, one entry stands for several. */
	ENTRIES_WANTED_MAX = 2000000,

	DECIMAL = 10,
	MEMORY_SORT_WEIGHT = 20, /* the place that the viewer gives a track of memory */
};

enum category {
	OTHER,
	LUA,
	RUBY,
	NATIVE,
	JIT,
	GC,
	WAITING,
	CATEGORY_COUNT
};

static const struct {
	const char *name, *colour;
} categories[CATEGORY_COUNT] = {
	[OTHER] = { "Other", "grey" },
	[LUA] = { "Lua", "blue" },
	[RUBY] = { "Ruby", "red" },
	[NATIVE] = { "Native", "yellow" },
	[JIT] = { "JIT", "green" },
	[GC] = { "GC", "orange" },
	[WAITING] = { "Waiting", "transparent" },
};

/* A run of samples that have the label becomes a marker. */
static const struct marker_kind {
	const char *name;
	enum label_key key;
	const char *value;
	enum category category;
} marker_kinds[] = {
	{ "GC", LABEL_VM_STATE, VM_STATE_GC, GC },
	{ "GVL wait", LABEL_WAIT, WAIT_GVL, WAITING },
};

/* One of the profile's samples, as its thread knows it. */
struct known_sample {
	bool is_known, is_task;
	int64_t stack;
	const struct marker_kind *marker; /* or NULL */
};

struct writer {
	FILE *out;
	const struct profile *profile;
	bool has_times;
	int64_t interval_ns, task_tick_ns, ticks_per_entry;
	struct known_sample *known; /* by the number of a sample, which belongs to one thread */
	struct profile_cursor cursor;
};

static int64_t string_index(struct firefox_thread *thread, const char *text)
{
	return (int64_t)strpool_index(strpool_intern(&thread->strings, text));
}

static int64_t row_index(struct table *table, const void *row)
{
	return (int64_t)table_intern(table, row) - 1;
}

static enum category category_of(const struct profile_function *function, bool compiled,
				 enum category caller)
{
	if (function->kind == PROFILE_MARKER && !strcmp(function->name, MARKER_GC))
		return GC;
	if (compiled || !strcmp(function->name, MARKER_JIT_COMPILER))
		return JIT;
	if (function->kind == PROFILE_NATIVE)
		return caller == GC ? GC : NATIVE;
	if (function->kind == PROFILE_MARKER)
		return OTHER;
	return function->kind == PROFILE_LUA ? LUA : RUBY;
}

static int64_t add_stack(struct firefox_thread *thread, const struct profile *profile,
			 const struct profile_sample *sample)
{
	enum category category = OTHER;
	int64_t stack = NONE;

	for (size_t i = sample->depth; i--;) {
		const struct profile_location *location =
			profile_location(profile, sample->locations[i]);
		const struct profile_function *function =
			profile_function(profile, location->function);
		struct function_row function_row = { .file = NONE, .line = NONE };

		function_row.name = string_index(thread, function->name);
		function_row.is_script = profile_is_script(function->kind);
		if (*function->file)
			function_row.file = string_index(thread, function->file);
		if (function->first_line > 0)
			function_row.line = function->first_line;

		/* The viewer colours a sample by its leaf. */
		category = category_of(function, location->compiled, category);
		if (i == 0 && profile_sample_get(sample, LABEL_WAIT))
			category = WAITING;

		struct frame_row frame = { row_index(&thread->functions, &function_row),
					   location->line > 0 ? location->line : NONE, category };
		struct stack_row row = { row_index(&thread->frames, &frame), stack, category };
		stack = row_index(&thread->stacks, &row);
	}
	return stack;
}

static const struct known_sample *know_sample(struct writer *writer, struct firefox_thread *thread,
					      uint32_t number)
{
	struct known_sample *known = &writer->known[number];
	const struct profile_sample *sample = &writer->cursor.sample;

	if (known->is_known)
		return known;
	writer->cursor.position = number - 1;
	profile_next(writer->profile, &writer->cursor);
	known->is_known = true;
	known->is_task = writer->task_tick_ns && profile_sample_get(sample, LABEL_TASK);
	known->stack = add_stack(thread, writer->profile, sample);
	for (size_t i = 0; i < ARRAY_SIZE(marker_kinds); i++)
		if (profile_sample_has(sample, marker_kinds[i].key, marker_kinds[i].value))
			known->marker = &marker_kinds[i];
	thread->name = profile_sample_get(sample, LABEL_THREAD_NAME);
	thread->process_title = profile_sample_get(sample, LABEL_PROCESS_TITLE);
	thread->tid = profile_sample_get(sample, LABEL_TID);
	return known;
}

/* Spreads a moment's ticks over the time that it lasted. */
static void add_entries(const struct writer *writer, struct firefox_thread *thread, int64_t stack,
			const struct profile_moment *moment, int64_t time_ns)
{
	bool lasts = writer->has_times && profile_is_wall_time(writer->profile);

	for (int64_t done = 0, ticks; done < moment->count; done += ticks) {
		int64_t offset = lasts ? moment->amount / moment->count * done : 0;

		ticks = lasts ? MIN(writer->ticks_per_entry, moment->count - done) : moment->count;
		*VEC_PUSH(thread->samples) = (struct sample_row){ stack, time_ns + offset, ticks };
	}
}

/* `continues` says that the thread's previous moment was of the same kind. */
static void add_marker(const struct writer *writer, struct firefox_thread *thread,
		       const struct marker_kind *kind, bool continues, int64_t start_ns,
		       int64_t end_ns)
{
	if (thread->markers.count) {
		struct marker_row *last = &thread->markers.items[thread->markers.count - 1];

		if (continues && start_ns - last->end_ns < writer->interval_ns) {
			last->end_ns = MAX(last->end_ns, end_ns);
			return;
		}
		/* Viewers drop markers that overlap. */
		last->end_ns = MAX(MIN(last->end_ns, start_ns), last->start_ns);
	}

	int64_t name = string_index(thread, kind->name);
	*VEC_PUSH(thread->markers) = (struct marker_row){ name, start_ns, end_ns, kind->category };
}

static int earliest_first(const void *a, const void *b)
{
	const struct sample_row *left = a, *right = b;

	return (left->time_ns > right->time_ns) - (left->time_ns < right->time_ns);
}

static void fill_thread(struct writer *writer, struct firefox_thread *thread,
			const struct track *track)
{
	const struct profile_info *info = profile_info(writer->profile);
	const struct marker_kind *previous = NULL;

	for (size_t i = 0; i < track->moments.count; i++) {
		struct profile_moment in_ticks = track->moments.items[i];
		const struct profile_moment *moment = &in_ticks;
		const struct known_sample *known = know_sample(writer, thread, moment->sample);
		int64_t time_ns = writer->has_times ? moment->unix_ns - info->start_unix_ns
						    : (int64_t)i * writer->interval_ns;

		if (known->is_task)
			in_ticks.count =
				llround((double)moment->amount / (double)writer->task_tick_ns);
		add_entries(writer, thread, known->stack, moment, time_ns);
		if (writer->has_times && known->marker && moment->count) {
			bool lasts = profile_is_wall_time(writer->profile);

			add_marker(writer, thread, known->marker, known->marker == previous,
				   time_ns,
				   time_ns + (lasts ? moment->amount : writer->interval_ns));
		}
		previous = known->marker;
	}
	/* Moments of wall time may overlap by a part of a tick. */
	VEC_SORT(thread->samples, earliest_first);
}

/* The viewer needs each track's id to differ, also where a thread has changed its name. */
static char *unique_tid(struct strpool *used, const char *tid, uint32_t track)
{
	if (!tid || strpool_find(used, tid))
		return xasprintf("%s.%u", tid ? tid : "0", track);
	return xstrdup(strpool_intern(used, tid));
}

static void write_threads(struct writer *writer, const struct tracks *tracks, const char *program)
{
	AUTO(strpool_deinit) struct strpool tids = { 0 };
	FILE *out = writer->out;

	for (uint32_t id = 1; id <= tracks->all.count; id++) {
		const struct track *track = table_at(&tracks->all, id);
		AUTO(firefox_thread)
		struct firefox_thread thread = {
			.functions = TABLE_OF_KEYS(struct function_row),
			.frames = TABLE_OF_KEYS(struct frame_row),
			.stacks = TABLE_OF_KEYS(struct stack_row),
		};

		fill_thread(writer, &thread, track);

		AUTO(free) char *tid = unique_tid(&tids, thread.tid, id);
		bool is_main = track->pid && !strcmp(tid, track->pid);
		json_write_after(out, id > 1 ? ",\n{\"name\":" : "{\"name\":",
				 json_string(thread.name ? thread.name : program));
		json_write_after(
			out, ",\"processName\":",
			json_string(thread.process_title ? thread.process_title : program));
		json_write_after(out, ",\"pid\":", json_string(track->pid ? track->pid : "0"));
		json_write_after(out, ",\"tid\":", json_string(tid));
		fprintf(out,
			",\"isMainThread\":%s,\"processType\":\"default\",\"processStartupTime\":0,"
			"\"processShutdownTime\":null,\"registerTime\":0,\"unregisterTime\":null,"
			"\"pausedRanges\":[]",
			is_main ? "true" : "false");
		firefox_write_tables(out, writer->profile, &thread);
		putc('}', out);
	}
}

/* A profile's readings become counters: the graphs that stand above a process's threads.  The
 * viewer draws one only if it knows its category. */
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

/* The list of counters.  `tracks` are the threads, in the order in which they are written. */
static json_t *make_counters(const struct profile *profile, const struct tracks *tracks)
{
	AUTO(table_deinit) struct table processes = TABLE_OF(struct process, pid_text);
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
	return counters;
}

static json_t *make_meta(const struct writer *writer, const char *program)
{
	AUTO(free)
	char *product =
		xasprintf("%s%s", program, writer->has_times ? "" : " (in no order of time)");
	json_t *list = json_array();

	for (size_t i = 0; i < CATEGORY_COUNT; i++)
		json_array_append_new(list,
				      json_pack("{ss ss s[s]}", "name", categories[i].name, "color",
						categories[i].colour, "subcategories", "Other"));
	return json_pack("{sf sf si ss si si si sb so s[] sb sb}", "interval",
			 (double)writer->interval_ns / NS_PER_MS, "startTime",
			 (double)profile_info(writer->profile)->start_unix_ns / NS_PER_MS,
			 "processType", 0, "product", product, "stackwalk", 1, "version",
			 GECKO_VERSION, "preprocessedProfileVersion", PROCESSED_VERSION,
			 "symbolicated", true, "categories", list, "markerSchema",
			 "usesOnlyOneStackType", false, "sourceCodeIsNotOnSearchfox", true);
}

void firefox_write(FILE *out, const struct view *view)
{
	const struct profile_info *info = profile_info(view->profile);
	bool is_time = profile_is_time(view->profile) && info->period > 0;
	int64_t task_tick_ns = view_task_tick_ns(view->profile);
	int64_t ticks = task_tick_ns ? info->total / task_tick_ns : info->count;
	struct writer writer = {
		.out = out,
		.profile = view->profile,
		.has_times = timeline_coverage(view->profile) != TIMELINE_NONE,
		.interval_ns = is_time ? MIN(info->period, NS_PER_SECOND) : NS_PER_MS,
		.task_tick_ns = task_tick_ns,
		.ticks_per_entry = ticks / ENTRIES_WANTED_MAX + 1,
		.known = xcalloc(profile_sample_count(view->profile) + 1, sizeof *writer.known),
	};
	AUTO(tracks) struct tracks tracks;

	tracks_init(&tracks, writer.profile, writer.has_times);

	/* Perfetto recognises the format by this first key. */
	json_write_after(out, "{\"meta\":", make_meta(&writer, view_program(view)));
	json_write_after(out, ",\n\"libs\":[],\"counters\":",
			 writer.has_times ? make_counters(writer.profile, &tracks) : json_array());
	fputs(",\n\"threads\":[", out);
	write_threads(&writer, &tracks, view_program(view));
	fputs("]}\n", out);
	free(writer.known);
	profile_cursor_guard(&writer.cursor);
}
