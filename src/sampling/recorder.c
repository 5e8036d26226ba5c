#include "src/sampling/recorder.h"

#include <string.h>
#include <sys/param.h>

#include "base/hash.h"

enum {
	PROFILE_MEGABYTES_MAX = 48,
	CACHED_LOCATIONS_MAX = 16384,
	CACHED_LABEL_SETS_MAX = 16384,
	PREFETCHED_FRAMES_MAX = 128,
};

static void forget_ids(struct recorder *recorder)
{
	cache_clear(&recorder->locations);
	cache_clear(&recorder->label_ids);
	for (size_t key = 0; key < LABEL_SLOT_COUNT; key++)
		strpool_deinit(&recorder->label_values[key]);
}

static void start_profile(struct recorder *recorder)
{
	recorder->profile = profile_create(recorder->clock, recorder->period_ns);
	profile_set_has_requests(recorder->profile, recorder->counts_requests);
	recorder->profile_serial++;
	recorder->program_pid = 0;
	recorder->function_ids.count = 0;
	memset(recorder->samples, 0, sizeof recorder->samples);
	forget_ids(recorder);
	for (size_t i = 0; i < recorder->sinks.count; i++) {
		struct sink *sink = recorder->sinks.items[i];

		if (sink->restart)
			sink->restart(sink);
	}
}

void recorder_init(struct recorder *recorder, struct catalog *catalog, enum profile_clock clock,
		   int64_t period_ns)
{
	*recorder = (struct recorder){
		.catalog = catalog,
		.clock = clock,
		.period_ns = period_ns,
		.locations = CACHE_OF(uint32_t, CACHED_LOCATIONS_MAX, NULL),
		.label_ids = CACHE_OF(uint32_t, CACHED_LABEL_SETS_MAX, NULL),
	};
	query_runs_init(&recorder->query_runs);
	start_profile(recorder);
}

void recorder_deinit(struct recorder *recorder)
{
	profile_destroy(recorder->profile);
	free(recorder->function_ids.items);
	forget_ids(recorder);
	query_runs_deinit(&recorder->query_runs);
	free(recorder->sinks.items);
}

void recorder_add_sink(struct recorder *recorder, struct sink *sink)
{
	*VEC_PUSH(recorder->sinks) = sink;
}

void recorder_leave_values(struct recorder *recorder)
{
	recorder->leaves_values = true;
}

int64_t recorder_sample_count(const struct recorder *recorder)
{
	int64_t total = 0;

	for (int status = 0; status < WALK_STATUS_COUNT; status++)
		total += recorder->samples[status];
	return total;
}

void recorded_deinit(struct recorded *recorded)
{
	free(recorded->levels.items);
}

enum profile_kind recorder_kind_of(const struct function *function)
{
	static const enum profile_kind kinds[] = {
		[FUNCTION_NATIVE] = PROFILE_NATIVE,
		[FUNCTION_LUA] = PROFILE_LUA,
		[FUNCTION_RUBY] = PROFILE_RUBY,
		[FUNCTION_MARKER] = PROFILE_MARKER,
	};

	return kinds[function->kind];
}

static uint32_t function_id(struct recorder *recorder, const struct function *function)
{
	while (recorder->function_ids.count <= function->id)
		*VEC_PUSH(recorder->function_ids) = 0;

	uint32_t *id = &recorder->function_ids.items[function->id];
	if (!*id)
		*id = profile_add_function(
			recorder->profile,
			&(struct profile_function){
				.kind = recorder_kind_of(function),
				.name = function->name,
				.mangled = function->mangled,
				.file = function->file,
				.first_line = function->first_line,
				.code_digest = function->kind == FUNCTION_LUA && function->file
						       ? function->variant
						       : 0,
				.place_digest = function->place,
			});
	return *id;
}

