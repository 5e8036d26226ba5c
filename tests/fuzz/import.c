#include "tests/fuzz/import.h"

#undef NDEBUG
#include <assert.h>
#include <string.h>

#include "formats/read/import.h"
#include "formats/read/match.h"
#include "formats/view/memory_lines.h"
#include "formats/write/format.h"

static char *written(const struct format *format, const struct profile *profile, size_t *size)
{
	struct view view = { .profile = profile, .unsliced = profile, .thread_roots = true };
	AUTO(profile_destroy) struct profile *sliced = NULL;
	char *text;
	FILE *out = open_memstream(&text, size);

	if (slice_changes(&view.slice, format->purpose)) {
		sliced = slice_apply(&view.slice, format->purpose, profile, NULL, NULL);
		view.profile = sliced;
	}
	format->write(out, &view);
	fclose(out);
	return text;
}

/* A file and its first half have functions in common, and others that lack a partner. */
static void merge_with_part(const uint8_t *bytes, size_t size)
{
	AUTO(matcher) struct matcher matcher = { 0 };
	AUTO(import) struct import merged = { .matcher = &matcher };
	struct err err = { 0 };

	import_bytes(&merged, bytes, size / 2, &err);
	if (import_bytes(&merged, bytes, size, &err))
		memory_lines_merge(merged.profile, &merged.comments);
}

static void compare_requests(const struct profile *profile)
{
	struct view view = { .slice.per_request = true };
	AUTO(profile_destroy)
	struct profile *sliced = slice_apply(&view.slice, SLICE_FOR_TABLE, profile, NULL, NULL);
	AUTO(free) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	view.profile = view.base = sliced;
	summary_write(out, &view);
	view.json = true;
	summary_write(out, &view);
	fclose(out);
}

bool fuzz_import(const uint8_t *bytes, size_t size)
{
	AUTO(import) struct import first = { 0 }, second = { 0 };
	struct err err = { 0 };

	if (!import_bytes(&first, bytes, size, &err)) {
		assert(err.cause[0]);
		return false;
	}

	merge_with_part(bytes, size);
	if (profile_info(first.profile)->has_requests)
		compare_requests(first.profile);

	AUTO(free) char *stored = written(&formats[0], first.profile, &size);
	bool read_back = import_bytes(&second, (const uint8_t *)stored, size, &err);
	assert(read_back);
	for (const struct format *format = formats + 1; format->names[0]; format++) {
		AUTO(free) char *before = written(format, first.profile, &size);
		AUTO(free) char *after = written(format, second.profile, &size);

		assert(!strcmp(before, after));
	}
	return true;
}
