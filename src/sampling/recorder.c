#include "src/sampling/recorder.h"

#include <string.h>

#include "base/hash.h"

enum {
	PROFILE_MEGABYTES_MAX = 48,
	CACHED_LOCATIONS_MAX = 16384,
};

static void start_profile(struct recorder *recorder)
{
	recorder->profile = profile_create(recorder->clock, recorder->period_ns);
	recorder->profile_serial++;
	recorder->function_ids.count = 0;
	cache_clear(&recorder->locations);
	memset(recorder->samples, 0, sizeof recorder->samples);
}

void recorder_init(struct recorder *recorder, struct catalog *catalog, enum profile_clock clock,
		   int64_t period_ns)
{
	*recorder = (struct recorder){
		.catalog = catalog,
		.clock = clock,
		.period_ns = period_ns,
		.locations = CACHE_OF(uint32_t, CACHED_LOCATIONS_MAX, NULL),
	};
	start_profile(recorder);
}

void recorder_deinit(struct recorder *recorder)
{
	profile_destroy(recorder->profile);
	free(recorder->function_ids.items);
	cache_clear(&recorder->locations);
}

static uint32_t function_id(struct recorder *recorder, const struct function *function)
{
	static const enum profile_kind kinds[] = {
		[FUNCTION_NATIVE] = PROFILE_NATIVE,
		[FUNCTION_LUA] = PROFILE_LUA,
		[FUNCTION_RUBY] = PROFILE_RUBY,
		[FUNCTION_MARKER] = PROFILE_MARKER,
	};

	while (recorder->function_ids.count <= function->id)
		*VEC_PUSH(recorder->function_ids) = 0;

	uint32_t *id = &recorder->function_ids.items[function->id];
	if (!*id)
		*id = profile_add_function(recorder->profile,
					   &(struct profile_function){
						   .kind = kinds[function->kind],
						   .name = function->name,
						   .mangled = function->mangled,
						   .file = function->file,
						   .first_line = function->first_line,
					   });
	return *id;
}

/* The executable segment, which is what pprof needs to find addresses in the file again. */
static uint32_t mapping_id(struct recorder *recorder, const struct module *module, addr_t address)
{
	enum {
		PAGE = 4096
	};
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

static uint32_t location_id(struct recorder *recorder, const struct frame *frame)
{
	uint64_t place = (uint64_t)frame->function->id << 33 | (uint64_t)frame->compiled << 32 |
			 (uint32_t)frame->line;
	uint64_t key = hash_word(hash_word(1, place), frame->address) | 1;
	uint32_t *id = cache_get(&recorder->locations, key);

	if (id)
		return *id;
	id = cache_put(&recorder->locations, key);
	return *id = profile_add_location(
		       recorder->profile,
		       &(struct profile_location){
			       .function = function_id(recorder, frame->function),
			       .mapping = frame->module ? mapping_id(recorder, frame->module,
								     frame->address)
							: 0,
			       .address = frame->address,
			       .line = frame->line,
			       .compiled = frame->compiled,
		       });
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
	*VEC_PUSH(recorded->locations) = location_id(recorder, &marker);
}

void recorder_prepare(struct recorder *recorder, const struct target *target,
		      const struct stack *stack, pid_t tid, const char *thread_name,
		      struct recorded *recorded)
{
	*recorded = (struct recorded){
		.profile_serial = recorder->profile_serial,
		.locations = { recorded->locations.items, 0, recorded->locations.capacity },
		.status = stack->status,
	};
	if (profile_bytes(recorder->profile) >> 20 >= PROFILE_MEGABYTES_MAX) {
		prepare_overflow(recorder, recorded);
		return;
	}
	if (functions_overflowed(recorder->catalog->functions))
		notices_add(&recorder->catalog->notices,
			    "the target keeps making new code: further functions are shown as [too "
			    "many functions]");

	const struct module *program =
		profile_mapping_count(recorder->profile) ? NULL : target_program(target);
	if (program)
		mapping_id(recorder, program, program->bias + image_entry(program->image));
	VEC_RESERVE(recorded->locations, stack->frames.count);
	for (size_t i = 0; i < stack->frames.count; i++)
		recorded->locations.items[recorded->locations.count++] =
			location_id(recorder, &stack->frames.items[i]);

	snprintf(recorded->pid, sizeof recorded->pid, "%d", target->pid);
	if (tid)
		snprintf(recorded->tid, sizeof recorded->tid, "%d", tid);
	snprintf(recorded->thread_name, sizeof recorded->thread_name, "%s",
		 stack->vm_thread_name[0] ? stack->vm_thread_name : thread_name);
	recorded->runtime = stack->runtime;
	recorded->vm_state = stack->runtime ? vm_state_text(stack->state) : NULL;
	recorded->wait = stack->wait;
	recorded->estimated = stack->estimated;
}

bool recorder_knows(const struct recorder *recorder, const struct recorded *recorded)
{
	return recorded->profile_serial == recorder->profile_serial;
}

void recorder_count(struct recorder *recorder, const struct recorded *recorded, int64_t count,
		    int64_t ns)
{
	const struct profile_label all[] = {
		{ "pid", recorded->pid },
		{ "tid", recorded->tid },
		{ "thread_name", recorded->thread_name },
		{ "runtime", recorded->runtime },
		{ "vm_state", recorded->vm_state },
		{ "wait", recorded->wait },
		{ "inlining", recorded->estimated ? "estimated" : NULL },
	};
	struct profile_label labels[ARRAY_SIZE(all)];
	size_t used = 0;

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i].value && *all[i].value)
			labels[used++] = all[i];
	profile_add_sample(recorder->profile, &(struct profile_sample){
						      .locations = recorded->locations.items,
						      .depth = recorded->locations.count,
						      .labels = labels,
						      .label_count = used,
						      .count = count,
						      .nanoseconds = ns,
					      });
	recorder->samples[recorded->status] += count;
}

void recorder_update_names(struct recorder *recorder)
{
	for (uint32_t id = 0; id < recorder->function_ids.count; id++) {
		const struct function *function = functions_at(recorder->catalog->functions, id);

		if (recorder->function_ids.items[id] && function->name_rank)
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