/* The executable segment, which is what pprof needs to find addresses in the file again. */
static uint32_t mapping_id(struct recorder *recorder, const struct module *module, addr_t address)
{
	size_t count;
	const struct segment *segments = image_segments(module->image, &count), *code = segments;

	for (size_t i = 0; i < count; i++)
		if (range_contains(segments[i].range, address - module->bias))
			code = &segments[i];

	uint64_t slack = code->range.start % PAGE;
	return profile_add_mapping(
		recorder->profile,
		&(struct profile_mapping){
			.start = module->bias + code->range.start - slack,
			.end = module->bias + (code->range.end + PAGE - 1) / PAGE * PAGE,
			.file_offset = code->file_offset - slack,
			.path = image_path(module->image),
			.build_id = image_build_id(module->image),
		});
}

/* The function stands in it by its address, which spares a look at its record. */
static uint64_t frame_key(const struct frame *frame)
{
	uint64_t place = (uint64_t)frame->compiled << 32 | (uint32_t)frame->line;
	uint64_t key = hash_word(0, (uintptr_t)frame->function);

	return hash_word(hash_word(key, place), frame->address);
}

static uint32_t location_id(struct recorder *recorder, const struct frame *frame)
{
	uint64_t key = frame_key(frame);
	uint32_t *id = cache_get(&recorder->locations, key);

	if (id)
		return *id;

	struct profile_location location = {
		.function = function_id(recorder, frame->function),
		.mapping = frame->module ? mapping_id(recorder, frame->module, frame->address) : 0,
		.address = frame->address,
		.line = frame->line,
		.compiled = frame->compiled,
	};
	id = cache_put(&recorder->locations, key);
	*id = profile_add_location(recorder->profile, &location);
	return *id;
}

/* How many frames, from the root, are those of the last stack. */
static size_t count_shared(const struct recorded *recorded, const struct frame *frames,
			   size_t count)
{
	size_t shared = 0;

	while (shared < MIN(count, recorded->levels.count) &&
	       recorded->levels.items[shared].frame_key == frame_key(&frames[count - 1 - shared]))
		shared++;
	return shared;
}

static void prefetch_locations(const struct recorder *recorder, const struct frame *frames,
			       size_t count)
{
	uint64_t keys[PREFETCHED_FRAMES_MAX];

	count = MIN(count, ARRAY_SIZE(keys));
	for (size_t i = 0; i < count; i++)
		keys[i] = frame_key(&frames[i]);
	table_prefetch(&recorder->locations.entries, keys, count);
}

/* `frames` are leaf first. */
static void set_stack(struct recorder *recorder, const struct frame *frames, size_t count,
		      struct recorded *recorded)
{
	size_t shared = count_shared(recorded, frames, count);
	uint32_t stack = shared ? recorded->levels.items[shared - 1].stack : 0;

	prefetch_locations(recorder, frames, count - shared);
	VEC_RESERVE(recorded->levels, count);
	for (size_t depth = shared; depth < count; depth++) {
		const struct frame *frame = &frames[count - 1 - depth];
		struct recorded_level *level = &recorded->levels.items[depth];

		level->frame_key = frame_key(frame);
		level->stack = stack = profile_extend_stack(recorder->profile, stack,
							    location_id(recorder, frame));
	}
	recorded->levels.count = count;
	recorded->sample.stack = stack;
}

const char *recorder_cap_label(struct recorder *recorder, enum label_key key, const char *value)
{
	struct strpool *seen = &recorder->label_values[key];

	if (strpool_count(seen) < label_rules[key].distinct_max)
		return strpool_intern(seen, value);
	return strpool_find(seen, value) ? value : LABEL_OTHER;
}

uint32_t recorder_add_label(struct recorder *recorder, uint32_t labels, enum label_key key,
			    const char *value)
{
	const struct profile_label label = { label_name(key),
					     recorder_cap_label(recorder, key, value) };

	return profile_labels_with(recorder->profile, labels, label);
}

