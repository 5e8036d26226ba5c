#include "src/symbols/source_lines.h"

#include <string.h>

#include "extract/elf/lines.h"
#include "remote/native/names.h"
#include "src/child/crash.h"
#include "src/symbols/debuginfod.h"

struct pass {
	struct catalog *catalog;
	struct profile *profile;
	VEC(uint32_t) function_ids; /* the profile's, by those of the catalog */
};

/* NULL if the binary has been let go, or if two without a build id had the same path. */
static struct binary *binary_of(const struct pass *pass, const struct profile_mapping *mapping)
{
	const struct catalog *catalog = pass->catalog;
	struct binary *found = NULL;

	for (size_t i = 0; i < catalog->binaries.all.count; i++) {
		struct binary *binary = catalog->binaries.all.items[i];

		if (!binary->names || strcmp(image_build_id(binary->image), mapping->build_id) != 0)
			continue;

		const char *path = profile_add_text(pass->profile, image_path(binary->image));
		if (path != mapping->path)
			continue;
		if (found && !*mapping->build_id)
			return NULL;
		found = binary;
	}
	return found;
}

static const struct native_name *sources_of(struct catalog *catalog, struct binary *binary,
					    uint64_t file_offset)
{
	size_t count;
	const struct segment *segment = image_segments(binary->image, &count);

	for (; count; count--, segment++)
		if (file_offset - segment->file_offset < segment->file_size)
			return native_sources_at(catalog, binary,
						 segment->range.start + file_offset -
							 segment->file_offset);
	return NULL;
}

static uint32_t function_id(struct pass *pass, const struct function *function)
{
	struct profile_function out = {
		.kind = PROFILE_NATIVE,
		.name = function->name,
		.mangled = function->mangled,
		.file = function->file,
		.first_line = function->first_line,
	};

	VEC_RESERVE(pass->function_ids, (size_t)function->id + 1);

	uint32_t *id = &pass->function_ids.items[function->id];
	if (!*id)
		*id = profile_add_function(pass->profile, &out);
	return *id;
}

static void refine(struct pass *pass, uint32_t id, struct binary *binary)
{
	struct profile_location location = *profile_location(pass->profile, id);
	const struct profile_mapping *mapping = profile_mapping(pass->profile, location.mapping);
	const struct native_name *name = sources_of(
		pass->catalog, binary, location.address - mapping->start + mapping->file_offset);
	uint32_t frames[LINES_MAX_FRAMES];

	if (!name)
		return;
	for (size_t i = 0; i < name->count; i++) {
		location.function = function_id(pass, name->sources[i].function);
		location.line = name->sources[i].line;
		frames[i] = profile_add_location(pass->profile, &location);
	}
	profile_refine_location(pass->profile, id, frames, name->count);
}

void source_lines_add(struct catalog *catalog, struct profile *profile)
{
	/* Reading DWARF needs memory, which a crash may have left in disorder. */
	if (crash_cause())
		return;
	debuginfod_poll(catalog);

	struct pass pass = { .catalog = catalog, .profile = profile };
	uint32_t mappings = profile_mapping_count(pass.profile);
	uint32_t locations = profile_location_count(pass.profile);
	AUTO(free) struct binary **binaries = xcalloc(mappings + 1, sizeof *binaries);

	for (uint32_t id = 1; id <= mappings; id++)
		binaries[id] = binary_of(&pass, profile_mapping(pass.profile, id));
	for (uint32_t id = profile_last_refined(pass.profile) + 1; id <= locations; id++) {
		struct binary *binary = binaries[profile_location(pass.profile, id)->mapping];

		if (binary)
			refine(&pass, id, binary);
	}
	for (size_t i = 0; i < pass.catalog->binaries.all.count; i++)
		pass.catalog->binaries.all.items[i]->awaits_lines = false;
	free(pass.function_ids.items);
}
