#include "formats/slice/copy.h"

#include "formats/slice/paths.h"

struct known_function {
	const char *name, *mangled, *file;
	int64_t first_line, kind;
};

void copier_init(struct copier *copier, const struct profile *source, enum slice_grouping by,
		 bool short_names)
{
	const struct profile_info *info = profile_info(source);
	struct profile *profile =
		profile_create_typed(info->value_types, info->value_count, info->period);

	*copier = (struct copier){
		.source = source,
		.profile = profile,
		.by = by,
		.short_names = short_names,
		.functions = TABLE_OF_KEYS(struct known_function),
	};
	profile_set_lacks_waits(profile, info->lacks_waits);
	profile_set_time(profile, info->start_unix_ns, info->duration_ns);
	for (size_t i = 0; profile_comment(source, i); i++)
		profile_add_comment(profile, profile_comment(source, i));
	profile_set_program(profile, profile_program(source));
	if (profile_mapping_count(source))
		profile_add_mapping(profile, profile_mapping(source, 1));
}

void copier_guard(struct copier *copier)
{
	profile_destroy(copier->profile);
	table_deinit(&copier->functions);
	free(copier->locations.items);
}

static uint32_t add_function(struct copier *copier, const struct profile_function *function)
{
	struct profile *profile = copier->profile;
	struct known_function key = {
		.name = profile_add_text(profile, function->name),
		.mangled = profile_add_text(profile, function->mangled),
		.file = profile_add_text(profile, function->file),
		.first_line = function->first_line,
		.kind = function->kind,
	};
	uint32_t id = table_intern(&copier->functions, &key);

	if (id > profile_function_count(profile))
		profile_add_function(profile, function);
	return id;
}

/* One frame stands for a whole file or package. */
static uint32_t add_group(struct copier *copier, const struct facts *facts, const char *file)
{
	struct profile_function group = {
		.kind = facts->function.kind,
		.name = facts->function.package,
		.package = facts->function.package,
		.own = facts->function.own,
	};

	if (copier->by == SLICE_BY_FILE && (*file || *facts->binary)) {
		group.name = *file ? file : facts->binary;
		group.file = file;
	}
	if (!*group.name)
		group.name = "[unknown]";

	struct profile_location location = { .function = add_function(copier, &group) };
	return profile_add_location(copier->profile, &location);
}

static bool makes_groups(const struct copier *copier)
{
	return copier->by == SLICE_BY_FILE || copier->by == SLICE_BY_PACKAGE;
}

static uint32_t add_location(struct copier *copier, const struct slice_frame *frame)
{
	struct profile_function function = frame->facts->function;
	struct profile_location location = frame->location;
	AUTO(free) char *name_with_line = NULL;

	function.long_name = function.name;
	function.long_file = function.file;
	if (copier->short_names) {
		function.name = frame->facts->short_name;
		function.file = frame->facts->short_file;
	}
	if (makes_groups(copier))
		return add_group(copier, frame->facts, function.file);
	if (copier->by == SLICE_BY_LINE && location.line) {
		name_with_line = path_name_with_line(function.name, function.file, location.line);
		function.name = name_with_line;
	}
	location.function = add_function(copier, &function);
	location.passes_on = frame->passes_on;
	if (location.mapping)
		location.mapping = profile_add_mapping(
			copier->profile, profile_mapping(copier->source, location.mapping));
	return profile_add_location(copier->profile, &location);
}

uint32_t copier_add(struct copier *copier, const slice_stack *stack,
		    const struct profile_sample *sample)
{
	struct profile_sample copy = *sample;
	uint32_t callee = 0;

	VEC_RESERVE(copier->locations, stack->count);
	copy.locations = copier->locations.items;
	copy.depth = 0;
	for (size_t i = stack->count; i--;) {
		struct slice_frame *frame = stack->items[i];

		if (!frame->copy)
			frame->copy = add_location(copier, frame);
		/* Calls within one file or package are one frame. */
		if (frame->copy != callee || !makes_groups(copier))
			copier->locations.items[copy.depth++] = frame->copy;
		callee = frame->copy;
	}
	return profile_add_sample(copier->profile, &copy);
}