static uint32_t add_labels(struct recorder *recorder, const struct labels *labels)
{
	struct profile_label pairs[LABEL_SLOT_COUNT];
	struct labels masked;
	size_t count = 0;

	for (enum label_key key = 0; key < LABEL_SLOT_COUNT; key++) {
		const char *value = labels_get(labels, key);

		if (!value)
			continue;
		if (label_rules[key].mask) {
			label_rules[key].mask(masked.values[key], LABEL_VALUE_SIZE, value);
			value = masked.values[key];
		}
		recorder->has_had[key] = true;
		pairs[count].key = key < LABEL_FIRST_CHOSEN
					   ? label_name(key)
					   : recorder->chosen->items[key - LABEL_FIRST_CHOSEN].name;
		pairs[count].value = recorder_cap_label(recorder, key, value);
		count++;
	}
	return profile_add_labels(recorder->profile, pairs, count);
}

/* The origin's ids are spelt out only for a set that is new. */
static uint32_t labels_id(struct recorder *recorder, const struct sample_origin *origin,
			  const struct labels *labels)
{
	uint32_t pid = (uint32_t)origin->target->pid, tid = (uint32_t)origin->tid;
	uint64_t hash = hash_word(hash_word(labels_digest(labels), pid), tid);
	uint32_t *id = cache_get(&recorder->label_ids, hash);

	if (id)
		return *id;

	struct labels all = *labels;
	labels_set_number(&all, LABEL_PID, pid);
	if (tid)
		labels_set_number(&all, LABEL_TID, tid);
	id = cache_put(&recorder->label_ids, hash);
	*id = add_labels(recorder, &all);
	return *id;
}

static void set_labels(struct recorder *recorder, const struct sample_origin *origin,
		       const struct stack *stack, struct sample *sample)
{
	struct labels labels = stack->labels;

	if (!labels_get(&labels, LABEL_THREAD_NAME))
		labels_set(&labels, LABEL_THREAD_NAME, origin->name);
	if (origin->target->names.title[0])
		labels_set(&labels, LABEL_PROCESS_TITLE, origin->target->names.title);

	/* The kernel says whether it waits, and the VM may know what for. */
	bool waits = recorder->clock == PROFILE_WALL && !origin->runs;
	if (!waits || !labels_get(&labels, LABEL_WAIT))
		labels_set(&labels, LABEL_WAIT, waits ? WAIT_SLEEP_OR_IO : "");
	sample->labels = labels_id(recorder, origin, &labels);
	if (recorder->clock != PROFILE_WALL || !origin->tid)
		return;
	labels_set(&labels, LABEL_WAIT, WAIT_CPU);
	sample->queued_labels = labels_id(recorder, origin, &labels);
}

/* From then on, the stacks already there keep their true proportions. */
static void prepare_overflow(struct recorder *recorder, struct recorded *recorded)
{
	struct frame marker = { .function = functions_marker(recorder->catalog->functions,
							     "[profile full]") };

	notices_add(&recorder->catalog->notices,
		    "the profile has reached its limit of %d MB, so later samples have no stacks; "
		    "--every starts a new one in time",
		    PROFILE_MEGABYTES_MAX);
	set_stack(recorder, &marker, 1, recorded);
}

/* pprof takes the first mapping for the program's. */
static void add_program(struct recorder *recorder, const struct target *target)
{
	const struct module *program = program_module(&target->space);

	if (program)
		mapping_id(recorder, program, program->bias + image_entry(program->image));
}

/* A wrapper such as `env` gives way to the program that it executes. */
static void name_program(struct recorder *recorder, const struct sample_origin *origin)
{
	const struct target *target = origin->target;
	bool has_executed = target->pid == recorder->program_pid &&
			    target->generation != recorder->program_generation;

	if (recorder->program_pid && !has_executed)
		return;
	recorder->program_pid = target->pid;
	recorder->program_generation = target->generation;
	profile_set_program(recorder->profile,
			    target->names.name[0] ? target->names.name : origin->name);
}

static uint64_t hash_of_endpoint(const struct stack *stack)
{
	const char *endpoint = labels_get(&stack->labels, LABEL_ENDPOINT);

	return endpoint ? hash_bytes(0, endpoint, strlen(endpoint)) : 0;
}

void recorder_prepare(struct recorder *recorder, const struct sample_origin *origin,
		      const struct stack *stack, struct recorded *recorded)
{
	if (recorded->profile_serial != recorder->profile_serial)
		recorded->levels.count = 0;
	recorded->profile_serial = recorder->profile_serial;
	recorded->sample = (struct sample){
		.pid = origin->target->pid,
		.tid = origin->tid,
		.task = origin->task,
		.status = stack->status,
		.is_asleep = !origin->runs,
	};
	if (profile_bytes(recorder->profile) >> 20 >= PROFILE_MEGABYTES_MAX) {
		prepare_overflow(recorder, recorded);
		return;
	}
	if (functions_overflowed(recorder->catalog->functions))
		notices_add(&recorder->catalog->notices,
			    "the target keeps making new code: further functions are shown as [too "
			    "many functions]");
	if (!profile_mapping_count(recorder->profile))
		add_program(recorder, origin->target);
	name_program(recorder, origin);
	set_stack(recorder, stack->frames.items, stack->frames.count, recorded);
	set_labels(recorder, origin, stack, &recorded->sample);
	recorded->sample.ticket = stack->ticket;
	recorded->sample.endpoint = hash_of_endpoint(stack);
	query_runs_note(&recorder->query_runs, stack);
}

void recorder_emit(struct recorder *recorder, const struct charge *charge)
{
	if (recorder->filter)
		recorder->filter->take(recorder->filter, charge);
	else
		recorder_send(recorder, charge);
}

void recorder_send(struct recorder *recorder, const struct charge *charge)
{
	const struct sample *sample = &charge->sample;
	const char *runs = query_runs_judge(&recorder->query_runs, recorder->profile, charge);
	const struct sample_event event = {
		.time_ns = charge->time_ns,
		.pid = sample->pid,
		.tid = sample->tid,
		.task = sample->task,
		.profile = recorder->profile,
		.stack = sample->stack,
		.labels =
			runs ? recorder_add_label(recorder, sample->labels, LABEL_QUERY_RUNS, runs)
			     : sample->labels,
		.status = sample->status,
		.values = { [EVENT_SAMPLES] = charge->count, [EVENT_NANOSECONDS] = charge->ns },
	};

	if (!recorder->leaves_values)
		profile_add_values(event.profile, event.stack, event.labels, event.values);
	recorder->samples[event.status] += charge->count;
	for (size_t i = 0; i < recorder->sinks.count; i++)
		recorder->sinks.items[i]->take(recorder->sinks.items[i], &event);
}

void recorder_emit_marker(struct recorder *recorder, pid_t pid, const char *name,
			  const char *marker, int64_t time_ns, int64_t ns)
{
	if (!ns)
		return;

	const struct target target = { .pid = pid };
	struct frame frame = { .function = functions_marker(recorder->catalog->functions, marker) };
	const struct stack stack = { .frames = { .items = &frame, .count = 1 } };
	struct recorded recorded = { 0 };

	recorder_prepare(recorder, &(struct sample_origin){ &target, .name = name, .runs = true },
			 &stack, &recorded);
	recorder_emit(recorder, &(struct charge){ recorded.sample, time_ns, .ns = ns });
	recorded_deinit(&recorded);
}

void recorder_check_chosen(struct recorder *recorder)
{
	for (size_t i = 0; recorder->chosen && i < recorder->chosen->count; i++) {
		const struct label_path *path = &recorder->chosen->items[i];

		if (!recorder->has_had[path->label])
			notices_add(
				&recorder->catalog->notices,
				"no sample has the label %s: its path never led to a string or a "
				"number; `lspy dump --locals` shows what the program holds",
				path->name);
	}
}

void recorder_update_names(struct recorder *recorder)
{
	for (uint32_t id = 0; id < recorder->function_ids.count; id++) {
		const struct function *function = functions_at(recorder->catalog->functions, id);

		if (recorder->function_ids.items[id] &&
		    (function->name_rank || function->kind == FUNCTION_LUA))
			profile_rename_function(recorder->profile, recorder->function_ids.items[id],
						function->name);
	}
}

struct profile *recorder_take(struct recorder *recorder)
{
	struct profile *profile = recorder->profile;

	start_profile(recorder);
	return profile;
}
